"""Which model wins on one structure, which are not significantly behind, and how stable that is."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.analysis.comparison.statistics import (
    ALPHA,
    holm,
    per_subject,
    wilcoxon_greater,
)

WINNER, LEVEL, BEHIND, UNRANKED = "winner", "not significantly behind", "behind", "unranked"

DRAWS = 1000
_SIZES = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


@dataclass(frozen=True)
class Standing:
    """`mean`, `sd` and `median` are of the model's own cases; `shared_*` of those all have."""

    model: str
    rank: int | None
    standing: str
    cases: int
    mean: float
    sd: float
    median: float
    shared_cases: int
    shared_mean: float | None
    shared_median: float | None


@dataclass(frozen=True)
class PairTest:
    """Is `model` better than `other`, on the cases that both have?"""

    model: str
    other: str
    subjects: int
    mean_difference: float | None
    p: float
    p_holm: float

    @property
    def significant(self) -> bool:
        """After Holm's correction over all ordered pairs."""
        return self.p_holm < ALPHA


@dataclass(frozen=True)
class Ranking:
    """`standings` has the best first."""

    metric: str
    structure: str
    standings: list[Standing]
    pairs: list[PairTest]
    shared_subjects: int

    def models(self, standing: str) -> list[str]:
        """The names of those with this standing, the best first."""
        return [one.model for one in self.standings if one.standing == standing]

    @property
    def uneven(self) -> bool:
        """Some model's mean is of fewer cases than another's."""
        return len({one.cases for one in self.standings}) > 1

    @property
    def too_few_cases(self) -> bool:
        """Not even a model that wins every case could be significant."""
        return bool(self.pairs) and all(
            len(self.pairs) * 0.5**pair.subjects >= ALPHA for pair in self.pairs
        )


def ranks_of(values: np.ndarray) -> np.ndarray:
    """From (models, cases): 1 for the highest median. The mean breaks ties, or they share."""
    median, mean = np.median(values, axis=1).round(12), values.mean(axis=1).round(12)
    ahead = (median > median[:, None]) | ((median == median[:, None]) & (mean > mean[:, None]))
    return 1 + ahead.sum(axis=1)


def rank_models(
    metric: str,
    structure: str,
    models: Sequence[str],
    values: np.ndarray,
    contested: np.ndarray,
    subjects: np.ndarray,
) -> Ranking:
    """`values` describe each model, and `contested` decides between them.

    Both are [model, case], with NaN for a blank. `subjects` numbers each case's subject. A model
    with no value is left out.
    """
    measured = ~np.isnan(values).all(axis=1)
    models = list(itertools.compress(models, measured))
    values, contested = values[measured], contested[measured]
    in_all = ~np.isnan(contested).any(axis=0)
    shared = contested[:, in_all]
    pairs = _pair_tests(models, contested, subjects)
    ranks = dict(zip(models, ranks_of(shared).tolist(), strict=True)) if shared.size else {}

    beats = {(pair.model, pair.other) for pair in pairs if pair.significant}
    beaten = {other for _, other in beats}
    # A median ignores the pairing, so the highest can belong to a model that loses most cases.
    keys = {model: (model in beaten, rank) for model, rank in ranks.items()}
    winners = [model for model in keys if keys[model] == min(keys.values())]

    def standing(model: str) -> str:
        if not ranks or len(models) == 1:
            return UNRANKED
        if model in winners:
            return WINNER
        return BEHIND if any((winner, model) in beats for winner in winners) else LEVEL

    standings = []
    for model, row, common in zip(models, values, shared, strict=True):
        own = row[~np.isnan(row)]
        standings.append(
            Standing(
                model,
                ranks.get(model),
                standing(model),
                cases=len(own),
                mean=float(own.mean()),
                sd=float(own.std()),
                median=float(np.median(own)),
                shared_cases=len(common),
                shared_mean=float(common.mean()) if ranks else None,
                shared_median=float(np.median(common)) if ranks else None,
            )
        )
    standings.sort(key=lambda one: one.rank or 0)
    return Ranking(metric, structure, standings, pairs, len(np.unique(subjects[in_all])))


def _pair_tests(models: Sequence[str], values: np.ndarray, subjects: np.ndarray) -> list[PairTest]:
    ordered = list(itertools.permutations(range(len(models)), 2))
    gaps = [per_subject(values[first] - values[second], subjects) for first, second in ordered]
    p = np.array([wilcoxon_greater(gap) for gap in gaps])
    return [
        PairTest(models[a], models[b], len(gap), float(gap.mean()) if gap.size else None, *both)
        for (a, b), gap, *both in zip(ordered, gaps, p.tolist(), holm(p).tolist(), strict=True)
    ]


@dataclass(frozen=True)
class Stability:
    """Test sets of one size, against the ranking on the whole set.

    `same_first` is the share of them led by the same model, and `same_order` the mean share of
    pairs of models that keep their order. `ranks` holds the middle 95% of each model's ranks.
    """

    metric: str
    subjects: int
    same_first: float
    same_order: float
    ranks: dict[str, tuple[int, int]]


def ranking_stability(
    metric: str, models: Sequence[str], values: np.ndarray, subjects: np.ndarray, seed: int
) -> list[Stability]:
    """Subjects are drawn with replacement, or the largest size would agree by construction."""
    shared = ~np.isnan(values).any(axis=0)
    values, subjects = values[:, shared], subjects[shared]
    _, subjects = np.unique(subjects, return_inverse=True)
    count = int(subjects.max()) + 1
    if len(models) < 2 or count < _SIZES[0]:
        return []
    whole = ranks_of(values)
    first, second = np.triu_indices(len(models), 1)
    random = np.random.default_rng(seed)
    found = []
    for size in [*(size for size in _SIZES if size < 0.75 * count), count]:
        times = (random.multinomial(size, np.full(count, 1 / count)) for _ in range(DRAWS))
        ranks = np.array([ranks_of(values.repeat(drawn[subjects], axis=1)) for drawn in times])
        kept = np.sign(ranks[:, first] - ranks[:, second]) == np.sign(whole[first] - whole[second])
        low, high = np.quantile(ranks, [0.025, 0.975], axis=0, method="nearest").tolist()
        found.append(
            Stability(
                metric,
                size,
                same_first=float(((ranks == 1) == (whole == 1)).all(axis=1).mean()),
                same_order=float(kept.mean()),
                ranks=dict(zip(models, zip(low, high, strict=True), strict=True)),
            )
        )
    return found
