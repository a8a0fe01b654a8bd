"""Reading DICOM Segmentation objects with highdicom: binary, fractional and label map.

highdicom decodes and places each frame, and we stack them. Its `get_volume` needs a whole volume
for each overlapping segment, refuses uneven gaps, and fills in left-out frames where the file
states no spacing.
"""

import sqlite3
import struct
import warnings
from collections import defaultdict
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from highdicom.spatial import create_affine_matrix_from_attributes
from pydicom.errors import InvalidDicomError
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.stack import SAME_PLANE_MM
from holistic_consistency.images.grid import LPS_TO_RAS, ON_GRID_TOLERANCE, Grid
from holistic_consistency.images.image import Image, check_grid, check_size
from holistic_consistency.images.seg_nrrd import Segment, header_listing

# What the libraries raise for a file that is cut short or lacks an attribute.
_DAMAGE = (
    *(AttributeError, LookupError, TypeError, ValueError, EOFError, OSError),
    *(RuntimeError, ArithmeticError, struct.error, sqlite3.Error, InvalidDicomError),
)


def read_dicom_seg(path: Path) -> Image:
    """Layers as channels, and a header that lists the segments as a .seg.nrrd's does.

    Empty frames are often left out of the file, so the grid may be a part of the scan's.
    Raises InputError for a damaged file, and for frames that form no square stack.
    """
    try:
        # pydicom's warnings quote the values that they are about, which may be the patient's.
        with warnings.catch_warnings(action="ignore"):
            seg = _opened(path)
            grid, slices_of, notes = _placement(path, seg)
            if seg.SegmentationType == "LABELMAP":
                layers, segments = _label_map(seg, grid, slices_of)
            else:
                layers, segments = _layers(path, seg, grid, slices_of)
    except _DAMAGE as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"{path} can't be read as a DICOM segmentation ({cause}). Export it again."
        ) from error
    if seg.SegmentationType == "FRACTIONAL":
        notes.append(f"{path.name} is fractional, and voxels above one half count as inside.")
    return Image(layers, grid, tuple(notes), loads_in_slicer=False, header=header_listing(segments))


def _opened(path: Path) -> highdicom.Image:
    """Not by `segread`, which refuses a file for faults in parts that we never read."""
    data = pydicom.dcmread(path)
    check_size(path, (int(data.Columns), int(data.Rows)))
    data.setdefault("NumberOfFrames", 1)
    bits = int(data.NumberOfFrames) * data.Rows * data.Columns * data.BitsAllocated
    if not data.file_meta.TransferSyntaxUID.is_compressed and 8 * len(data.PixelData) < bits:
        raise ValueError("it is cut short")
    # highdicom refuses the retired big-endian syntax, though pixels stored as bytes have no order.
    if data.file_meta.TransferSyntaxUID == ExplicitVRBigEndian and data["PixelData"].VR == "OB":
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    # highdicom would check these against the frames, and log the UIDs of any that repeat.
    for keyword in ("DimensionIndexSequence", "ReferencedSeriesSequence"):
        data.pop(keyword, None)
    return highdicom.Image.from_dataset(data, copy=False)


def _group(seg: highdicom.Image, frame: int, sequence: str) -> pydicom.Dataset:
    """A functional group: the frame's own, or else the shared one."""
    own = seg.PerFrameFunctionalGroupsSequence[frame]
    for groups in (own, *seg.get("SharedFunctionalGroupsSequence", ())):
        if items := groups.get(sequence):
            return items[0]
    raise ValueError(f"it has no {sequence}")


def _affine(seg: highdicom.Image, frame: int) -> np.ndarray:
    """From (column, row, millimetres along the normal, 1) to RAS."""
    return LPS_TO_RAS @ create_affine_matrix_from_attributes(
        _group(seg, frame, "PlanePositionSequence").ImagePositionPatient,
        _group(seg, frame, "PlaneOrientationSequence").ImageOrientationPatient,
        _group(seg, frame, "PixelMeasuresSequence").PixelSpacing,
    )


