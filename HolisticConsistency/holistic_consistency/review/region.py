"""Turning a region of interest into a box of voxels."""

import math

import numpy as np

Region = tuple[tuple[int, int], ...]

_ROUNDING = 1e-4


def region_within(points: np.ndarray, shape: tuple[int, ...]) -> Region | None:
    """The smallest box that holds the part of a grid inside the points' convex hull.

    `points` are continuous array indices, (n, 3). None if the hull misses the grid, which a
    tilted hull can do although its own bounding box does not.
    """
    # Imported here because it is slow to load and most runs have no region.
    from scipy.optimize import linprog

    # The unknowns weigh the points: each mixture is a place in the hull, kept within the grid.
    limits = {
        "A_ub": np.vstack([points.T, -points.T]),
        "b_ub": np.concatenate([np.array(shape) - 1, np.zeros(3)]) + _ROUNDING,
        "A_eq": np.ones((1, len(points))),
        "b_eq": [1],
    }
    region = []
    for along, size in zip(points.T, shape, strict=True):
        lowest, highest = linprog(along, **limits), linprog(-along, **limits)
        if not (lowest.success and highest.success):
            return None
        start = max(math.ceil(lowest.fun - _ROUNDING), 0)
        stop = min(math.floor(-highest.fun + _ROUNDING) + 1, size)
        if start >= stop:
            return None
        region.append((start, stop))
    return tuple(region)
