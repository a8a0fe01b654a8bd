"""Whether the models are unsure where they should be. Pure functions on arrays.

ACE, ECE and the boundary-aware ECE hold each voxel's confidence against the truth. NCC and GED hold
the models' disagreement against that of several raters. Only for NCC is higher better.
"""

import itertools
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import ndimage

from holistic_consistency.analysis.accuracy import dice, shared_boxes
from holistic_consistency.images.mask import Mask

BINS = 20
# Distances from the truth's boundary, in voxels, at which a new band starts.
_BANDS = (3, 7, 15)


def binned(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Three rows: each bin's number of voxels, their summed confidence, and how many are right."""
    edges = np.linspace(0, 1 + 1e-8, BINS + 1)[1:-1]
    table = np.zeros((3, BINS))
    for sure, right in zip(confidence, correct, strict=True):
        bins = np.digitize(sure.ravel(), edges)
        table += [
            np.bincount(bins, weights, BINS) for weights in (None, sure.ravel(), right.ravel())
        ]
    return table


def ace(table: np.ndarray) -> float:
    """Average calibration error: every bin that holds a voxel counts the same."""
    voxels, confidence, right = table[:, table[0] > 0]
    return float(np.mean(np.abs(confidence - right) / voxels))


def ece(table: np.ndarray) -> float:
    """Expected calibration error: bins count by their voxels, so background dominates it."""
    voxels, confidence, right = table
    return float(np.abs(confidence - right).sum() / voxels.sum())


def boundary_ece(
    confidence: np.ndarray, labels: np.ndarray, truths: Sequence[np.ndarray]
) -> float | None:
    """The error in bands round each rater's boundary, the nearest weighing most.

    None if no rater drew a boundary.
    """
    table = np.zeros((3, len(_BANDS) + 1))
    for truth in truths:
        if (edge := boundary(truth)).any():
            distances = ndimage.distance_transform_edt(~edge).ravel()
            bands = np.digitize(distances, _BANDS)
            excess = (confidence - (labels == truth)).ravel()
            table += [np.bincount(bands, w, len(_BANDS) + 1) for w in (None, distances, excess)]
    if not table.any():
        return None
    voxels, distance, gap = table[:, table[0] > 0]
    return float(np.average(np.abs(gap) / voxels, weights=1 / (distance / voxels + 1)))


def boundary(labels: np.ndarray) -> np.ndarray:
    """The voxels on either side of a change of label."""
    edge = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marks = labels.swapaxes(0, axis), edge.swapaxes(0, axis)
        changes = along[1:] != along[:-1]
        marks[1:] |= changes
        marks[:-1] |= changes
    return edge


def ncc(entropy: np.ndarray, truths: Sequence[np.ndarray]) -> float:
    """Normalised cross-correlation of the models' entropy with the raters' variance.

    The variance is taken as the number of pairs of raters who differ. With one structure that is
    a multiple of the usual one, and with more it doesn't depend on how they are numbered.
    """
    differing = np.zeros(entropy.shape, np.float32)
    for first, second in itertools.combinations(truths, 2):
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
