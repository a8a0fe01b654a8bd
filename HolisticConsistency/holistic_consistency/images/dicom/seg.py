"""Reading DICOM Segmentation objects: binary, fractional and label map."""

import struct
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image, check_grid, check_size

_SEG_CLASSES = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Positions are written as rounded decimals.
_SAME_PLANE_MM = 0.01
_ON_GRID_VOXELS = 0.1
# What pydicom raises for a file that is cut short or lacks an attribute.
_DAMAGE = (
    *(AttributeError, LookupError, TypeError, ValueError, EOFError, OSError),
    *(RuntimeError, ArithmeticError, struct.error),
)


def is_dicom_seg(path: Path) -> bool:
    from pydicom.errors import InvalidDicomError
    from pydicom.filereader import read_file_meta_info

    try:
        return read_file_meta_info(path).get("MediaStorageSOPClassUID") in _SEG_CLASSES
    except (InvalidDicomError, *_DAMAGE):
        return False


def read_dicom_seg(path: Path) -> Image:
    """Layers as channels, and a header that lists the segments as a .seg.nrrd's does.

    Empty frames are often left out of the file, so the grid may be a part of the scan's.
    """
    import pydicom

    try:
        # pydicom's warnings quote the values that they are about, which may be the patient's.
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            check_size(path, (int(header.Columns), int(header.Rows)))
            grid, slices_of, notes = _placement(path, header)
            return _read_segments(path, pydicom.dcmread(path), grid, slices_of, notes)
    except (pydicom.errors.InvalidDicomError, *_DAMAGE) as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"{path} can't be read as a DICOM segmentation ({cause}). Export it again."
        ) from error


def frame_group(dataset: Any, frame: int, sequence: str) -> Any:
    """A functional group of a multi-frame image: the frame's own, or else the shared one."""
    own = dataset.PerFrameFunctionalGroupsSequence[frame]
    for groups in (own, *dataset.get("SharedFunctionalGroupsSequence", ())):
        if items := groups.get(sequence):
            return items[0]
    raise ValueError(f"it has no {sequence}")


def plane_affine(orientation: Any, pixel_spacing: Any, position: Any) -> np.ndarray:
    """From (column, row, millimetres along the normal, 1) to RAS."""
    across, down = np.array(orientation, float).reshape(2, 3)
    lps = np.eye(4)
    lps[:3, 0], lps[:3, 1] = across * float(pixel_spacing[1]), down * float(pixel_spacing[0])
    lps[:3, 2], lps[:3, 3] = np.cross(across, down), np.array(position, float)
    return _LPS_TO_RAS @ lps


def frame_affine(dataset: Any, frame: int) -> np.ndarray:
    return plane_affine(
        frame_group(dataset, frame, "PlaneOrientationSequence").ImageOrientationPatient,
        frame_group(dataset, frame, "PixelMeasuresSequence").PixelSpacing,
        frame_group(dataset, frame, "PlanePositionSequence").ImagePositionPatient,
    )


def _placement(path: Path, dataset: Any) -> tuple[Grid, list[np.ndarray], list[str]]:
    """The grid, the slices of it that each frame fills, and warnings."""
    frames = range(int(dataset.get("NumberOfFrames", 1)))
    affines = np.array([frame_affine(dataset, frame) for frame in frames])
    in_plane = (int(dataset.Rows), int(dataset.Columns))
    check_grid(path, Grid((1, *in_plane), affines[0]))
    relative = np.linalg.inv(affines[0]) @ affines
    turned = np.abs(relative[:, :3, :3] - np.eye(3)).max() * max(in_plane)
    if not max(turned, np.abs(relative[:, :2, 3]).max()) <= _ON_GRID_VOXELS:
        raise InputError(
            f"{path} has frames that don't form one square stack, as after a tilted gantry. "
            "Save the segmentation as .seg.nrrd on the scan's grid."
        )
    lowest = int(relative[:, 2, 3].argmin())
    heights = relative[:, 2, 3] - relative[lowest, 2, 3]
    measures = frame_group(dataset, 0, "PixelMeasuresSequence")
    keys = ("SpacingBetweenSlices", "SliceThickness")
    stated = [abs(float(measures.get(key))) for key in keys if measures.get(key)]
    gaps = np.diff(np.sort(heights))
    smallest_gap = sorted(gaps[gaps > _SAME_PLANE_MM].tolist())[:1]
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
    reach = np.minimum(distances.min(axis=0), max(steps) / 2) + _SAME_PLANE_MM
    note = f"The frames of {path.name} are unevenly spaced, so each slice took the nearest."
    return grid, [np.flatnonzero(row <= reach) for row in distances], [note]


