"""TotalSegmentator's own resampling, which comes before and after nnU-Net's."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image, check_resampled_size
from holistic_consistency.images.orientation import Reordering


@dataclass(frozen=True, eq=False)
class ZoomedScan:
    """`image` is the scan in RAS order with cubic voxels, the corner voxels' centres aligned."""

    image: Image
    reordering: Reordering
    # For each axis, the voxel of `image` that is nearest to each of the reordered scan's.
    nearest: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, scan: Image, spacing: float) -> "ZoomedScan":
        reordering = Reordering.to_orientation(scan.grid, "RAS")
        voxels, grid = reordering.apply(scan.voxels[0]), reordering.apply_to_grid(scan.grid)
        # A NIfTI header holds float32, and its last digit can decide how a size is rounded.
        zoom = np.array(grid.spacing, np.float32).astype(float) / spacing
        if (zoom != 1).any():
            at_least_one = np.maximum(zoom, 1 / np.array(grid.shape))
            check_resampled_size(tuple(round(size) for size in at_least_one * grid.shape))
            # The cast truncates, so the sums must run in TotalSegmentator's order of axes.
            zoomed = ndimage.zoom(voxels.T, at_least_one[::-1], float, order=1, mode="nearest")
            voxels = zoomed.T.astype(np.int32, order="C")
        nearest = tuple(
            ndimage.zoom(np.arange(few), many / few, order=0, mode="nearest")
            for few, many in zip(voxels.shape, grid.shape, strict=True)
        )
        # The networks only ask for the spacing and the order of axes.
        cubic = Grid(voxels.shape, np.diag([spacing, spacing, spacing, 1.0]))
        return cls(replace(scan, voxels=voxels[None], grid=cubic), reordering, nearest)

    @property
    def scan_voxels_per_voxel(self) -> float:
        return float(np.prod([len(along) for along in self.nearest])) / self.image.voxels.size

    def on_scan_grid(self, values: np.ndarray) -> np.ndarray:
        for axis in (2, 1, 0):
            values = values.take(self.nearest[axis], axis)
        return np.ascontiguousarray(self.reordering.undo(values))

    def scan_voxels_in(self, places: np.ndarray) -> np.ndarray:
        """How many of the scan's voxels take their value from each of these flat indices."""
        shape = self.image.grid.shape
        axes = zip(self.nearest, shape, np.unravel_index(places, shape), strict=True)
        return np.prod([np.bincount(along, minlength=size)[at] for along, size, at in axes], axis=0)
