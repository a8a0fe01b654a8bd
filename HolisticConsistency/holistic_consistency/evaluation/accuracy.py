"""Dice and normalised surface distance (NSD) between a mask and its truth."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring.voxel_sets import enclosing

# Headers hold spacings as float32, which must not push a distance of just the tolerance past it.
_ROUNDING = 1e-6


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Of boolean arrays. It is 1 if both are empty."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def nsd(first: np.ndarray, second: np.ndarray, spacing: Sequence[float], tolerance: float) -> float:
    """The share of both surfaces' voxels that lie within `tolerance` of the other surface.

    It is 0 if either array is empty.
    """
    if not (first.any() and second.any()):
        return 0.0
    ours, theirs = (inside & ~ndimage.binary_erosion(inside) for inside in (first, second))
    far = 0
    for own, other in ((ours, theirs), (theirs, ours)):
        tree = KDTree(np.argwhere(other) * spacing, balanced_tree=False, compact_nodes=False)
        reach = tolerance * (1 + _ROUNDING) + _ROUNDING
        distances, _ = tree.query(np.argwhere(own & ~other) * spacing, distance_upper_bound=reach)
        far += int(np.isinf(distances).sum())
    return float(1 - far / (np.count_nonzero(ours) + np.count_nonzero(theirs)))


def accuracy_by_structure(
    mask: Mask, truth: Mask, spacing: Sequence[float], tolerance: float
) -> dict[int, tuple[float, float]]:
    """Dice and NSD by the structure's index. One that neither mask has is left out."""
    # In a picture the surface is the outline, and not every pixel.
    flat = tuple(axis for axis, size in enumerate(mask.shape) if size == 1)[:2]
    steps = [step for axis, step in enumerate(spacing) if axis not in flat]
    found = {}
    for index, box in shared_boxes([mask, truth]).items():
        ours, theirs = (one.cropped(box).binary(index).squeeze(flat) for one in (mask, truth))
        found[index] = dice(ours, theirs), nsd(ours, theirs, steps, tolerance)
    return found


def shared_boxes(masks: Sequence[Mask]) -> dict[int, Box]:
    """For each structure that some mask has, by its index, the box round it in all of them."""
    boxes: dict[int, list[Box]] = {}
    for mask in masks:
        largest = max(structure.value for structure in mask.structures)
        layers = [ndimage.find_objects(layer, largest) for layer in mask.layers]
        for index, structure in enumerate(mask.structures):
            if box := layers[mask.layer_of[index]][structure.value - 1]:
                boxes.setdefault(index, []).append(box)
    return {index: enclosing(boxes[index]) for index in sorted(boxes)}
