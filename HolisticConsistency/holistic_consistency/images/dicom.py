"""The series in a DICOM folder or file. It needs only pydicom and SimpleITK, as Slicer has."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.dicom_headers import Frame, Header, header_of, is_dicom_file
from holistic_consistency.images.dicom_pixels import read_frames
from holistic_consistency.images.dicom_stack import in_slice_order, stack_of
from holistic_consistency.images.image import Image, check_size


@dataclass(frozen=True)
class Series:
    headers: tuple[Header, ...]

    @property
    def key(self) -> str:
        """What results call it: a digest, since the UID itself leads back to the patient."""
        first = self.headers[0]
        return hashlib.sha256(f"{first.series_uid} {first.series_number}".encode()).hexdigest()[:12]

    @property
    def number(self) -> str:
        return self.headers[0].series_number

    @property
    def frames(self) -> list[Frame]:
        return [frame for header in self.headers for frame in header.frames]

    @property
    def files(self) -> list[Path]:
        return [header.frames[0].file for header in self.headers]


def series_in(path: Path) -> list[Series]:
    """The scans among a folder's own files, or in one file."""
    groups = defaultdict(list)
    for header in _headers(path):
        if header.frames:
            groups[header.series_uid, header.series_number].append(header)
    found = [Series(tuple(headers)) for headers in groups.values()]
    return sorted(found, key=lambda series: (int(series.number or 0), series.key))


def damaged_files(path: Path) -> int:
    return sum(header.is_damaged for header in _headers(path))


def chosen_series(path: Path, series: str | None) -> Series:
    """`series` is a key, a series' UID or its number. None will do if there is only one."""
    found = series_in(path)
    if not found and damaged_files(path):
        raise InputError(f"{path} can't be read as DICOM. Check that it was copied whole.")
    if not found:
        raise InputError(
            f"{path} holds no scan: no supported image, and no DICOM series apart from "
            "localisers, reports and segmentations. Check the path."
        )
    fitting = [s for s in found if series in (None, s.key, s.number, s.headers[0].series_uid)]
    if len(fitting) != 1:
        listed = ", ".join(f"{s.number or s.key} ({len(s.frames)} slices)" for s in found)
        raise InputError(
            f"{path} holds the series {listed}. Choose one in the CSV's column `series`, "
            "or give the folder itself to score them all."
        )
    return fitting[0]


def series_files(path: Path, series: str | None) -> list[Path]:
    """One series' files, in slice order. A multi-frame file is listed once."""
    frames, _ = in_slice_order(path, chosen_series(path, series).frames)
    return list(dict.fromkeys(frame.file for frame in frames))


def read_dicom(path: Path, series: str | None = None) -> Image:
    chosen = chosen_series(path, series)
    if any(header.is_mosaic for header in chosen.headers):
        raise InputError(f"{path} holds mosaics of slices. Convert it with dcm2niix first.")
    frames, warnings = in_slice_order(path, chosen.frames)
    check_size(path, (*frames[0].shape[::-1], len(frames), frames[0].samples))
    stack = stack_of(path, frames)
    check_size(path, (*stack.grid.shape[::-1], frames[0].samples))
    if damaged := damaged_files(path):
        warnings.append(f"Slices may be missing: {damaged} of the DICOM files can't be read.")
    image = Image(
        stack.placed(read_frames(frames)),
        stack.grid,
        (*warnings, *stack.warnings),
        series=chosen.key,
    )
    # Another build of the decoder or of the interpolation need not give the very same voxels.
    repeatable = stack.is_regular and not any(header.is_lossy for header in chosen.headers)
    return replace(image, loads_in_slicer=repeatable)


def _headers(path: Path) -> list[Header]:
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [header_of(file) for file in files if is_dicom_file(file)]
    except OSError as error:
        raise InputError(f"{path} can't be opened ({error.strerror}). Check its rights.") from error
