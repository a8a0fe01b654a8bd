"""The DICOM images that a segmentation refers to, and which slice of the mask each one is."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pydicom
from highdicom.spatial import create_affine_matrix_from_attributes

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.headers import Frame
from holistic_consistency.images.dicom.series import series_frames
from holistic_consistency.images.grid import LPS_TO_RAS, ON_GRID_TOLERANCE, Grid
from holistic_consistency.images.reading import IMAGE_EXTENSIONS
from holistic_consistency.results.case import SCAN_COPY, Case
from holistic_consistency.results.scans import ScanFinder

_OTHER_FORMAT = "Export it with --format seg.nrrd."
_UIDS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"),
    *("SOPInstanceUID", "SOPClassUID"),
)


@dataclass(frozen=True)
class SourceFrame:
    """A frame of the scan, its file's header, and the index k of the mask's slice that it is."""

    frame: Frame
    header: pydicom.Dataset
    slice: int


def source_frames(case: Case, scans: ScanFinder, grid: Grid) -> list[SourceFrame]:
    """The frames of the scored series' first channel, along its normal.

    They are matched to the slices of `grid` by where they lie, never by their order. Raises
    InputError if the scan has changed, is not DICOM, lacks a UID or lies off the grid.
    """
    frames = _scored_frames(case, scans)
    headers = {file: _header(file) for file in {frame.file for frame in frames}}
    return [SourceFrame(frame, headers[frame.file], _slice_of(frame, grid)) for frame in frames]


def _scored_frames(case: Case, scans: ScanFinder) -> Sequence[Frame]:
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
    return series_frames(paths[0].resolve(), scan.series)


def _header(file: Path) -> pydicom.Dataset:
    # pydicom's warnings quote the values that they are about, which may be the patient's.
    with warnings.catch_warnings(action="ignore"):
        # Old files have no preamble.
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        missing = [keyword for keyword in _UIDS if not header.get(keyword)]
    if missing:
        raise InputError(
            f"The series in {file.parent} has no {missing[0]}, so no segmentation can refer to it. "
            + _OTHER_FORMAT
        )
    return header


def _slice_of(frame: Frame, grid: Grid) -> int:
    folder = frame.file.parent
    if not (frame.position and frame.orientation and frame.spacing):
        raise InputError(
            f"The series in {folder} doesn't say where its slices lie. {_OTHER_FORMAT}"
        )
    lps = create_affine_matrix_from_attributes(frame.position, frame.orientation, frame.spacing)
    rows, columns = frame.shape
    corners = np.array([[0, 0, 0], [0, rows - 1, 0], [0, 0, columns - 1]])
    found = grid.to_index(Grid((1, rows, columns), LPS_TO_RAS @ lps).to_ras(corners))
    k = round(found[0, 0])
    fits = frame.shape == grid.shape[1:] and 0 <= k < grid.shape[0]
    if not fits or np.abs(found - corners - [k, 0, 0]).max() > ON_GRID_TOLERANCE:
        raise InputError(
            f"The series in {folder} was resampled for scoring, as for uneven gaps or a "
            f"tilted gantry, so the mask's slices are not the series' own. {_OTHER_FORMAT}"
        )
    return k
