"""Telling a real difference from the thin rim that any two outlines leave between them."""

import numpy as np

Reach = tuple[int, ...]


def reach_of(cell_voxels: float, spacing: tuple[float, ...], shape: tuple[int, ...]) -> Reach:
    """Half a cell, in voxels along each axis: how far an outline drawn in such cells can stray.

    The cell is as near a cube in millimetres as voxels allow, as in nnU-Net. So it has no reach
    across slices thicker than itself, nor out of the plane of a 2D image.
    """
    steps = sorted(step for step, size in zip(spacing, shape, strict=True) if size > 1)
    if not steps:
        return (0,) * len(shape)
    edge = min(
        float(max(cell_voxels, 1) * np.prod(steps[:count])) ** (1 / count)
        for count in range(1, len(steps) + 1)
    )
    edge = max(edge, 2 * steps[0])
    pairs = zip(spacing, shape, strict=True)
    return tuple(int(edge / step / 2 + 0.499) if size > 1 else 0 for step, size in pairs)


def beyond_rim(
    disputed: np.ndarray, inside: np.ndarray, outside: np.ndarray, reach: Reach
) -> np.ndarray:
    """The disputed voxels without those that only line an agreed boundary.

    A rim is within reach of both the agreed inside and the agreed outside. So a hole, an island
    or a whole structure counts however thin it is. What counts keeps the rim beside it.
    """
    core = disputed & ~(dilated(inside, reach) & dilated(outside, reach, border=True))
    return disputed & dilated(core, reach) if core.any() else core


def dilated(present: np.ndarray, reach: Reach, *, border: bool = False) -> np.ndarray:
    """Grown by a box. With `border`, all beyond the array is present too.

    Doubling shifts of the flattened array are many times quicker than scipy's filters.
    """
    sides = list(zip(present.shape, reach, strict=True))
    # The padding keeps a shift from reaching into the next row.
    grown = np.full([size + 2 * distance for size, distance in sides], border)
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
