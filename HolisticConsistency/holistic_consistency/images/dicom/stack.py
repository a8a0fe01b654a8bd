"""From slices, wherever their headers put them, to one square and evenly spaced grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.headers import Frame
from holistic_consistency.images.grid import LPS_TO_RAS, ON_GRID_TOLERANCE, Grid
from holistic_consistency.images.image import NO_ORIENTATION, check_grid

# Positions are written as rounded decimals.
SAME_PLANE_MM = 0.01
# A gap wider than both of these hides too much to be filled in.
_WIDEST_GAP_MM, _WIDEST_GAP_SLICES = 10.0, 3.5
_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Stack:
    """`corners` has, for each slice, the continuous [k, j, i] of its first pixel on `grid`."""

    grid: Grid
    corners: np.ndarray
    warnings: tuple[str, ...] = ()
    is_regular: bool = True

    def placed(self, slices: np.ndarray) -> np.ndarray:
        """[channel, slice, row, column] values on the grid, interpolated linearly if need be."""
        if self.is_regular:
            return slices
        outside = float(slices.min())
        placed = np.empty((len(slices), *self.grid.shape), slices.dtype)
        along = np.interp(range(self.grid.shape[0]), self.corners[:, 0], range(len(self.corners)))
        for channel, k in np.ndindex(*placed.shape[:2]):
            below = min(int(along[k]), len(self.corners) - 2)
            share = along[k] - below
            lower, upper = (self._moved(slices[channel], n, outside) for n in (below, below + 1))
            plane = (1 - share) * lower + share * upper
            placed[channel, k] = plane if slices.dtype.kind == "f" else np.rint(plane)
        return placed

    def _moved(self, slices: np.ndarray, number: int, outside: float) -> np.ndarray:
        plane, shift = slices[number].astype(np.float32), self.corners[number, 1:]
        if plane.shape == self.grid.shape[1:] and not shift.any():
            return plane
        return ndimage.affine_transform(
            plane, np.eye(2), -shift, self.grid.shape[1:], None, 1, "grid-constant", outside
        )


def in_slice_order(path: Path, frames: Sequence[Frame]) -> tuple[list[Frame], list[str]]:
    """The frames of one volume along its normal, with warnings about any that were left out."""
    warnings = []
    # Anonymisers can give every slice one UID, so a copy must also lie in the same place.
    unique = list({_identity(frame): frame for frame in frames}.values())
    if len(unique) < len(frames):
        warnings.append(f"{len(frames) - len(unique)} of the DICOM slices are copies of others.")
    if len(unique) == 1:
        return unique, warnings
    groups: list[list[Frame]] = []
    for frame in unique:
        group = next((group for group in groups if _are_alike(group[0], frame)), None)
        group.append(frame) if group else groups.append([frame])
    kept = max(groups, key=len)
    if not all(frame.position and frame.orientation and frame.spacing for frame in kept):
        raise InputError(
            f"{path} holds several pictures that state no position or pixel size, so they can't "
            "be stacked. Export the original series, or convert it to NIfTI."
        )
    # Reformatted series often start with one picture that shows where their slices lie.
    if len(unique) - len(kept) > 1 or len(kept) == 1:
        raise InputError(
            f"The slices of one series in {path} differ in direction or size, so they are not one "
            "volume. Put the slices that are to be scored in a folder of their own."
        )
    if len(kept) < len(unique):
        warnings.append("One DICOM picture of another direction or size was left out.")
    normal = _axes(kept[0])[:, 2]
    heights = np.array([frame.position for frame in kept]) @ normal
    if repeated := int((np.diff(np.sort(heights)) < SAME_PLANE_MM).sum()):
        raise InputError(
            f"In {path}, {repeated} of the {len(kept)} slices lie where another does, as with "
            "several phases or echoes. Put one volume's slices in a folder of their own."
        )
    return [kept[number] for number in np.argsort(heights)], warnings


def stack_of(path: Path, frames: Sequence[Frame]) -> Stack:
    """`frames` are in slice order. Uneven gaps and a tilt each give a warning.

    Raises InputError for a gap that is too wide to fill in.
    """
    first, axes = frames[0], _axes(frames[0])
    spacing = np.array([*(first.spacing or (1.0, 1.0))[::-1], first.thickness or 1.0])
    origin = np.array(first.position or (0.0, 0.0, 0.0))
    grid = _grid((1, *first.shape), axes * spacing, origin)
    check_grid(path, grid)
    if len(frames) == 1:
        placed = first.position and first.orientation and first.spacing
        return Stack(grid, np.zeros((1, 3)), () if placed else (NO_ORIENTATION.format(path.name),))

    offsets = (np.array([frame.position for frame in frames]) - origin) @ np.linalg.inv(axes).T
    heights, gaps = offsets[:, 2], np.diff(offsets[:, 2])
    warnings = []
    count = len(frames)
    even = np.linspace(0, heights[-1], count)
    if np.abs(heights - even).max() > ON_GRID_TOLERANCE * even[1]:
        usual = np.sort(gaps)[(len(gaps) - 1) // 2]
        if gaps.max() > max(_WIDEST_GAP_MM, _WIDEST_GAP_SLICES * usual):
            raise InputError(
                f"{path} has a gap of {gaps.max():.3g} mm between slices that are otherwise "
                f"{usual:.3g} mm apart. Export the series again, with all its slices."
            )
        count = round(heights[-1] / usual) + 1
        warnings.append(
            f"The slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart, so some may be "
            f"missing. They were resampled to {heights[-1] / (count - 1):.3g} mm."
        )
    spacing[2] = heights[-1] / (count - 1)
    corners = offsets / spacing
    if np.abs(corners[:, :2]).max() > ON_GRID_TOLERANCE:
        tilt = np.degrees(np.arctan2(np.hypot(*offsets[:, :2].T)[1:], heights[1:]).max())
        warnings.append(
            f"The slices are stacked {tilt:.1f} degrees askew, as by a tilted gantry. They were "
            "resampled to a square grid."
        )
    else:
        corners[:, :2] = 0
    start = np.floor(corners.min(axis=0).round(3))
    corners -= start
    wider = np.ceil(corners.max(axis=0).round(3)).astype(int).tolist()
    shape = (count, first.shape[0] + wider[1], first.shape[1] + wider[0])
    grid = _grid(shape, axes * spacing, origin + (axes * spacing) @ start)
    return Stack(grid, corners[:, ::-1], tuple(warnings), is_regular=not warnings)


def _identity(frame: Frame) -> tuple[object, ...]:
    return frame.instance, frame.index, frame.position


def _are_alike(a: Frame, b: Frame) -> bool:
    numbers = [(*(frame.orientation or ()), *(frame.spacing or ())) for frame in (a, b)]
    layouts = [
        (f.shape, f.samples, bool(f.position), len(n)) for f, n in zip((a, b), numbers, strict=True)
    ]
    return layouts[0] == layouts[1] and all(
        abs(x - y) < 1e-3 for x, y in zip(*numbers, strict=True)
    )


def _axes(frame: Frame) -> np.ndarray:
    """The LPS directions of i, j and k, as columns."""
    row, column = np.reshape(frame.orientation or _AXIAL, (2, 3))
    axes = np.stack([row, column, np.cross(row, column)], axis=1)
    return axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-9)


def _grid(shape: tuple[int, ...], steps: np.ndarray, origin: np.ndarray) -> Grid:
    lps = np.eye(4)
    lps[:3, :3], lps[:3, 3] = steps, origin
    return Grid(shape, LPS_TO_RAS @ lps)
