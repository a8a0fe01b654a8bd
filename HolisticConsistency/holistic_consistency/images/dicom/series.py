"""The series in a DICOM folder or file. It needs only pydicom and SimpleITK, as Slicer has."""

import hashlib
import math
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydicom

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.headers import Frame, Header, header_of, is_dicom_file
from holistic_consistency.images.dicom.stack import in_slice_order, stack_of
from holistic_consistency.images.image import Image, check_size
from holistic_consistency.images.itk_files import read_with_itk

# The elements that say how pixels are stored: their layout, any palette, and the pixels.
_KEPT = ((0x00280002, 0x00280011), (0x00280100, 0x00280103), (0x00281101, 0x00281223))
_PIXEL_DATA = 0x7FE00010
_SECONDARY_CAPTURE = pydicom.uid.UID("1.2.840.10008.5.1.4.1.1.7")


@dataclass(frozen=True)
class Series:
    """The files that share a series' UID and number, in the order of their names."""

    headers: tuple[Header, ...]

    @property
    def key(self) -> str:
        """What results call it: a digest, since the UID itself leads back to the patient."""
        first = self.headers[0]
        return hashlib.sha256(f"{first.series_uid} {first.series_number}".encode()).hexdigest()[:12]

    @property
    def number(self) -> str:
        """SeriesNumber, or empty if there is none."""
        return self.headers[0].series_number

    @property
    def frames(self) -> list[Frame]:
        return [frame for header in self.headers for frame in header.frames]

    @property
    def files(self) -> list[Path]:
        return [header.frames[0].file for header in self.headers]


def read_dicom(path: Path, series: str | None = None) -> Image:
    """One series of a folder or file, rescaled to real values, on a square and even grid.

    `series` is as in `chosen_series`. Raises InputError if its frames are not one volume.
    """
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
        stack.placed(_read_frames(frames)),
        stack.grid,
        (*warnings, *stack.warnings),
        series=chosen.key,
        month=chosen.headers[0].month,
    )
    # Another build of the decoder or of the interpolation need not give the very same voxels.
    repeatable = stack.is_regular and not any(header.is_lossy for header in chosen.headers)
    return replace(image, loads_in_slicer=repeatable)


def series_in(path: Path) -> list[Series]:
    """The scans among a folder's own files, or in one file."""
    groups = defaultdict(list)
    for header in _headers(path):
        if header.frames:
            groups[header.series_uid, header.series_number].append(header)
    found = [Series(tuple(headers)) for headers in groups.values()]
    return sorted(found, key=lambda series: (int(series.number or 0), series.key))


def chosen_series(path: Path, series: str | None) -> Series:
    """`series` is a key, a series' UID or its number. None will do if there is only one.

    Raises InputError unless exactly one fits.
    """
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


def series_frames(path: Path, series: str | None) -> list[Frame]:
    """The frames that `read_dicom` stacks, along their normal."""
    return in_slice_order(path, chosen_series(path, series).frames)[0]


def damaged_files(path: Path) -> int:
    """How many of a folder's own DICOM files can't be read. Their series is unknown."""
    return sum(header.is_damaged for header in _headers(path))


def _headers(path: Path) -> list[Header]:
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [header_of(file) for file in files if is_dicom_file(file)]
    except OSError as error:
        raise InputError(f"{path} can't be opened ({error.strerror}). Check its rights.") from error


def _read_frames(frames: Sequence[Frame]) -> np.ndarray:
    """[channel, frame, row, column]: 16-bit integers if the values fit, else 32-bit floats."""
    places = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.file].append(place)
    voxels = None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for file, own in places.items():
            stored = _stored_values(file, Path(scratch, "pixels.dcm"))
            if voxels is None:
                voxels = np.zeros((len(stored), len(frames), *frames[0].shape), np.int16)
            for place in own:
                frame = frames[place]
                values = stored[:, frame.index].astype(np.float64) * frame.slope + frame.intercept
                if voxels.dtype == np.int16 and not _fits_16_bits(values):
                    voxels = voxels.astype(np.float32)
                voxels[:, place] = values
    assert voxels is not None
    return voxels


def _fits_16_bits(values: np.ndarray) -> bool:
    return bool(np.abs(values).max() < 2**15 and (values == np.rint(values)).all())


def _stored_values(file: Path, scratch: Path) -> np.ndarray:
    """ITK decodes every common compression, but would rescale all frames as it does the first.

    So it is given a copy that holds the pixels alone.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            data = pydicom.dcmread(file, force=True)
            shape = (int(data.get("NumberOfFrames") or 1), data.Rows, data.Columns)
            bits = math.prod(shape) * data.BitsAllocated
            is_whole = data[_PIXEL_DATA].is_undefined_length or len(data.PixelData) * 8 >= bits
            for tag in list(data.keys()):
                if tag != _PIXEL_DATA and not any(low <= tag <= high for low, high in _KEPT):
                    del data[tag]
            data.SOPClassUID = _SECONDARY_CAPTURE
            if data.file_meta:
                data.file_meta.MediaStorageSOPClassUID = _SECONDARY_CAPTURE
            data.save_as(scratch)
        if is_whole and (image := read_with_itk(scratch)).grid.shape == shape:
            return image.voxels
    except MemoryError:
        raise
    except Exception as error:  # pydicom raises many kinds.
        raise _undecodable(file) from error
    raise _undecodable(file)


def _undecodable(file: Path) -> InputError:
    return InputError(
        f"The pixels of {file} can't be decoded. Check that the file is whole, or export the "
        "series again without compression."
    )
