"""The safe threshold, valid however often the sample is enlarged. Pure functions on arrays.

Against the claim that a share p of the cases above a score fail, bet on each such case that fewer
do. At the true share the bet is fair, so the wealth is a martingale, and so is its mean over all
scores from 0 to 1. By Ville's inequality, that *ever* reaches 1 / risk with a chance of `risk`.

Assume that the share of failures does not fall as the threshold is lowered. If a threshold is
unsafe for p, so are all below it, and the bets on those win no more than the fair ones. So a
threshold is safe once the bets up to it have won 1 / risk. This holds at once for every sample
size, threshold and p.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from holistic_consistency.analysis.calibration.fitting import Subjects, checked
from holistic_consistency.core.settings import SafetyTarget
from holistic_consistency.results.estimates.calibration import Guarantee

# Each bet is that the true share is this fraction of p. Small samples can only win on low ones.
_BETS = np.linspace(0, 1, 20, endpoint=False)[:, None] ** 2
# A promise is of use if it allows at most this many percent of failures, and spares this share.
_MAX_PROMISED, _MIN_SPARED = 50, 0.4
# Far more than any bet needs, and short of an overflow.
_MAX_LOG = 600


@dataclass(frozen=True)
class Search:
    """`guarantee` meets the target. Failing that, `promise` is the most that the data support."""

    guarantee: Guarantee | None
    promise: Guarantee | None
    # Subjects that could be tested, and the fewest that the target can take.
    subjects: int
    needed: int


def find_threshold(
    scores: ArrayLike,
    dice: ArrayLike,
    subjects: Subjects,
    target: SafetyTarget,
    *,
    floor: float = 0.0,
) -> Search:
    """The lowest score from which the target is guaranteed, but none below `floor`.

    The test needs independent cases, so only each subject's first counts. Give the cases in an
    order that is blind to their Dice, and that keeps a subject's first when cases are added.

    Give NaN as the score of a case that could never be called likely fine. `floor` may depend on
    the data, since a safe threshold stays safe when it is raised.
    """
    scores, dice, groups = checked(scores, dice, subjects)
    drawn = np.unique(groups, return_index=True)[1]
    drawn = drawn[~np.isnan(scores[drawn])]
    total, needed = len(drawn), subjects_needed(target.max_failures, target.confidence)
    levels, level_of = np.unique(scores[drawn], return_inverse=True)
    # Of the subjects at each level or above it.
    counts, failures = (
        np.bincount(level_of, weights)[::-1].cumsum()[::-1]
        for weights in (None, dice[drawn] < target.min_dice)
    )

    if not total or levels[-1] < floor:
        return Search(None, None, total, needed)
    # All thresholds between a level and the one below let in the same subjects.
    widths = np.diff(levels, prepend=0)

    def lowest_safe(max_failures: float, fewest: float) -> Guarantee | None:
        won = np.cumsum(widths * _wealth(counts, failures, max_failures))
        safe = np.flatnonzero((won >= 1 / (1 - target.confidence)) & (counts >= fewest))
        if not safe.size:
            return None
        at = safe[0]
        threshold = float(max(levels[at], floor))
        return Guarantee(
            threshold, max_failures, target.confidence, int(counts[at]), int(failures[at])
        )

    if met := lowest_safe(target.max_failures, 1):
        return Search(met, None, total, needed)
    # A greater share is never harder to promise.
    shares, fewest = np.arange(1, _MAX_PROMISED + 1) / 100, _MIN_SPARED * total
    best = bisect_left(shares, True, key=lambda share: bool(lowest_safe(share, fewest)))
    promise = lowest_safe(float(shares[best]), fewest) if best < len(shares) else None
    return Search(None, promise, total, needed)


def subjects_needed(max_failures: float, confidence: float) -> int:
    """The fewest that will do: if none fails, and all have a score of 1."""
    goal = 1 / (1 - confidence)
    # By then the boldest bet has won alone.
    enough = math.ceil(math.log(goal * len(_BETS)) / -math.log1p(-max_failures))
    return bisect_left(range(enough), goal, key=lambda count: _wealth(count, 0, max_failures)[0])


def _wealth(counts: ArrayLike, failures: ArrayLike, share: float) -> np.ndarray:
    """The likelihood ratio against `share`, as a mean over the bets. It rises with `share`."""
    per_pass = np.log1p(-_BETS * share) - math.log1p(-share)
    logs = xlogy(failures, _BETS) + np.subtract(counts, failures) * per_pass
    return np.exp(np.minimum(logs, _MAX_LOG)).mean(axis=0)
