"""Hot spots: connected places of disagreement or doubt, ranked by the Dice they may cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.hot_voxels import KINDS, HotVoxels, Kind, Topic
from holistic_consistency.scoring.votes import draws

# Raise it with any change to which voxels are hot, or stored hot spots would differ from live ones.
METHOD = 1
# A speck still counts if it could cost its structure this much Dice.
_TELLING_LOSS = 0.1
# A hot spot that lies this much within a costlier one repeats it.
_REPEATED = 0.8


@dataclass(frozen=True, eq=False)
class HotSpot:
    """`voxels` are ascending flat indices. `structure` is an index, or None on background.

    `dissent` is the share of the voxels in which each member differs from the mask, and `risk` the
    mean chance, by votes or doubt, that a voxel is wrong. `instead` is the structure that the
    dissenters mostly draw in place of a surplus, and `dissent` then counts only that.
    """

    structure: int | None
    kind: Kind
    voxels: np.ndarray
    box: Box
    risk: float
    dissent: np.ndarray
    instead: int | None
    mostly_edited: bool

    def inner_point(self, shape: tuple[int, ...]) -> np.ndarray:
        """The index [k, j, i] of a voxel well inside it, on a grid of that shape."""
        return sets.inner_point(sets.filled(self.voxels, self.box, shape), self.box)


@dataclass(frozen=True, eq=False)
class Components:
    """All that a search finds, specks too, as flat arrays.

    Component n is about `structures[n]`, or -1 for the background, and of kind `KINDS[kinds[n]]`.
    It has the next `counts[n]` of the runs of voxels from `starts` to `stops`.
    """

    structures: np.ndarray
    kinds: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@dataclass(eq=False)
class _Component:
    voxels: np.ndarray
    box: Box
    # Most components are specks, which are never examined.
    spot: HotSpot | None = None


class HotSpots:
    """The hot spots of a comparison. It has none until `search` or `restore`.

    A hot spot stays the same object until an edit comes near it.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._hot = HotVoxels(comparison)
        self._components: dict[Topic, list[_Component]] = {}
        self._ranked: list[tuple[HotSpot, float]] | None = None

    def search(self) -> None:
        """Look everywhere."""
        self._components, self._ranked = {}, None
        self._replace(sets.tiles(self._comparison.evidence.region))

    def regions(self) -> Components:
        """All that was found, in the form that is stored and that `restore` takes."""
        rows, starts, stops = [], [np.zeros(0, int)], [np.zeros(0, int)]
        for (structure, kind), components in self._components.items():
            if not components:
                continue
            # Two components of one topic never touch, so no run joins them.
            voxels = np.concatenate([component.voxels for component in components])
            first, stop = sets.runs_of(voxels, self._comparison.shape)
            sizes = np.cumsum([0, *(len(component.voxels) for component in components)])
            counts = np.diff(np.searchsorted(np.cumsum(stop - first), sizes, side="right"))
            topic = -1 if structure is None else structure, KINDS.index(kind)
            rows += [(*topic, count) for count in counts.tolist()]
            starts.append(first)
            stops.append(stop)
        structures, kinds, counts = np.array(rows, int).reshape(-1, 3).T
        return Components(structures, kinds, counts, np.concatenate(starts), np.concatenate(stops))

    def restore(self, found: Components) -> None:
        """In place of `search`, from an earlier one on the same mask."""
        self._components, self._ranked = {}, None
        parts = sets.sets_of_runs(found.starts, found.stops, found.counts, self._comparison.shape)
        topics = zip(found.structures.tolist(), found.kinds.tolist(), strict=True)
        for (structure, kind), part in zip(topics, parts, strict=True):
            topic = None if structure < 0 else structure, KINDS[kind]
            self._components.setdefault(topic, []).append(_Component(*part))

    def update(self, changed: Sequence[Box]) -> None:
        """Search again round the boxes that `Comparison.update` gave."""
        limits = self._comparison.evidence.region
        self._replace([sets.grown(box, self._hot.margin, limits) for box in changed])

    def ranked(self) -> list[tuple[HotSpot, float]]:
        """Each with the Dice that it is likely to cost, costliest first."""
        if self._ranked is None:
            self._ranked = self._rank()
        return self._ranked

    def _rank(self) -> list[tuple[HotSpot, float]]:
        ranked = sorted(self._costs(), key=lambda pair: (-pair[1], int(pair[0].voxels[0])))
        if len(self._comparison.evidence.mask.layers) == 1:
            return ranked
        # Nested structures would send the reviewer to one place several times.
        kept: list[tuple[HotSpot, float]] = []
        bounds = np.zeros((len(ranked), 3, 2), int)
        for spot, cost in ranked:
            own, others = np.array([(p.start, p.stop) for p in spot.box]), bounds[: len(kept)]
            meets = (others[..., 0] < own[:, 1]) & (own[:, 0] < others[..., 1])
            near = np.flatnonzero(meets.all(axis=1))
            shared = (sets.count_shared(spot.voxels, kept[n][0].voxels) for n in near)
            if all(count < _REPEATED * len(spot.voxels) for count in shared):
                bounds[len(kept)] = own
                kept.append((spot, cost))
        return kept

    def _replace(self, boxes: Sequence[Box]) -> None:
        if not boxes:
            return
        self._ranked, shape = None, self._comparison.shape
        parts: dict[Topic, list[np.ndarray]] = {}
        for box in boxes:
            for topic, voxels in self._hot.within(box).items():
                parts.setdefault(topic, []).append(voxels)
        touched = sets.grown(sets.enclosing(boxes), (1, 1, 1), sets.whole(shape))
        for topic, components in self._components.items():
            near = [component for component in components if sets.meet(component.box, touched)]
            self._components[topic] = [one for one in components if not sets.meet(one.box, touched)]
            for component in near:
                rest = component.voxels
                for box in boxes:
                    if shared := sets.common(box, component.box):
                        rest = np.delete(rest, sets.positions_within(rest, shared, shape))
                parts.setdefault(topic, []).append(rest)
        for topic, pieces in parts.items():
            joined = sets.components(sets.merged(pieces), shape)
            self._components.setdefault(topic, []).extend(_Component(*part) for part in joined)

    def _costs(self) -> Iterator[tuple[HotSpot, float]]:
        comparison = self._comparison
        scored = comparison.consistency.scored.tolist()
        sizes, largest = comparison.overlap.mask.tolist(), comparison.overlap.members.max(axis=0)
        unseen = (largest - sizes).tolist()
        usual_size = sum(sizes) / max(int(np.count_nonzero(sizes)), 1)

        def loss(structure: int | None, kind: Kind, count: int) -> float:
            """One minus the structure's Dice, were the mask wrong in these voxels alone."""
            if structure is None:
                return count / (2 * usual_size + count)
            if kind != "missing":
                return count / (2 * sizes[structure] - count)
            # Pieces of a structure that the mask lacks share its loss between them.
            return count / max(2 * sizes[structure] + count, unseen[structure])

        for (structure, kind), components in self._components.items():
            present = structure is not None and scored[structure]
            losses = (
                (component, loss(structure, kind, len(component.voxels)))
                for component in components
            )
            telling = [
                (component, lost)
                for component, lost in losses
                if len(component.voxels) > comparison.evidence.min_voxels
                or (present and lost >= _TELLING_LOSS)
            ]
            if new := [component for component, _ in telling if component.spot is None]:
                self._examine(structure, kind, new)
            for component, lost in telling:
                assert component.spot is not None
                if component.spot.instead is not None:
                    lost += loss(component.spot.instead, "missing", len(component.voxels))
                yield component.spot, component.spot.risk * lost

    def _examine(self, structure: int | None, kind: Kind, components: Sequence[_Component]) -> None:
        """Give each component its spot. Thousands are small, so they are counted together."""
        comparison = self._comparison
        sizes = np.array([len(component.voxels) for component in components])
        voxels, firsts = (
            np.concatenate([one.voxels for one in components]),
            np.cumsum(sizes) - sizes,
        )
        risk = comparison.evidence.doubt.reshape(-1)[voxels] / np.float32(255)
        edited = np.zeros(len(components), bool)
        if comparison.edit_count:
            unedited = comparison.edits.reshape(-1)[voxels] == 0
            risk *= unedited
            edited = 2 * np.add.reduceat(unedited, firsts, dtype=int) < sizes
        dissent = np.zeros((len(components), len(comparison.shares)))
        rivals = np.full(len(components), -1)
        if structure is not None and kind != "doubt":
            # Members are counted once for each run of their votes.
            runs = comparison.evidence.votes.runs_at(voxels)
            begins = np.r_[True, runs[1:] != runs[:-1]]
            begins[firsts] = True
            at = np.flatnonzero(begins)
            lengths, first_runs = np.diff(at, append=len(voxels)), np.searchsorted(at, firsts)
            labels = comparison.evidence.votes.labels.take(runs[at], axis=1)
            shares = comparison.shares[:, structure, None].astype(np.float32)
            differs = draws(labels, comparison.structures[structure]) != (kind == "surplus")
            differs &= shares > 0
            risk = np.maximum(risk, np.repeat(sum(shares * differs), lengths))
            counts = np.add.reduceat(differs * lengths, first_runs, axis=1)
            everyone = counts.sum(axis=0)
            for index in self._rivals(structure, labels * differs) if kind == "surplus" else ():
                drawn = differs & draws(labels, comparison.structures[index])
                theirs = np.add.reduceat(drawn * lengths, first_runs, axis=1)
                wins = (rivals < 0) & (2 * theirs.sum(axis=0) > everyone)
                rivals[wins], counts[:, wins] = index, theirs[:, wins]
            dissent = (counts / sizes).T
        risks = np.add.reduceat(risk, firsts, dtype=float) / sizes
        found = zip(
            components, risks.tolist(), dissent, rivals.tolist(), edited.tolist(), strict=True
        )
        for one, mean_risk, members, rival, mostly_edited in found:
            instead = None if rival < 0 else rival
            one.spot = HotSpot(
                structure, kind, one.voxels, one.box, mean_risk, members, instead, mostly_edited
            )

    def _rivals(self, structure: int, labels: np.ndarray) -> list[int]:
        """The structures among these labels that exclude the given one."""
        structures = self._comparison.structures
        own = set(structures[structure].labels)
        among = self._comparison.structures_among(labels)
        return sorted(index for index in among if own.isdisjoint(structures[index].labels))
