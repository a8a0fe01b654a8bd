"""Growing a set of voxels, and keeping its thick parts. Arrays are boolean, indexed [k, j, i]."""

from collections.abc import Sequence

import numpy as np


def dilated(present: np.ndarray, reach: Sequence[int]) -> np.ndarray:
    """Grown by `reach` voxels on both sides of each axis.

    Doubling shifts of the flattened array are many times quicker than scipy's filters.
    """
    sides = list(zip(present.shape, reach, strict=True))
    # The padding keeps a shift from reaching into the next row.
    grown = np.zeros([size + 2 * distance for size, distance in sides], bool)
    grown[tuple(slice(distance, distance + size) for size, distance in sides)] = present
    flat, spare = grown.reshape(-1), np.zeros(grown.size, bool)
    for stride, distance in zip(grown.strides, reach, strict=True):
        covered, width = 1, 2 * distance + 1
        while covered < width:
            step = min(covered, width - covered)
            np.logical_or(flat[: -step * stride], flat[step * stride :], spare[: -step * stride])
            flat, spare, covered = spare, flat, covered + step
    # Each voxel now stands for the box that begins there.
    return flat.reshape(grown.shape)[tuple(map(slice, present.shape))]


def opened(present: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """The voxels that lie in some wholly present block, of `widths` voxels along each axis.

    >>> opened(np.array([1, 0, 1, 1, 1, 0, 1, 1], bool), [3]).astype(int).tolist()
    [0, 0, 1, 1, 1, 0, 0, 0]
    """
    shifts = [(slice(None),) * axis for axis, width in enumerate(widths) for _ in range(width - 1)]
    corners = present
    for before in shifts:
        corners = corners[*before, 1:] & corners[*before, :-1]
    thick = np.zeros(present.shape, bool)
    if corners.any():
        thick[tuple(map(slice, corners.shape))] = corners
        for before in shifts:
            thick[*before, 1:] |= thick[*before, :-1].copy()
    return thick


def slice_axis(spacing: Sequence[float], shape: Sequence[int]) -> int:
    """The axis across the slices: a picture's flat one, else that of the thickest, else k."""
    if 1 in shape:
        return list(shape).index(1)
    # Spacings that differ by rounding alone are equal.
    return next(axis for axis, step in enumerate(spacing) if step > 0.99 * max(spacing))
