"""Hot spots: connected regions of disagreement or doubt, ranked by the Dice they may cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.hot_voxels import HotVoxels, Kind, Topic
from holistic_consistency.scoring.votes import draws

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


@dataclass(eq=False)
class _Region:
    voxels: np.ndarray
    box: Box
    # Most regions are specks, which are never examined.
    spot: HotSpot | None = None


class HotSpots:
    """A hot spot stays the same object until an edit comes near it."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._hot = HotVoxels(comparison)
        self._regions: dict[Topic, list[_Region]] = {}

    def search(self) -> Iterator[None]:
        """Look everywhere. It yields between steps."""
        self._regions = {}
        yield from self._replace(sets.tiles(self._comparison.evidence.region))
        for _ in self._costs():
            yield

    def update(self, changed: Sequence[Box]) -> None:
        region = self._comparison.evidence.region
        for _ in self._replace([sets.grown(box, self._hot.margin, region) for box in changed]):
            pass

    def ranked(self) -> list[tuple[HotSpot, float]]:
        """Each with the Dice that it is likely to cost, costliest first."""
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

    def _replace(self, boxes: Sequence[Box]) -> Iterator[None]:
        if not boxes:
            return
        shape = self._comparison.shape
        parts: dict[Topic, list[np.ndarray]] = {}
        for box in boxes:
            for topic, voxels in self._hot.within(box).items():
                parts.setdefault(topic, []).append(voxels)
            yield
        touched = sets.grown(sets.enclosing(boxes), (1, 1, 1), sets.whole(shape))
        for topic, regions in self._regions.items():
            near = [region for region in regions if sets.meet(region.box, touched)]
            self._regions[topic] = [one for one in regions if not sets.meet(one.box, touched)]
            for region in near:
                rest = region.voxels
                for box in boxes:
                    if shared := sets.common(box, region.box):
                        rest = np.delete(rest, sets.positions_within(rest, shared, shape))
                parts.setdefault(topic, []).append(rest)
        for topic, pieces in parts.items():
            self._regions.setdefault(topic, []).extend(
                _Region(voxels, sets.box_of(voxels, shape))
                for voxels in sets.components(sets.merged(pieces), shape)
            )
            yield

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

        for (structure, kind), regions in self._regions.items():
            present = structure is not None and scored[structure]
            for region in regions:
                count = len(region.voxels)
                lost = loss(structure, kind, count)
                if count > comparison.evidence.min_voxels or (present and lost >= _TELLING_LOSS):
                    spot = region.spot = region.spot or self._examine(structure, kind, region)
                    if spot.instead is not None:
                        lost += loss(spot.instead, "missing", count)
                    yield spot, spot.risk * lost

    def _examine(self, structure: int | None, kind: Kind, region: _Region) -> HotSpot:
        comparison, voxels = self._comparison, region.voxels
        unedited = comparison.edits.reshape(-1)[voxels] == 0
        risk = comparison.evidence.doubt.reshape(-1)[voxels] * unedited / np.float32(255)
        dissent, instead = np.zeros(len(comparison.shares)), None
        if structure is not None and kind != "doubt":
            shares = comparison.shares[:, structure].astype(np.float32)
            labels = comparison.evidence.votes.at(voxels)
            differs = draws(labels, comparison.structures[structure]) != (kind == "surplus")
            differs &= shares[:, None] > 0
            risk = np.maximum(risk, np.einsum("m,mn->n", shares, differs))
            if (
                kind == "surplus"
                and (instead := self._rival(structure, labels[differs])) is not None
            ):
                differs &= draws(labels, comparison.structures[instead])
            dissent = np.array([np.count_nonzero(row) for row in differs]) / len(voxels)
        edited = bool(unedited.mean() < 0.5)
        mean_risk = float(risk.mean())
        return HotSpot(structure, kind, voxels, region.box, mean_risk, dissent, instead, edited)

    def _rival(self, structure: int, labels: np.ndarray) -> int | None:
        """The structure that holds most of these labels, if it excludes the given one."""
        structures = self._comparison.structures
        counts = np.bincount(labels[labels > 0])
        for index, other in enumerate(structures):
            count = sum(counts[label] for label in other.labels if label < len(counts))
            if 2 * count > len(labels) and set(other.labels).isdisjoint(
                structures[structure].labels
            ):
                return index
        return None
