"""A mask against its truth: Dice, normalised surface distance, and several raters' consensus."""

import itertools
from collections.abc import Sequence
from statistics import fmean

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


CONSENSUS = ("majority", "staple")
# STAPLE has no limit of its own, and converges in a few dozen steps.
_MAX_STAPLE_STEPS = 200


def consensus_of(drawn: Sequence[Mask], method: str) -> Mask:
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


def ncc(entropy: np.ndarray, references: Sequence[np.ndarray]) -> float:
    """Normalised cross-correlation of the models' entropy with the raters' variance.

    The variance is taken as the number of pairs of raters who differ. With one structure that is
    a multiple of the usual one, and with more it doesn't depend on how they are numbered.
    """
    differing = np.zeros(entropy.shape, np.float32)
    for first, second in itertools.combinations(references, 2):
        differing += first != second
    if not (np.ptp(entropy) and np.ptp(differing)):
        return 0.0
    # The published form divides by N, but takes sample standard deviations.
    return float(np.corrcoef(entropy.ravel(), differing.ravel())[0, 1] * (1 - 1 / entropy.size))


def ged(drawn: Sequence[Mask], models: Sequence[Mask]) -> float | None:
    """Generalised energy distance with 1 - Dice, averaged over the structures that anyone has."""
    distances = []
    for index, box in shared_boxes([*drawn, *models]).items():
        raters, members = ([m.cropped(box).binary(index) for m in own] for own in (drawn, models))
        distances.append(
            2 * _apart(raters, members) - _apart(raters, raters) - _apart(members, members)
        )
    return fmean(distances) if distances else None


def _apart(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    return fmean(1 - dice(one, other) for one, other in itertools.product(first, second))


def _staple(binaries: Sequence[np.ndarray]) -> np.ndarray:
    if all(np.array_equal(binaries[0], other) for other in binaries[1:]):
        return binaries[0]
    images = [sitk.GetImageFromArray(inside.astype(np.uint8)) for inside in binaries]
    chances = sitk.GetArrayFromImage(sitk.STAPLE(images, 1.0, 1.0, _MAX_STAPLE_STEPS))
    # Raters with nothing in common can leave it undefined.
    return chances > 0.5 if np.isfinite(chances).all() else majority(binaries)
