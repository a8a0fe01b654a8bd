"""Storing the same voxels in another order, by flips and permutations alone."""

import itertools
from dataclasses import dataclass

import numpy as np

from holistic_consistency.core.axis_codes import LETTERS, checked_orientation
from holistic_consistency.images.grid import Grid


def orientation_of(grid: Grid) -> str:
    """The directions in which i, j and k grow; the closest if oblique.

    >>> orientation_of(Grid((1, 1, 1), np.diag([-1.0, -1.0, 1.0, 1.0])))
    'LPS'
    """
    directions = grid.affine[:3, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0)
    world_axes = max(
        itertools.permutations(range(3)),
        key=lambda axes: sum(abs(directions[world, voxel]) for voxel, world in enumerate(axes)),
    )
    return "".join(
        LETTERS[world][int(directions[world, voxel] > 0)] for voxel, world in enumerate(world_axes)
    )


@dataclass(frozen=True)
class Reordering:
    """New array axis n is old axis `axes[n]`, reversed if n is in `flipped`.

    It acts on an array's last three axes, and returns views.
    """

    axes: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()

    @classmethod
    def to_orientation(cls, grid: Grid, code: str) -> "Reordering":
        """The one after which `orientation_of` gives `code`. Raises InputError for a bad code."""
        have, want = orientation_of(grid)[::-1], checked_orientation(code)[::-1]
        axes = []
        for letter in want:
            pair = next(pair for pair in LETTERS if letter in pair)
            axes.append(next(axis for axis in range(3) if have[axis] in pair))
        return cls(tuple(axes), tuple(n for n in range(3) if have[axes[n]] != want[n]))

    def then_transposed(self, axes: tuple[int, ...]) -> "Reordering":
        """This one, followed by `array.transpose(axes)`."""
        return Reordering(
            tuple(self.axes[axis] for axis in axes),
            tuple(n for n, axis in enumerate(axes) if axis in self.flipped),
        )

    def apply(self, array: np.ndarray) -> np.ndarray:
        """From the old order to the new. Leading axes, such as channels, stay."""
        moved = np.moveaxis(array, [axis - 3 for axis in self.axes], [-3, -2, -1])
        return np.flip(moved, tuple(axis - 3 for axis in self.flipped))

    def undo(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `apply`."""
        unflipped = np.flip(array, tuple(axis - 3 for axis in self.flipped))
        return np.moveaxis(unflipped, [-3, -2, -1], [axis - 3 for axis in self.axes])

    def apply_to_grid(self, grid: Grid) -> Grid:
        """The grid of the reordered array, on which each voxel lies where it did."""
        affine = np.eye(4)
        first_voxel = np.zeros(3)
        for new, old in enumerate(self.axes):
            sign = -1 if new in self.flipped else 1
            affine[:3, 2 - new] = sign * grid.affine[:3, 2 - old]
            first_voxel[old] = grid.shape[old] - 1 if sign < 0 else 0
        affine[:3, 3] = grid.to_ras(first_voxel)
        return Grid(tuple(grid.shape[axis] for axis in self.axes), affine)
