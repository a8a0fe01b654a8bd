"""Structures on the wrong side, out of order or out of place.

Each check gives the structures that it finds mislabelled their right names in `known`, or takes
them out of it, so that later checks don't report the same fault again.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.anatomy import Expected, side_in, twin_words, words_of
from holistic_consistency.scoring.findings.body import Body, X
from holistic_consistency.scoring.findings.drawn import Drawn
from holistic_consistency.scoring.findings.finding import Finding, Fix
from holistic_consistency.scoring.findings.survey import FRONT, UP, Survey, distance, ramp

_SIDES_APART_MM = 5
_MOST_OUT_OF_PLACE = 4
# A shorter scan shows only stumps, whose order is too unsure for a fix.
_SURE_ORDER_MM = 40
_MIRRORED = (
    "Left and right are mirrored throughout. Check the orientation in the scan's header, unless "
    "the patient has situs inversus."
)


class Layout:
    """`findings`, and what they leave: `body`, `known`, and the names that they `explain`."""

    def __init__(self, survey: Survey, *, to_scale: bool) -> None:
        self._survey = survey
        self.known = survey.known()
        self.explained: set[str] = set()
        self._mirrored = False
        self._gaps: dict[frozenset[Drawn], float] = {}
        self.findings = [*self._sides(), *self._order()]
        self.body = Body(survey, self.known, mirrored=self._mirrored)
        if to_scale:
            self.findings += self._places()

    def _sides(self) -> Iterator[Finding]:
        survey = self._survey
        by_words = {words_of(_key(one)): one for one in survey.drawn}
        pairs = [
            (one, twin, self._x(one) - self._x(twin))
            for one in by_words.values()
            if _side(one) == "left" and (twin := by_words.get(twin_words(_key(one))))
            if _side(twin) == "right"
        ]
        pairs = [pair for pair in pairs if abs(pair[2]) > _SIDES_APART_MM]
        # In RAS, x grows towards the patient's right.
        swapped = [(left, right) for left, right, apart in pairs if apart > 0]
        if len(swapped) >= 0.8 * len(pairs) and self._others_are_mirrored(2 if pairs else 3):
            self._mirrored = True
            yield Finding(kind="side", structure=None, text=_MIRRORED, severity=0.85)
            return
        for left, right in swapped:
            self._exchange(left, right)
        if len(swapped) > 2:
            left, right = max(swapped, key=lambda pair: pair[0].voxels)
            text = f"swapped with {right.name}, as are {len(swapped) - 1} more pairs."
            yield survey.about(left, "side", text, 0.9)
            return
        for left, right in swapped:
            text = f"lies to the patient's right of {right.name}. They seem swapped."
            yield self._about_pair(left, right, "side", text, 0.9 if left.expected else 0.7)

    def _others_are_mirrored(self, fewest: int) -> bool:
        """By the organs that lie off the midline and have no twin, such as the liver."""
        usual, seen = [], []
        for one in self.known.values():
            if one.expected and one.expected.place and not side_in(one.expected.name):
                usual.append(np.mean(one.expected.place[X]))
                seen.append(self._x(one))
        votes = [
            (usual[a] - usual[b]) * (seen[a] - seen[b]) < 0
            for a, b in itertools.combinations(range(len(usual)), 2)
            if abs(usual[a] - usual[b]) > 60
        ]
        return len(votes) >= fewest - 1 and sum(votes) >= 0.8 * len(votes)

    def _order(self) -> Iterator[Finding]:
        for names in _series(self._survey, self.known):
            drawn = [self.known[name] for name in names]
            above = np.zeros(len(drawn), int)
            for a, b in itertools.combinations(range(len(drawn)), 2):
                above[b if self._is_above(drawn[a], drawn[b]) else a] += 1
            seen = np.argsort(above, kind="stable")
            moved = [drawn[n] for n in np.flatnonzero(seen != np.arange(len(drawn)))]
            if not moved:
                continue
            self.known.update(zip(names, (drawn[n] for n in seen), strict=True))
            self.explained.update(one.name for one in moved)
            # A few voxels at the scan's edge say little about where the rest lies.
            least = min(one.voxels for one in moved) / np.median([one.voxels for one in drawn])
            severity = ramp(least, (0, 0.4), (0.2, 0.85))
            if len(moved) == 2:
                text = f"lies below {moved[1].name}. They seem swapped."
                found = self._about_pair(moved[0], moved[1], "order", text, severity)
                height = self._survey.grid.shape[UP] * self._survey.spacing[UP]
                yield found if height >= _SURE_ORDER_MM else replace(found, fix=None)
            else:
                worst = drawn[int(np.abs(above - np.arange(len(drawn))).argmax())]
                text = f"out of order, among {moved[0].name} to {moved[-1].name}."
                yield self._survey.about(worst, "order", text, severity)

    def _is_above(self, first: Drawn, second: Drawn) -> bool:
        spacing = self._survey.spacing
        if not _side(first) or not _overlap(first.box[UP], second.box[UP]):
            return bool(first.centre[UP] >= second.centre[UP])
        # Ribs slope down to the front, so the centres of what is in view say little. Where two
        # run side by side, the upper one lies above and in front of the other.
        ours, theirs = (one.points[:: 1 + len(one.points) // 120] for one in (first, second))
        apart = (ours[:, None] - theirs) * spacing
        lengths = np.linalg.norm(apart, axis=2)
        mean = apart[lengths <= lengths.min() + 8].mean(axis=0)
        return bool(mean[UP] + 0.5 * mean[FRONT] >= 0)

    def _places(self) -> Iterator[Finding]:
        """The worst one at a time, since it makes its neighbours look far from it."""
        for _ in range(_MOST_OUT_OF_PLACE):
            doubts = {name: self._misplacement(name) for name in self.known}
            doubted = (name for name in doubts if doubts[name][0])
            if (name := max(doubted, key=lambda name: doubts[name][::-1], default=None)) is None:
                return
            one, (severity, text, _) = self.known[name], doubts[name]
            finding = self._relabelled(name, severity) if severity > 0.4 else None
            if not finding:
                del self.known[name]
            self.body = Body(self._survey, self.known, mirrored=self._mirrored)
            yield finding or self._survey.about(one, "place", text, severity)

    def _misplacement(self, name: str) -> tuple[float, str, float]:
        """The severity, 0 for none, the text, and its shift as a multiple of its leeway."""
        one, entry = self.known[name], self._survey.anatomy.structures[name]
        found = [(0.0, "")]
        shift = self.body.shift(one, entry) if len(self.known) > 2 else None
        if (times := (shift or 0) / (_leeway(entry) + 10 * one.partial)) > 1:
            severity = ramp(times, (1, 0.3), (1.5, 0.5), (2.5, 0.85))
            found.append((severity, f"lies about {shift:.0f} mm from its usual place."))
        others = [self.known[other] for other in entry.neighbours if other in self.known]
        if others and not one.partial:
            gaps = [self._gap(one, other) for other in others]
            # The neighbour that it touches may be one that the mask doesn't hold.
            allowed = 25 if len(others) >= max(2, len(entry.neighbours) - 1) else 50
            if (gap := min(gaps)) > allowed:
                nearest = others[gaps.index(gap)].name
                severity = ramp(gap - allowed, (0, 0.3), (20, 0.5), (60, 0.8))
                found.append(
                    (severity, f"lies {gap:.0f} mm from {nearest}, its nearest neighbour.")
                )
        return (*max(found), times)

    def _gap(self, one: Drawn, other: Drawn) -> float:
        if (pair := frozenset((one, other))) not in self._gaps:
            spacing = self._survey.spacing
            self._gaps[pair] = distance(one.points * spacing, other.points * spacing)
        return self._gaps[pair]

    def _relabelled(self, name: str, severity: float) -> Finding | None:
        """If it fits another structure's place and volume, and that is empty or fits its own."""
        survey, one = self._survey, self.known[name]
        entries = survey.anatomy.structures
        listed = {entry.name: n for n in survey.empty if (entry := survey.anatomy.find(n))}
        fits: dict[str, float] = {}
        for key in [*listed, *self.known]:
            other = self.known.get(key)
            moves = [(one, key), (other, name)] if other else [(one, key)]
            is_twin = words_of(key) == twin_words(name)
            if key != name and (
                self._misfit(other, entries[key], (name,)) > 1 if other else is_twin
            ):
                misfit = max(self._misfit(who, entries[to], (name, key)) for who, to in moves)
                fits |= {key: misfit} if misfit < 1 else {}
        if not fits:
            return None
        key = min(fits, key=lambda key: fits[key])
        kind = "side" if {entries[name].side, entries[key].side} == {"left", "right"} else "place"
        severity = max(severity, 0.85)
        if other := self.known.get(key):
            self.known[name], self.known[key] = other, one
            self.explained |= {one.name, other.name}
            text = f"lies where {other.name} belongs, and the reverse. They seem swapped."
            return self._about_pair(one, other, kind, text, severity)
        self.known[key] = self.known.pop(name)
        self.explained |= {one.name, listed[key]}
        text = f"lies where {listed[key]} belongs, which is empty."
        return survey.about(one, kind, text, severity, Fix("swap", listed[key]))

    def _misfit(self, one: Drawn, entry: Expected, without: tuple[str, ...]) -> float:
        """Under 1 if the structure could be `entry`."""
        low, high = entry.volume_ml or (0, np.inf)
        ml = one.voxels * self._survey.grid.voxel_ml
        if ml > high or (ml < low and not one.partial) or not entry.place:
            return np.inf
        shift = self.body.shift(one, entry, without)
        return np.inf if shift is None else shift / _leeway(entry)

    def _exchange(self, first: Drawn, second: Drawn) -> None:
        self.explained |= {first.name, second.name}
        if first.expected and second.expected:
            self.known[first.expected.name], self.known[second.expected.name] = second, first

    def _about_pair(
        self, first: Drawn, second: Drawn, kind: str, text: str, severity: float
    ) -> Finding:
        survey, fix = self._survey, Fix("swap", second.name)
        found = survey.about(first, kind, text, severity, fix)
        box = sets.enclosing([first.box, second.box])
        return replace(found, box=survey.stored(box))

    def _x(self, one: Drawn) -> float:
        return float(self._survey.grid.to_ras(one.centre)[X])


def _key(one: Drawn) -> str:
    return one.expected.name if one.expected else one.name


def _side(one: Drawn) -> str | None:
    """The anatomy's word goes first: the left ventricle need not lie left of the right one."""
    return one.expected.side if one.expected else side_in(one.name)


def _overlap(first: slice, second: slice) -> bool:
    return bool(first.start < second.stop and second.start < first.stop)


def _leeway(entry: Expected) -> float:
    """Millimetres that a structure may lie from its usual place. Large ones vary more."""
    size = float(np.linalg.norm(np.diff(entry.place))) if entry.place else 0
    return 35 + 0.05 * size + 15 * (entry.absent != "rarely" or entry.flat_ends)


def _series(survey: Survey, known: dict[str, Drawn]) -> list[list[str]]:
    """The drawn members of each series that has several, from the top down."""
    entries, series = survey.anatomy.structures, dict[str, list[tuple[int, str]]]()
    for name in known:
        top, rank = name, 0
        while above := entries[top].follows:
            top, rank = above, rank + 1
        series.setdefault(top, []).append((rank, name))
    return [[name for _, name in sorted(found)] for found in series.values() if len(found) > 1]
