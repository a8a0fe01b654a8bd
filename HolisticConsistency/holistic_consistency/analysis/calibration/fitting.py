"""Fitting the map from score to Dice, and its jackknife+ interval. Pure functions on arrays."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.estimates.calibration import COVERAGE, Curve
from holistic_consistency.results.wording import counted

MIN_CASES, MIN_SUBJECTS = 30, 10
Subjects = Sequence[Hashable] | np.ndarray | None

# Quantiles of the scores. Most of the fall in Dice lies among the lowest.
_KNOTS = (0, 0.15, 0.5, 1)
_MAX_FOLDS = 50
_STEPS = 30
# The reweighted fit treats smaller errors as squares, which keeps its weights finite.
_SMALL_ERROR = 0.005
# This much of the score itself is mixed in, so that no two scores get the same estimate.
_TILT = 0.005
# Errors are compared as ratios of 1 - Dice, plus this, so that a Dice near 1 is no outlier.
_FLOOR = 0.02
_INTERVAL_ROWS = 11


def fit_curve(scores: ArrayLike, dice: ArrayLike, subjects: Subjects = None) -> Curve:
    """A rising median line through the cases, with an interval for a new subject's case.

    A NaN score stands for an empty mask, and takes no part. A case whose subject is None stands
    alone. Too few cases raise InputError.
    """
    scores, dice, groups = checked(scores, dice, subjects)
    scored = ~np.isnan(scores)
    scores, dice = scores[scored], dice[scored]
    groups = np.unique(groups[scored], return_inverse=True)[1]
    cases, count = len(scores), len(set(groups.tolist()))
    if lack := too_few(cases, count):
        raise InputError(lack)

    folds = groups % _MAX_FOLDS
    # One fit without each fold, and a last one with all.
    used = folds != np.arange(folds.max() + 2)[:, None]
    *others, whole = _median_lines(scores, dice, used)
    unseen = np.empty(cases)
    for fold, line in enumerate(others):
        unseen[folds == fold] = np.interp(scores[folds == fold], *line)

    rows = np.concatenate([whole[0], np.linspace(scores.min(), scores.max(), _INTERVAL_ROWS)])
    rows = np.unique(rows.round(4))
    expected = _shortfall(np.array([np.interp(rows, *line) for line in others]))[folds]
    factors = np.exp(np.abs(np.log(_shortfall(dice) / _shortfall(unseen))))[:, None]
    rank = _conformal_rank(factors[:, 0], groups)
    low = _shortfall(np.sort(expected * factors, axis=0)[rank - 1])
    high = _shortfall(np.sort(expected / factors, axis=0)[cases - rank])
    return Curve(
        cases=cases,
        subjects=count,
        mean_error=round(float(np.abs(unseen - dice).mean()), 4),
        dice=tuple(map(tuple, np.transpose(whole).round(8).tolist())),
        interval=tuple(map(tuple, np.transpose([rows, low, high]).clip(0, 1).round(4).tolist())),
    )


def too_few(cases: int, subjects: int) -> str | None:
    """Why these numbers of labelled, non-empty masks can't be calibrated on, if so."""
    if cases >= MIN_CASES and subjects >= MIN_SUBJECTS:
        return None
    more = [
        counted(lack, f"more {noun}")
        for lack, noun in ((MIN_CASES - cases, "case"), (MIN_SUBJECTS - subjects, "subject"))
        if lack > 0
    ]
    return (
        f"A calibration needs {MIN_CASES} labelled cases with a score, of {MIN_SUBJECTS} subjects "
        f"or more. It has {counted(cases, 'case')} of {counted(subjects, 'subject')}. "
        f"Add {' and '.join(more)}."
    )


def checked(
    scores: ArrayLike, dice: ArrayLike, subjects: Subjects
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As arrays, with the subjects numbered from 0 in their order of appearance."""
    scores, dice = np.asarray(scores, float), np.asarray(dice, float)
    names = [None] * scores.size if subjects is None else list(subjects)
    if not scores.shape == dice.shape == (len(names),):
        raise InputError("Scores, Dice and subjects need one entry for each case.")
    if ((scores < 0) | (scores > 1)).any() or not ((dice >= 0) & (dice <= 1)).all():
        raise InputError("Scores and Dice must lie from 0 to 1.")
    numbers: dict[Hashable, int] = {}
    groups = [numbers.setdefault(object() if n is None else n, len(numbers)) for n in names]
    return scores, dice, np.array(groups, int)


def _conformal_rank(errors: np.ndarray, groups: np.ndarray) -> int:
    """Which of the sorted errors bounds the interval, counted from 1.

    The usual rank leaves room for one new case that is worse than all. Where a subject's cases err
    alike they come several at a time: as many as the design effect of the errors' ranks.
    """
    cases = len(errors)
    ranks = errors.argsort().argsort() - (cases - 1) / 2
    alike = (np.bincount(groups, ranks) ** 2).sum() / (ranks**2).sum()
    usual = math.ceil(COVERAGE * (cases + 1) - 1e-9)
    return min(max(usual, math.floor(COVERAGE * (cases + alike))), cases)


def _shortfall(dice: np.ndarray) -> np.ndarray:
    """It is its own inverse."""
    return 1 + _FLOOR - dice


def _median_lines(
    scores: np.ndarray, dice: np.ndarray, used: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each row of `used`, the knots and values of the rising line of least absolute error."""
    knots = np.array([np.quantile(scores[row], _KNOTS) for row in used]).round(4)
    # The parameters are the first knot's value, and each segment's rise.
    ramps = (scores[:, None] - knots[:, None, :-1]) / np.maximum(np.diff(knots), 1e-4)[:, None]
    design = np.concatenate([np.ones((*used.shape, 1)), ramps.clip(0, 1)], axis=2)
    weights, flat = used.astype(float), np.zeros(knots.shape, bool)
    for step in range(_STEPS):
        weighted = design.transpose(0, 2, 1) * weights[:, None]
        penalty = np.where(flat, 1e12, 1e-6)[:, None] * np.eye(len(_KNOTS))
        fitted = np.linalg.solve(weighted @ design + penalty, weighted @ dice[:, None])
        weights = used / np.maximum(np.abs((design @ fitted)[..., 0] - dice), _SMALL_ERROR)
        if step >= _STEPS // 3:
            flat[:, 1:] |= fitted[:, 1:, 0] < 0
    values = np.maximum.accumulate(fitted[..., 0].cumsum(axis=1).clip(0, 1), axis=1)
    return [_from_0_to_1(*line) for line in zip(knots, values, strict=True)]


def _from_0_to_1(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Below the scores seen the line falls to 0. Above them it claims nothing more."""
    all_knots = np.unique([0, *knots, 1])
    values = np.where(all_knots < knots[0], 0, np.interp(all_knots, knots, values))
    return all_knots, (1 - _TILT) * values + _TILT * all_knots