def _placement(path: Path, seg: highdicom.Image) -> tuple[Grid, list[np.ndarray], list[str]]:
    """The grid, the slices of it that each frame fills, and warnings."""
    affines = np.array([_affine(seg, frame) for frame in range(seg.number_of_frames)])
    in_plane = (int(seg.Rows), int(seg.Columns))
    check_grid(path, Grid((1, *in_plane), affines[0]))
    relative = np.linalg.inv(affines[0]) @ affines
    turned = np.abs(relative[:, :3, :3] - np.eye(3)).max() * max(in_plane)
    if not max(turned, np.abs(relative[:, :2, 3]).max()) <= ON_GRID_TOLERANCE:
        raise InputError(
            f"{path} has frames that don't form one square stack, as after a tilted gantry. "
            "Save the segmentation as .seg.nrrd on the scan's grid."
        )
    lowest = int(relative[:, 2, 3].argmin())
    heights = relative[:, 2, 3] - relative[lowest, 2, 3]
    measures = _group(seg, 0, "PixelMeasuresSequence")
    keys = ("SpacingBetweenSlices", "SliceThickness")
    stated = [abs(float(measures.get(key))) for key in keys if measures.get(key)]
    gaps = np.diff(np.sort(heights))
    smallest_gap = sorted(gaps[gaps > SAME_PLANE_MM].tolist())[:1]
    steps = [*stated, *smallest_gap] or [1.0]
    step = next(filter(None, (_fitted(heights, step) for step in steps)), None)
    even, step = step is not None, step or smallest_gap[0]
    shape = (round(heights.max() / step) + 1, *in_plane)
    check_size(path, shape[::-1])
    grid = Grid(shape, affines[lowest] @ np.diag([1, 1, step, 1]))
    if even:
        return grid, list(np.rint(heights / step).astype(int)[:, None]), []
    # Each slice takes the nearest frame, unless that is so far that an empty one was left out.
    levels = np.arange(shape[0]) * step
    distances = np.abs(levels - heights[:, None])
    reach = np.minimum(distances.min(axis=0), max(steps) / 2) + SAME_PLANE_MM
    note = f"The frames of {path.name} are unevenly spaced, so each slice took the nearest."
    return grid, [np.flatnonzero(row <= reach) for row in distances], [note]


def _fitted(heights: np.ndarray, step: float) -> float | None:
    """The step without its rounding, if every height is a whole number of steps."""
    if heights.max() <= SAME_PLANE_MM:
        return step
    if not (count := round(heights.max() / step)):
        return None
    exact = float(heights.max() / count)
    drift = np.abs(heights / exact - np.rint(heights / exact)).max()
    return exact if drift <= ON_GRID_TOLERANCE and abs(exact / step - 1) < 0.02 else None


def _names(seg: highdicom.Image) -> dict[int, str]:
    return {
        int(item.SegmentNumber): str(item.get("SegmentLabel") or f"label {item.SegmentNumber}")
        for item in seg.SegmentSequence
    }


def _label_map(
    seg: highdicom.Image, grid: Grid, slices_of: list[np.ndarray]
) -> tuple[np.ndarray, list[Segment]]:
    names = _names(seg)
    names.pop(int(seg.get("PixelPaddingValue", 0)), None)
    # Our label maps keep 0 for the background.
    values = {number: number or max(names) + 1 for number in names}
    table = np.zeros(2**16, np.min_scalar_type(max(values.values(), default=0)))
    table[list(values)] = list(values.values())
    labels = np.zeros(grid.shape, table.dtype)
    for frame, slices in enumerate(slices_of):
        labels[slices] = table[seg.get_stored_frame(frame, as_index=True)]
    return labels[None], [Segment(names[number], 0, value) for number, value in values.items()]


def _layers(
    path: Path, seg: highdicom.Image, grid: Grid, slices_of: list[np.ndarray]
) -> tuple[np.ndarray, list[Segment]]:
    """Each segment goes into the first layer that has room. Only one is unpacked at a time."""
    names = _names(seg)
    threshold = int(seg.MaximumFractionalValue) // 2 if seg.SegmentationType == "FRACTIONAL" else 0
    frames_of = defaultdict(list)
    for frame in range(len(slices_of)):
        identity = _group(seg, frame, "SegmentIdentificationSequence")
        frames_of[int(identity.ReferencedSegmentNumber)].append(frame)
    if not frames_of.keys() <= names.keys():
        raise ValueError("a frame belongs to a segment that is not listed")
    layers: list[np.ndarray] = []
    segments = []
    for number, name in names.items():
        parts = [
            (k, seg.get_stored_frame(frame, as_index=True) > threshold)
            for frame in frames_of[number]
            for k in slices_of[frame]
        ]
        free = (
            index
            for index, layer in enumerate(layers)
            if not any(layer[k][inside].any() for k, inside in parts)
        )
        if (index := next(free, len(layers))) == len(layers):
            check_size(path, (*grid.shape[::-1], index + 1))
            layers.append(np.zeros(grid.shape, np.min_scalar_type(max(names))))
        for k, inside in parts:
            layers[index][k][inside] = number
        segments.append(Segment(name, index, number))
    return np.stack(layers), segments
