"""Which cases each member learns from."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from holistic_consistency.errors import InputError


def held_out_cases(subjects: Mapping[str, str], folds: int, seed: int) -> list[frozenset[str]]:
    """Deal the cases into folds of nearly equal size. `subjects` gives each case's subject."""
    groups = defaultdict(list)
    for case, subject in sorted(subjects.items()):
        groups[subject].append(case)
    if len(groups) < folds:
        raise InputError(
            f"{folds} folds need as many subjects, but the training set has {len(groups)}. "
            "Use fewer --members, or --ensemble seeds."
        )
    listed = list(groups.values())
    shuffled = [listed[n] for n in np.random.default_rng(seed).permutation(len(listed))]
    parts: list[list[str]] = [[] for _ in range(folds)]
    for cases in sorted(shuffled, key=len, reverse=True):
        min(parts, key=len).extend(cases)
    return [frozenset(part) for part in parts]
