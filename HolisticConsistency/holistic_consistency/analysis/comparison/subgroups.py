"""Do the models, and their scores, work as well in every subgroup?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from holistic_consistency.analysis.comparison.alignment import AVERAGE, Measurements
from holistic_consistency.analysis.comparison.folders import ModelResults
from holistic_consistency.analysis.comparison.metadata import Grouping
from holistic_consistency.analysis.comparison.statistics import (
    ALPHA,
    group_tests,
    per_subject,
    spearman,
)

ALL_MODELS = "(mean of the models)"
RANK_ERROR = "_rank_error"


@dataclass(frozen=True)
class Group:
    """A group that is too small is described, but not `tested`.

    For a score, `dice` is the group's mean Dice, and `spearman` the score's correlation with Dice
    in the group, then the 95% interval.
    """

    name: str
    cases: int
    subjects: int
    mean: float
    sd: float
    quartiles: tuple[float, ...]
    tested: bool
    dice: float | None
    spearman: tuple[float, ...] | None


@dataclass(frozen=True)
class SubgroupTest:
    """One measure of one model, across the groups of one column.

    `p` is Kruskal-Wallis's, or None with fewer than two groups to test. `pairs` holds
    Mann-Whitney's, corrected, where `p` is significant. A pair has its lower group first.
    """

    column: str
    model: str
    measure: str
    groups: list[Group]
    p: float | None
    pairs: dict[tuple[str, str], float]

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < ALPHA

    @property
    def differing(self) -> list[tuple[str, str, float]]:
        """The significant pairs, clearest first."""
        found = [(*pair, p) for pair, p in self.pairs.items() if p < ALPHA]
        return sorted(found, key=lambda pair: pair[2])


@dataclass(frozen=True)
class Series:
    """A value for each case. A score comes with the Dice that it should follow."""

    model: str
    measure: str
    values: np.ndarray
    dice: np.ndarray | None = None


def series_of(
    aligned: Sequence[Measurements], models: Sequence[ModelResults], cases: Sequence[str]
) -> Iterator[Series]:
    """All that is tested by subgroup: each model's accuracy, scores and errors of rank."""
    for measured in aligned:
        average = measured.structures[AVERAGE]
        if len(measured.models) > 1:
            yield Series(ALL_MODELS, measured.metric, average.mean(axis=0))
        for name, values in zip(measured.models, average, strict=True):
            yield Series(name, measured.metric, values)
    for model in models:
        dice = np.array([model.dice.get(case, np.nan) for case in cases])
        for score in dict.fromkeys(name for scores in model.scores.values() for name in scores):
            # A case that doesn't list the score was scored without it, and says nothing of it.
            known = ~np.isnan(dice) & [score in model.scores.get(case, ()) for case in cases]
            values = np.array([model.scores.get(case, {}).get(score) for case in cases], float)
            if np.isnan(values[known]).all():
                continue
            # A mask with no score is empty, and as doubtful as any.
            values = np.where(known, np.nan_to_num(values, nan=min(0, np.nanmin(values))), np.nan)
            yield Series(model.name, score, values, dice)
            error = np.full(len(cases), np.nan)
            error[known] = abs(stats.rankdata(values[known]) - stats.rankdata(dice[known]))
            yield Series(model.name, score + RANK_ERROR, error / known.sum())


def compare_groups(
    grouping: Grouping,
    series: Series,
    places: Mapping[str, int],
    subjects: np.ndarray,
    min_group: int,
) -> SubgroupTest:
    """`places` gives each case's index in the series. Groups of `min_group` subjects are tested."""
    groups, samples = [], {}
    for name, cases in grouping.groups.items():
        chosen = np.array([places[case] for case in cases])
        chosen = chosen[~np.isnan(series.values[chosen])]
        if not chosen.size:
            continue
        values = series.values[chosen]
        sample = per_subject(values, subjects[chosen])
        correlation = None
        if tested := len(sample) >= min_group:
            samples[name] = sample
            if series.dice is not None:
                correlation = spearman(values, series.dice[chosen], len(sample))
        quartiles = tuple(np.quantile(values, [0.25, 0.5, 0.75]).tolist())
        mean, sd = float(values.mean()), float(values.std())
        dice = None if series.dice is None else float(series.dice[chosen].mean())
        groups.append(
            Group(name, len(values), len(sample), mean, sd, quartiles, tested, dice, correlation)
        )
    p, pairs = group_tests(samples) if len(samples) > 1 else (None, {})
    return SubgroupTest(grouping.column, series.model, series.measure, groups, p, pairs)
