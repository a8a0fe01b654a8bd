"""The tests, on arrays. NaN is a blank, and a subject's cases count as one observation."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from scipy import stats

ALPHA = 0.05
# Up to here scipy tries every sign if there are ties, and takes a second for one test.
_MOST_ENUMERATED = 13


def mean_of_present(values: np.ndarray) -> np.ndarray:
    """Along the first axis; NaN where all are blank."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


def per_subject(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """The mean of each subject that has a value. Subjects are whole numbers."""
    present = ~np.isnan(values)
    counts = np.bincount(subjects[present])
    means = np.bincount(subjects[present], values[present])[counts > 0] / counts[counts > 0]
    # Rounding error must not break a tie.
    return means.round(12)


def holm(p: np.ndarray) -> np.ndarray:
    """The p-values corrected for their number, by Holm's step-down method, in the same order."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def wilcoxon_greater(differences: np.ndarray) -> float:
    """The p-value of "the differences lie above zero"; 1 if there are none."""
    if not differences.any():
        return 1.0
    if len(differences) > _MOST_ENUMERATED:
        return float(stats.wilcoxon(differences, alternative="greater").pvalue)
    differences = differences[differences != 0]
    ranks, sums = stats.rankdata(abs(differences)), np.zeros(1)
    for rank in ranks:
        sums = np.concatenate([sums, sums + rank])
    return float(np.mean(sums >= ranks[differences > 0].sum()))


def group_tests(groups: Mapping[str, np.ndarray]) -> tuple[float, dict[tuple[str, str], float]]:
    """Kruskal-Wallis and, if that is significant, each pair's Mann-Whitney with Bonferroni.

    A pair names its lower group first.
    """
    if np.ptp(np.concatenate(list(groups.values()))) == 0:
        return 1.0, {}
    overall = float(stats.kruskal(*groups.values()).pvalue)
    pairs = list(itertools.combinations(groups, 2)) if overall < ALPHA else []
    found = {}
    for first, second in pairs:
        wins, p = stats.mannwhitneyu(groups[first], groups[second])
        is_higher = 2 * wins > len(groups[first]) * len(groups[second])
        pair = (second, first) if is_higher else (first, second)
        found[pair] = 1.0 if math.isnan(p) else min(1.0, float(p) * len(pairs))
    return overall, found


def spearman(first: np.ndarray, second: np.ndarray, subjects: int) -> tuple[float, ...] | None:
    """The value and its 95% interval (Fisher's z, with Bonett and Wright's variance)."""
    if subjects < 4 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    value = float(stats.spearmanr(first, second).statistic)
    # A perfect order of a few cases is no certainty: take it as one swap away from perfect.
    limit = 1 - 12 / (len(first) ** 3 - len(first))
    centre = math.atanh(min(max(value, -limit), limit))
    reach = stats.norm.ppf(1 - ALPHA / 2) * math.sqrt((1 + value**2 / 2) / (subjects - 3))
    return value, min(value, math.tanh(centre - reach)), max(value, math.tanh(centre + reach))
