"""How well a cohort's heatmaps and hot spots point to its wrong voxels."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from holistic_consistency.analysis.evaluation.bootstrap import difference, estimate, resampled_means
from holistic_consistency.analysis.evaluation.wrong_voxels import (
    HEATMAPS,
    TOP_HOT_SPOTS,
    WrongVoxels,
)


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


def heatmap_figures(cases: Sequence[WrongVoxels | None], counts: np.ndarray) -> dict[str, Any]:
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


def hot_spot_figures(cases: Sequence[WrongVoxels | None], counts: np.ndarray) -> dict[str, Any]:
    rows = {
        n: (case.count, *astuple(case.hot_spots))
        for n, case in enumerate(cases)
        if case and case.hot_spots
    }
    if not rows:
        return {}
    counts = counts[list(rows)]
    wrong, spots, voxels, *hits = np.array(list(rows.values())).T
    found, chance = (_ratio(own @ counts, wrong @ counts) for own in hits)
    mean_found, mean_chance = (resampled_means(_ratio(own, wrong), counts) for own in hits)
    precise, precise_by_chance = (_ratio(own @ counts, voxels @ counts) for own in hits)
    return {
        "n": len(rows),
        "with_fewer_than_three": int((spots < TOP_HOT_SPOTS).sum()),
        "with_none": int((spots == 0).sum()),
        "found": _against_chance(found, chance),
        "mean_found": _against_chance(mean_found, mean_chance),
        "precision": _against_chance(precise, precise_by_chance),
    }


def _against_chance(ours: np.ndarray, chance: np.ndarray) -> dict[str, Any]:
    return {
        "hot_spots": estimate(ours),
        "random": estimate(chance),
        "difference": difference(ours, chance),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / whole)
