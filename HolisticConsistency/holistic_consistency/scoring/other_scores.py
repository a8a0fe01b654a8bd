"""The established scores that are shown beside HC, and the combined score that orders a list."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring.consistency import Overlap
from holistic_consistency.scoring.run_lengths import MaskRunLengths, RunLengths

# Changes with the recipe, because a calibration holds only for the one that it was fitted on.
RECIPE = 2
# Above these mean probabilities, the models hold a structure possible, and are sure of it.
LEVELS = (0.1, 0.9)
_HC_WEIGHT = 0.2


def combined_score(structure_hc: np.ndarray, levels: Overlap) -> np.ndarray:
    """From 0 to 1 for each structure, and NaN where HC is. `levels` is from `count_levels`.

    A plain mean, so that no part can outvote another's alarm by being perfect.

    >>> levels = Overlap(np.array([10]), np.array([[10], [0]]), np.array([[10], [0]]))
    >>> combined_score(np.array([1.0]), levels).round(2).tolist()  # All agree, but none is sure.
    [0.6]
    """
    return _HC_WEIGHT * structure_hc + (1 - _HC_WEIGHT) * levels.dice.mean(axis=0)


def count_levels(mask: Mask, probabilities: Iterable[np.ndarray]) -> Overlap:
    """The mask's overlap with what lies above each of LEVELS, which stand as its members.

    `probabilities` has one array of the mask's shape for each structure.
    """
    sizes, shared = np.zeros((2, len(LEVELS), len(mask.structures)), np.int64)
    for index, probability in enumerate(probabilities):
        inside = probability[mask.binary(index)]
        sizes[:, index] = [np.count_nonzero(probability > level) for level in LEVELS]
        shared[:, index] = [np.count_nonzero(inside > level) for level in LEVELS]
    return Overlap(mask.sizes(), sizes, shared)


def pairwise_dice(models: Sequence[RunLengths], structures: Sequence[Structure]) -> np.ndarray:
    """For each structure, the mean Dice over all pairs of two or more label maps."""
    pairs = [
        MaskRunLengths.of_labels(first, structures).overlap(models[index + 1 :]).dice
        for index, first in enumerate(models[:-1])
    ]
    return np.concatenate(pairs).mean(axis=0)


def adjacent_dice(outputs: Sequence[RunLengths], structures: Sequence[Structure]) -> np.ndarray:
    """Layer Ensembles' score: for each structure, the mean Dice between neighbouring heads."""
    return np.mean([pairwise_dice(pair, structures) for pair in pairwise(outputs)], axis=0)


def soft_dice(
    probability_in_mask: np.ndarray, probability: np.ndarray, mask_sizes: np.ndarray
) -> np.ndarray:
    """Soft Dice Confidence, 2 sum(p y) / (sum p + sum y), from those three sums. 0/0 is 0."""
    total = probability + mask_sizes
    return np.divide(2 * probability_in_mask, total, out=np.zeros(total.shape), where=total > 0)
