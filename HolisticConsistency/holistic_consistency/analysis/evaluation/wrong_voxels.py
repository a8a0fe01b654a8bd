"""Where a mask is wrong, and how much of that its heatmaps point to.

`count_wrong_voxels` counts for one case. `heatmap_figures` pools those counts over a cohort, in
which a case is None if it has no heatmaps to read. `counts` is `bootstrap.resampled_counts`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from holistic_consistency.analysis.evaluation.bootstrap import estimate, resampled_means
from holistic_consistency.analysis.truth import CaseTruth
from holistic_consistency.core.files import damaged
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import Heatmap, heatmap_path
from holistic_consistency.scoring import voxel_sets as sets

HEATMAPS = ("votes", "doubt")
_LEVELS = 256


@dataclass(frozen=True, eq=False)
class WrongVoxels:
    """All that the cohort's figures need of a case, so that no array is kept."""

    # Of the voxels in the mask or the truth, as [heatmap, right or wrong, level].
    histograms: np.ndarray

    @property
    def count(self) -> int:
        return int(self.histograms[0, 1].sum())


def differing(first: Mask, second: Mask) -> np.ndarray:
    """Where some structure is in one mask and not in the other."""
    if first.layer_of == second.layer_of:
        return np.asarray((first.layers != second.layers).any(axis=0))
    differs = np.zeros(first.shape, bool)
    for index in range(len(first.structures)):
        differs |= first.binary(index) != second.binary(index)
    return differs


def count_wrong_voxels(found: CaseTruth, wrong: np.ndarray) -> WrongVoxels:
    """`wrong` is where its mask and truth differ. Raises if a heatmap can't be used."""
    heatmaps = _heatmap(found, "disagreement"), _heatmap(found, "doubt")
    histograms = np.zeros((len(HEATMAPS), 2, _LEVELS), np.int64)
    for tile in sets.tiles(sets.whole(wrong.shape)):
        drawn = found.mask.cropped(tile).layers.any(axis=0) | wrong[tile]
        rows = wrong[tile][drawn] * _LEVELS
        for histogram, heatmap in zip(histograms, heatmaps, strict=True):
            histogram += np.bincount(rows + heatmap[tile][drawn], None, 2 * _LEVELS).reshape(2, -1)
    return WrongVoxels(histograms)


def heatmap_figures(cases: Sequence[WrongVoxels | None], counts: np.ndarray) -> dict[str, Any]:
    """Each heatmap's AUROC, over all voxels and as the cases' mean. Empty with no case."""
    known = [case for case in cases if case]
    if not known:
        return {}
    counts = counts[[case is not None for case in cases]]
    histograms = np.stack([case.histograms for case in known]).astype(np.float64)
    pooled = np.tensordot(counts.T, histograms, axes=1)
    together, alone = auroc(pooled), auroc(histograms)
    voted = pooled[:, HEATMAPS.index("votes"), 1]
    return {
        "n": len(known),
        "wrong_voxels": sum(case.count for case in known),
        "wrong_with_dissent": estimate(_ratio(voted[:, 1:].sum(axis=1), voted.sum(axis=1))),
        **{
            name: {
                "auroc": estimate(together[:, n]),
                "mean_auroc": {
                    **estimate(resampled_means(alone[:, n], counts)),
                    "n": int(np.isfinite(alone[:, n]).sum()),
                },
            }
            for n, name in enumerate(HEATMAPS)
        },
    }


def auroc(histograms: np.ndarray) -> np.ndarray:
    """Of [..., right or wrong, level]: the chance that a wrong voxel is hotter than a right one.

    A tie counts half. It is NaN without voxels of both kinds.
    """
    right, wrong = np.moveaxis(histograms.astype(np.float64), -2, 0)
    colder = np.cumsum(right, axis=-1) - right / 2
    return _ratio((wrong * colder).sum(axis=-1), right.sum(axis=-1) * wrong.sum(axis=-1))


def roc_curve(histogram: np.ndarray) -> np.ndarray:
    """Two rows: the shares of right and of wrong voxels at each level or above, from 0 to 1."""
    above = np.cumsum(np.pad(histogram[:, ::-1], ((0, 0), (1, 0))), axis=1)
    return _ratio(above, above[:, -1:])


def _heatmap(found: CaseTruth, name: Heatmap) -> np.ndarray:
    levels = found.case.read_heatmap(name)
    if levels.shape != found.whole.shape or levels.dtype != np.uint8:
        raise damaged(heatmap_path(found.case.folder, name), "it is not this scan's heatmap")
    return levels[found.case.result.box]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / whole)
