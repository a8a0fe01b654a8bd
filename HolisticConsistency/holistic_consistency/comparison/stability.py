"""How the ranking holds up in other test sets, small and large, drawn from this one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.comparison.ranking import ranks_of

DRAWS = 1000
_SIZES = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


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
