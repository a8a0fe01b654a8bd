"""The DICOM images that a segmentation refers to, and which slice of the mask each one is."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pydicom

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.seg import frame_affine, frame_group, plane_affine
from holistic_consistency.images.dicom.series import series_files
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.reading import IMAGE_EXTENSIONS
from holistic_consistency.results.case import SCAN_COPY, Case
from holistic_consistency.results.scans import ScanFinder

_OTHER_FORMAT = "Export it with --format seg.nrrd."
_UIDS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"),
    *("SOPInstanceUID", "SOPClassUID"),
)
_ON_GRID_VOXELS = 0.1


@dataclass(frozen=True)
class SourceFrame:
    """`number` counts from 1 within a multi-frame file, and is None for a file of one slice."""

    slice: int
    sop_class: str
    instance: str
    number: int | None
    position: tuple[float, ...]


@dataclass(frozen=True)
class Source:
    """`frames` run along the slices' normal. `header` is that of the first file."""

    header: pydicom.Dataset
    frames: tuple[SourceFrame, ...]
    orientation: tuple[float, ...]
    thickness: float | None


def scored_files(case: Case, scans: ScanFinder) -> list[Path]:
    """The DICOM files of the first channel, once the scan's hash has been checked."""
    scan = case.result.scan
    originals = scan.original_paths or scan.absolute_paths
    if (name := PureWindowsPath(originals[0]).name).lower().endswith(IMAGE_EXTENSIONS):
        raise InputError(
            f"It was not scored from DICOM files, but from {name}, so there is no series to refer "
            "to. Score its DICOM folder on the command line, or export it with --format seg.nrrd."
        )
    if scan.relative_paths == (SCAN_COPY,):
        # The copy has the voxels, but not the UIDs.
        scan = replace(scan, relative_paths=(), absolute_paths=originals)
    paths, _ = scans.read(Case(case.folder, replace(case.result, scan=scan)))
    return series_files(paths[0].resolve(), scan.series)


def source_of(files: Sequence[Path], grid: Grid) -> Source:
    """Frames are matched to slices by where they lie, never by their order."""
    # pydicom's warnings quote the values that they are about, which may be the patient's.
    with warnings.catch_warnings(action="ignore"):
        try:
            # Old files have no preamble.
            headers = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in files]
            frames = [
                frame
                for file, header in zip(files, headers, strict=True)
                for frame in _frames_of(file, header, grid)
            ]
            plane = measures = first = headers[0]
            if _is_multi_frame(first):
                plane = frame_group(first, 0, "PlaneOrientationSequence")
                measures = frame_group(first, 0, "PixelMeasuresSequence")
            orientation = tuple(map(float, plane.ImageOrientationPatient))
            thickness = float(measures.get("SliceThickness") or 0) or None
        except (AttributeError, LookupError, TypeError, ValueError, OSError) as error:
            raise InputError(
                f"The series in {files[0].parent} doesn't say where its slices lie ({error}). "
                + _OTHER_FORMAT
            ) from error
    normal = np.cross(orientation[:3], orientation[3:])
    frames.sort(key=lambda frame: float(normal @ frame.position))
    return Source(first, tuple(frames), orientation, thickness)


def _is_multi_frame(header: pydicom.Dataset) -> bool:
    return "PerFrameFunctionalGroupsSequence" in header


def _frames_of(file: Path, header: pydicom.Dataset, grid: Grid) -> Iterator[SourceFrame]:
    if missing := [keyword for keyword in _UIDS if not header.get(keyword)]:
        raise InputError(
            f"The series in {file.parent} has no {missing[0]}, so no segmentation can refer to it. "
            + _OTHER_FORMAT
        )
    affines: dict[int | None, np.ndarray]
    if _is_multi_frame(header):
        affines = {n + 1: frame_affine(header, n) for n in range(int(header.NumberOfFrames))}
    elif int(header.get("NumberOfFrames") or 1) > 1:
        raise ValueError("its frames have no positions of their own")
    else:
        place = header.ImageOrientationPatient, header.PixelSpacing, header.ImagePositionPatient
        affines = {None: plane_affine(*place)}
    last_row, last_column = header.Rows - 1, header.Columns - 1
    corners = np.array([[0, 0, 0], [0, last_row, 0], [0, 0, last_column]])
    for number, affine in affines.items():
        found = grid.to_index(Grid((1, header.Rows, header.Columns), affine).to_ras(corners))
        k = round(found[0, 0])
        fits = (header.Rows, header.Columns) == grid.shape[1:] and 0 <= k < grid.shape[0]
        if not fits or np.abs(found - corners - [k, 0, 0]).max() > _ON_GRID_VOXELS:
            raise InputError(
                f"The series in {file.parent} was resampled for scoring, as for uneven gaps or a "
                f"tilted gantry, so the mask's slices are not the series' own. {_OTHER_FORMAT}"
            )
        position = tuple((affine[:3, 3] * [-1, -1, 1]).tolist())
        yield SourceFrame(k, header.SOPClassUID, header.SOPInstanceUID, number, position)
