"""What a cohort's findings add up to: by structure, by source and by date."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from holistic_consistency.results.peers import Peer
from holistic_consistency.scoring.findings.cohort import Cohort
from holistic_consistency.scoring.findings.finding import KINDS, Finding
from holistic_consistency.scoring.findings.outliers import MIN_PEERS, median

_MOST_PERIODS, _MOST_SOURCES = 36, 50
# The chance that a table marks any group of a cohort that has no drift, for each of its measures.
_FALSE_ALARMS = 0.01
_LEAST_SCORE_SHIFT, _LEAST_VOLUME_SHIFT = 0.02, 0.1
_NOT_STATED = "Not stated"


@dataclass(frozen=True)
class Failing:
    """A structure, or with None the case as a whole. Counts are of cases."""

    name: str | None
    serious: int
    any: int
    # Those that hold it, or have a finding on it.
    cases: int
    # The kinds' titles, commonest first.
    kinds: list[tuple[str, int]]


@dataclass(frozen=True)
class Group:
    """The cases of one source or period."""

    name: str
    cases: int
    serious: int
    # The median combined score.
    score: float | None
    commonest: str
    # How it differs from the other cases by more than chance, a sentence each.
    drift: list[str]


class Trends:
    """`findings` holds each peer's that are not dismissed."""

    def __init__(self, peers: Sequence[Peer], findings: Sequence[Sequence[Finding]]) -> None:
        self._peers, self._findings = peers, findings
        self._cohort = Cohort([peer.profile for peer in peers])
        self._serious = np.array([any(one.is_serious for one in own) for own in findings], bool)
        self._checked = np.array([peer.findings is not None for peer in peers], bool)
        self._scores = np.array([peer.profile.score for peer in peers], float)

    def failing(self) -> list[Failing]:
        """Those with a finding, most serious ones first."""
        cohort = self._cohort
        cases: dict[int | None, dict[int, list[Finding]]] = defaultdict(lambda: defaultdict(list))
        for row, findings in enumerate(self._findings):
            for one in findings:
                cases[cohort.column(row, one.structure)][row].append(one)
        found = []
        for column, by_case in cases.items():
            holding = self._checked if column is None else self._checked & cohort.drawn[:, column]
            kinds = Counter(k for own in by_case.values() for k in dict.fromkeys(map(_kind, own)))
            found.append(
                Failing(
                    None if column is None else cohort.names[column],
                    sum(any(one.is_serious for one in own) for own in by_case.values()),
                    len(by_case),
                    int(holding.sum() + (~holding[list(by_case)]).sum()),
                    kinds.most_common(),
                )
            )
        return sorted(found, key=lambda one: (-one.serious, -one.any, one.name or ""))

    def by_source(self) -> list[Group]:
        """The largest first. Empty unless there are two."""
        sources = [peer.source or _NOT_STATED for peer in self._peers]
        largest = dict(Counter(sources).most_common(_MOST_SOURCES))
        named = [one if one in largest else "All others" for one in sources]
        return self._groups(named, list(dict.fromkeys([*largest, *named])))

    def by_date(self) -> list[Group]:
        """Newest first: months, or quarters or years if too many. Empty unless there are two."""
        months = [re.fullmatch(r"(\d{4})-(\d\d)", peer.month or "") for peer in self._peers]
        for form in ("{0}-{1:02}", "{0} Q{2}", "{0}"):
            periods = [
                form.format(at[1], int(at[2]), (int(at[2]) + 2) // 3) if at else _NOT_STATED
                for at in months
            ]
            if len(set(periods)) <= _MOST_PERIODS:
                break
        return self._groups(periods, sorted(set(periods), reverse=True))

    def _groups(self, of_cases: Sequence[str], names: Sequence[str]) -> list[Group]:
        if len(names) < 2:
            return []
        drift = _Drift(self._cohort, self._scores, _FALSE_ALARMS / len(names))
        groups = []
        for name in names:
            inside = np.array([one == name for one in of_cases])
            kinds = Counter(_kind(own[0]) for own in compress(self._findings, inside) if own)
            score = float(median(self._scores[inside], 0))
            groups.append(
                Group(
                    name,
                    int(inside.sum()),
                    int(self._serious[inside].sum()),
                    None if math.isnan(score) else score,
                    kinds.most_common(1)[0][0] if kinds else "",
                    drift.in_findings(self._serious[self._checked], inside[self._checked])
                    + drift.in_measures(inside),
                )
            )
        return groups


class _Drift:
    """Tests of one group against all other cases, each at the level `chance`."""

    def __init__(self, cohort: Cohort, scores: np.ndarray, chance: float) -> None:
        from scipy import stats

        self._names, self._chance = cohort.names, chance
        # The scores are the last column.
        self._values = np.column_stack([cohort.ml, scores])
        self._ranks = stats.rankdata(self._values, axis=0, nan_policy="omit")
        self._limits = stats.norm.isf(chance / 2 / np.array([max(len(self._names), 1), 1]))

    def in_findings(self, serious: np.ndarray, inside: np.ndarray) -> list[str]:
        """By Fisher's exact test."""
        from scipy import stats

        if inside.all() or not serious[inside].any():
            return []
        more = stats.hypergeom.sf(
            serious[inside].sum() - 1, len(inside), serious.sum(), inside.sum()
        )
        rest = serious[~inside].mean()
        return [f"More serious findings than the rest ({rest:.0%})."] * bool(more < self._chance)

    def in_measures(self, inside: np.ndarray) -> list[str]:
        """By the rank-sum test, of the scores and of the whole structures' volumes."""
        known = np.isfinite(self._values)
        own, rest = known[inside].sum(axis=0), known[~inside].sum(axis=0)
        excess = np.nansum(self._ranks[inside], axis=0) - own * (own + rest + 1) / 2
        errors = np.abs(excess) / np.sqrt(np.maximum(own * rest * (own + rest + 1) / 12, 1))
        errors[np.minimum(own, rest) < MIN_PEERS] = 0
        found = []
        if errors[-1] > self._limits[1]:
            ours, theirs = self._medians(inside, -1)
            # Higher ones only mirror another group's drift.
            if theirs - ours >= _LEAST_SCORE_SHIFT:
                found.append(f"Lower scores than the rest ({theirs:.2f}).")
        shifts: Mapping[str, float] = {
            self._names[column]: np.divide(*self._medians(inside, column)) - 1
            for column in map(int, np.flatnonzero(errors[:-1] > self._limits[0]))
        }
        large = [name for name in shifts if abs(shifts[name]) >= _LEAST_VOLUME_SHIFT]
        large.sort(key=lambda name: -abs(shifts[name]))
        if large:
            listed = ", ".join(f"{name} {shifts[name]:+.0%}" for name in large[:3])
            found.append(f"Volumes: {listed}{f' and {len(large) - 3} more' * (len(large) > 3)}.")
        return found

    def _medians(self, inside: np.ndarray, column: int) -> tuple[float, float]:
        values = self._values[:, column]
        return float(median(values[inside], 0)), float(median(values[~inside], 0))


def _kind(finding: Finding) -> str:
    """A later version may have stored a kind that this one doesn't know."""
    return KINDS.get(finding.kind, finding.kind)
