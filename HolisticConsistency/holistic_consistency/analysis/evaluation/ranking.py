"""How well a score ranks cases by their true Dice, and what correcting them in its order gains.

Everything is computed for many resamples at once. A resample is a column of `counts`, which says
how often each case is in it, so cases are sorted only once. Tied cases share their places evenly:
each figure is then its mean over all orders of the ties, and the order of rows changes nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from holistic_consistency.analysis.evaluation.bootstrap import difference, estimate

METRICS = ("spearman", "pearson", "bottom_20", "bottom_50", "aurc", "e_aurc")
LOWER_IS_BETTER = ("aurc", "e_aurc")
BOTTOM_SHARES = (0.2, 0.5)
MIN_CASES = 3

SHARES = np.arange(21) / 20
_FIFTH = SHARES.tolist().index(0.2)
# A smaller gain is rounding: the masks are perfect, and no order is better than another.
_NO_GAIN = 1e-9


def filled_in(scores: np.ndarray) -> np.ndarray:
    """A missing score (NaN) becomes 0, or just less than the lowest if some are negative."""
    lowest = np.min(scores[~np.isnan(scores)], initial=0.0)
    return np.where(np.isnan(scores), lowest * (1 + 1e-6), scores)


class _Ties:
    """Groups of equal values, lowest first, with their sizes [group, resample]."""

    def __init__(self, values: np.ndarray, counts: np.ndarray) -> None:
        self.group = np.unique(values, return_inverse=True)[1]
        cases = np.arange(len(values))
        self._membership = sparse.csr_array((np.ones(len(values)), (self.group, cases)))
        self.sizes = self.summed(counts)
        # The place at which each group ends.
        self.through = np.cumsum(self.sizes, axis=0)
        self.total = self.through[-1]

    def summed(self, amounts: np.ndarray) -> np.ndarray:
        """Over the cases of each group."""
        return np.asarray(self._membership @ amounts)

    def centred_ranks(self) -> np.ndarray:
        """Twice each group's mean rank, less twice the mean of all."""
        return 2 * self.through - self.sizes - self.total

    def share_in_bottom(self, share: float) -> np.ndarray:
        """How much of each group lies among the lowest `share` of the cases."""
        places = np.rint(share * self.total) - self.through + self.sizes
        return np.clip(places / np.maximum(self.sizes, 1), 0, 1)


class RankingMetrics:
    """Holds true Dice [case] and `counts` [case, resample], and judges one score after another."""

    def __init__(self, dice: np.ndarray, counts: np.ndarray) -> None:
        self._dice, self._counts = dice, counts.astype(np.float64)
        truth = _Ties(dice, self._counts)
        self._total = truth.total
        ranks = truth.centred_ranks()
        self._rank_spread = _sums(truth.sizes, ranks, ranks)
        self._ranks = self._counts * ranks[truth.group]
        self._bottoms = [
            self._counts * truth.share_in_bottom(share)[truth.group] for share in BOTTOM_SHARES
        ]
        self._risks = self._counts * (1 - dice)[:, None]
        self._harmonic = np.cumsum(np.r_[0, 1 / np.arange(1, self._total.max() + 1)])
        self._best_aurc = self._aurc(truth)

    def figures(self, scores: np.ndarray) -> np.ndarray:
        """[metric, resample] in the order of METRICS, and NaN where one is not defined."""
        ties = _Ties(scores, self._counts)
        ranks = ties.centred_ranks()
        spread = _sums(ties.sizes, ranks, ranks) * self._rank_spread
        varies = spread > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            correlations = [_sums(ranks[ties.group], self._ranks) / np.sqrt(spread)]
            correlations.append(self._pearson(scores))
            bottoms = [
                _sums(ties.share_in_bottom(share)[ties.group], truly) / np.rint(share * self._total)
                for share, truly in zip(BOTTOM_SHARES, self._bottoms, strict=True)
            ]
        aurc = self._aurc(ties)
        return np.stack(
            [
                *np.where(varies, np.clip(correlations, -1, 1), np.nan),
                *np.where(self._rank_spread > 0, bottoms, np.nan),
                aurc,
                np.maximum(aurc - self._best_aurc, 0),
            ]
        )

    def _pearson(self, scores: np.ndarray) -> np.ndarray:
        x, y = scores - scores.mean(), self._dice - self._dice.mean()
        mx, my, xx, yy, xy = np.stack([x, y, x * x, y * y, x * y]) @ self._counts / self._total
        return (xy - mx * my) / np.sqrt((xx - mx * mx) * (yy - my * my))

    def _aurc(self, ties: _Ties) -> np.ndarray:
        """The trapezoid area under R(k), the mean risk of the k best, over k / n from 1 / n to 1.

        In a group of mean risk m that ends at place c with summed risk s, R(k) = m + (s - c m) / k,
        so its sum over the group is a difference of harmonic numbers.
        """
        through = (self._total - ties.through + ties.sizes)[::-1]
        risks = ties.summed(self._risks)[::-1]
        summed, means = np.cumsum(risks, axis=0), risks / np.maximum(ties.sizes[::-1], 1)
        harmonic = _steps(self._harmonic[through.astype(np.intp)])
        area = summed[-1] + _sums(summed - through * means, harmonic)
        first = np.take_along_axis(means, (through > 0).argmax(axis=0)[None], axis=0)[0]
        return (area - (first + summed[-1] / self._total) / 2) / self._total


