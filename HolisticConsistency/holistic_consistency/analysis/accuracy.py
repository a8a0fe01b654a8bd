"""A mask against its truth: Dice, normalised surface distance, and several raters' consensus."""

from collections.abc import Iterator, Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring.majority import majority
from holistic_consistency.scoring.voxel_sets import enclosing

# Headers hold spacings as float32, which must not push a distance of just the tolerance past it.
_ROUNDING = 1e-6

CONSENSUS = ("majority", "staple")
# STAPLE has no limit of its own, and converges in a few dozen steps.
_MAX_STAPLE_STEPS = 200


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
    """Dice and NSD by the structure's index. One that neither mask has is left out.

    `spacing` is along the arrays' axes, in the unit of `tolerance`.
    """
    # In a picture the surface is the outline, and not every pixel.
    flat = tuple(axis for axis, size in enumerate(mask.shape) if size == 1)[:2]
    steps = [step for axis, step in enumerate(spacing) if axis not in flat]
    found = {}
    for index, ours, theirs in structure_pairs(mask, truth):
        ours, theirs = ours.squeeze(flat), theirs.squeeze(flat)
        found[index] = dice(ours, theirs), nsd(ours, theirs, steps, tolerance)
    return found


def structure_pairs(mask: Mask, truth: Mask) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each structure that either has: its index, and both boolean arrays, cut to its box.

    The truth may list more structures after the mask's. They are left out.
    """
    for index, box in shared_boxes([mask, truth]).items():
        if index < len(mask.structures):
            yield index, mask.cropped(box).binary(index), truth.cropped(box).binary(index)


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


def consensus_of(drawn: Sequence[Mask], method: str) -> Mask:
    """One mask from the raters', by a method of `CONSENSUS`. A lone rater's stays as it is."""
    first = drawn[0]
    if len(drawn) == 1:
        return first
    if method == "majority" and all(len(mask.layers) == 1 for mask in drawn):
        return Mask.from_labels(majority([mask.layers[0] for mask in drawn]), first.structures)
    combine = _staple if method == "staple" else majority
    binaries = (
        combine([mask.binary(index) for mask in drawn]) for index in range(len(first.structures))
    )
    return Mask.from_binaries(binaries, first.structures)


def _staple(binaries: Sequence[np.ndarray]) -> np.ndarray:
    if all(np.array_equal(binaries[0], other) for other in binaries[1:]):
        return binaries[0]
    images = [sitk.GetImageFromArray(inside.astype(np.uint8)) for inside in binaries]
    chances = sitk.GetArrayFromImage(sitk.STAPLE(images, 1.0, 1.0, _MAX_STAPLE_STEPS))
    # Raters with nothing in common can leave it undefined.
    return chances > 0.5 if np.isfinite(chances).all() else majority(binaries)
