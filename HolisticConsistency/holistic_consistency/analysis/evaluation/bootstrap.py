"""Intervals and paired tests, by resampling whole subjects."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

RESAMPLES = 2000
SEED = 0
MIN_SUBJECTS = 5
# An interval from the few resamples that happen to define a figure would be too narrow.
_MIN_DEFINED_SHARE = 0.9


class Estimate(TypedDict):
    """With its 95% percentile interval. Whatever is not defined is None."""

    value: float | None
    low: float | None
    high: float | None


class Difference(Estimate):
    """`p` is two-sided, and None where the interval is."""

    p: float | None


def resampled_counts(subjects: Sequence[str], resamples: int = RESAMPLES) -> np.ndarray:
    """How often each case is drawn, as [case, resample]. Column 0 is the sample itself.

    With too few subjects for an interval, it is the only column.
    """
    names, subject_of = np.unique(subjects, return_inverse=True)
    size = len(names)
    if size < MIN_SUBJECTS:
        return np.ones((len(subjects), 1))
    drawn = np.random.default_rng(SEED).integers(size, size=(resamples, size))
    places = drawn * resamples + np.arange(resamples)[:, None]
    counts = np.bincount(places.ravel(), minlength=size * resamples).reshape(size, resamples)
    return np.column_stack([np.ones(size), counts])[subject_of]


def estimate(figures: np.ndarray) -> Estimate:
    """From a figure's value in each column of `resampled_counts`."""
    if not np.isfinite(figures[0]):
        return Estimate(value=None, low=None, high=None)
    low, high = None, None
    if len(defined := _defined(figures)):
        # As np.percentile, which is ten times slower on so few numbers.
        last = len(defined) - 1
        ends = np.interp([0.025 * last, 0.975 * last], np.arange(last + 1), np.sort(defined))
        low, high = ends.tolist()
    return Estimate(value=float(figures[0]), low=low, high=high)


def difference(first: np.ndarray, second: np.ndarray) -> Difference:
    """First minus second, on the same resamples. The two-sided p is from their centred gaps."""
    gaps = first - second
    p = None
    if np.isfinite(gaps[0]) and len(defined := _defined(gaps)):
        as_far = np.count_nonzero(np.abs(defined - gaps[0]) >= abs(gaps[0]) - 1e-12)
        p = (int(as_far) + 1) / (len(defined) + 1)
    return Difference(**estimate(gaps), p=p)


def estimated_mean(values: Sequence[float | None] | np.ndarray, counts: np.ndarray) -> Estimate:
    """Over the cases that have a value."""
    return estimate(resampled_means(np.array(values, float), counts))


def estimated_share(flags: np.ndarray, subjects: Sequence[str], counts: np.ndarray) -> Estimate:
    """If all flags are alike, so is every resample. Then the interval is the exact binomial one."""
    if flags.any() and not flags.all():
        return estimated_mean(flags, counts)
    sure = 0.025 ** (1 / len(set(subjects)))
    if flags.all():
        return Estimate(value=1.0, low=sure, high=1.0)
    return Estimate(value=0.0, low=0.0, high=1 - sure)


def resampled_means(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each resample, over the cases that aren't NaN."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(values) @ counts / (~np.isnan(values) @ counts))


def _defined(figures: np.ndarray) -> np.ndarray:
    defined = figures[1:][np.isfinite(figures[1:])]
    return defined if len(defined) >= _MIN_DEFINED_SHARE * (len(figures) - 1) else defined[:0]