def _fitted(heights: np.ndarray, step: float) -> float | None:
    """The step without its rounding, if every height is a whole number of steps."""
    if heights.max() <= _SAME_PLANE_MM:
        return step
    if not (count := round(heights.max() / step)):
        return None
    exact = float(heights.max() / count)
    drift = np.abs(heights / exact - np.rint(heights / exact)).max()
    return exact if drift <= _ON_GRID_VOXELS and abs(exact / step - 1) < 0.02 else None


def _read_segments(
    path: Path, dataset: Any, grid: Grid, slices_of: list[np.ndarray], notes: list[str]
) -> Image:
    names = {
        int(item.SegmentNumber): str(item.get("SegmentLabel") or f"label {item.SegmentNumber}")
        for item in dataset.SegmentSequence
    }
    kind, pixels = dataset.SegmentationType, _frame_reader(dataset)
    if kind == "LABELMAP":
        background = int(dataset.get("PixelPaddingValue", 0))
        names.pop(background, None)
        # Our label maps keep 0 for the background.
        values = {number: number or max(names) + 1 for number in names}
        table = np.zeros(2**16, np.min_scalar_type(max(values.values(), default=0)))
        table[list(values)] = list(values.values())
        layers = [np.zeros(grid.shape, table.dtype)]
        for frame, slices in enumerate(slices_of):
            layers[0][slices] = table[pixels(frame)]
        places = {number: (0, value) for number, value in values.items()}
    else:
        threshold = 0.0
        if kind == "FRACTIONAL":
            threshold = int(dataset.MaximumFractionalValue) / 2
            notes.append(f"{path.name} is fractional, and voxels above one half count as inside.")
        frames_of = defaultdict(list)
        for frame in range(len(slices_of)):
            identity = frame_group(dataset, frame, "SegmentIdentificationSequence")
            frames_of[int(identity.ReferencedSegmentNumber)].append(frame)
        if not frames_of.keys() <= names.keys():
            raise ValueError("a frame belongs to a segment that is not listed")
        layers, places = [], {}
        for number in names:
            parts = [(k, pixels(n) > threshold) for n in frames_of[number] for k in slices_of[n]]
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
            places[number] = (index, number)
    header = {
        f"Segment{index}_{key}": str(value)
        for index, (number, name) in enumerate(names.items())
        for key, value in zip(("Name", "Layer", "LabelValue"), (name, *places[number]), strict=True)
    }
    return Image(np.stack(layers), grid, tuple(notes), loads_in_slicer=False, header=header)


def _frame_reader(dataset: Any) -> Callable[[int], np.ndarray]:
    """One frame at a time: unpacked, a whole-body CT's frames would take gigabytes."""
    from pydicom.pixels import pixel_array

    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        return lambda frame: pixel_array(dataset, index=frame)
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    if 8 * len(packed) < size * int(dataset.get("NumberOfFrames", 1)):
        raise ValueError("it is cut short")

    def unpack(frame: int) -> np.ndarray:
        # A frame starts at the next bit, not at the next byte.
        first, skipped = divmod(frame * size, 8)
        bits = np.unpackbits(packed[first : first + size // 8 + 2], bitorder="little")
        return bits[skipped : skipped + size].reshape(dataset.Rows, dataset.Columns)

    return unpack