def risk_coverage(scores: np.ndarray, dice: np.ndarray) -> np.ndarray:
    """The mean of 1 - Dice among the k cases that score highest, for k from 1 to all."""
    _, group, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    risks = np.repeat(np.bincount(group, 1 - dice) / sizes, sizes)
    return np.cumsum(risks) / np.arange(1, len(risks) + 1)


def share_in_bottom(values: np.ndarray, share: float) -> np.ndarray:
    """For each case, 1 if it is among the lowest `share`, and a fraction for a tie at the edge."""
    ties = _Ties(values, np.ones((len(values), 1)))
    return ties.share_in_bottom(share)[ties.group, 0]


def summed_over_lowest(
    values: np.ndarray, amounts: np.ndarray, counts: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """[share, resample]: the sum of `amounts` over that share of the cases, lowest value first.

    The case, or the tie, at the edge counts in part.
    """
    ties = _Ties(values, counts)
    sums = ties.summed(counts * amounts[:, None])
    # With the resamples laid end to end, one interpolation serves them all.
    places, running = (np.r_[0, np.cumsum(own.T)] for own in (ties.sizes, sums))
    starts = np.cumsum(ties.total) - ties.total
    reached = np.interp(starts + np.r_[0, shares][:, None] * ties.total, places, running)
    return np.asarray(reached[1:] - reached[0])


def _steps(running: np.ndarray) -> np.ndarray:
    steps = running.copy()
    steps[1:] -= running[:-1]
    return steps


def _sums(*factors: np.ndarray) -> np.ndarray:
    """Of their product, for each resample."""
    return np.einsum(",".join(["ij"] * len(factors)) + "->j", *factors)


def review_gain(
    columns: Mapping[str, np.ndarray],
    lead: str,
    *,
    dice: np.ndarray,
    empty: np.ndarray,
    counts: np.ndarray,
) -> dict[str, Any]:
    """Mean Dice after correcting each of `SHARES` of the cases, in each score's order.

    `columns` holds each score [case], and `lead` names the worklist's. A corrected case gets Dice
    1. Every score's order starts with the `empty` masks.
    """
    total = counts.sum(axis=0)
    start = dice @ counts / total

    def gains(order: np.ndarray) -> np.ndarray:
        return summed_over_lowest(order, 1 - dice, counts, SHARES) / total

    ideal, random = gains(dice), SHARES[:, None] * (1 - start)
    scored = {name: gains(np.where(empty, -np.inf, own)) for name, own in columns.items()}
    possible = ideal[_FIFTH]
    possible = np.where((possible > _NO_GAIN) & (len(dice) >= MIN_CASES), possible, np.nan)

    def share_of_ideal(gained: np.ndarray) -> np.ndarray:
        return np.minimum(gained[_FIFTH] / possible, 1)

    def described(gained: np.ndarray) -> dict[str, Any]:
        return {
            "dice": [estimate(row) for row in np.minimum(start + gained, 1)],
            "dice_20": estimate(np.minimum(start + gained[_FIFTH], 1)),
            "gain_20": estimate(gained[_FIFTH]),
            "share_of_ideal_20": estimate(share_of_ideal(gained)),
        }

    return {
        "shares": SHARES.tolist(),
        "worklist": described(scored[lead]),
        "random": described(random),
        "ideal": described(ideal),
        "scores": {name: described(gained) for name, gained in scored.items()},
        "differences": {
            name: difference(share_of_ideal(scored[lead]), share_of_ideal(gained))
            for name, gained in scored.items()
            if name != lead
        },
    }
