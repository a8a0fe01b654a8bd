"""Which voxels of a box belong to a hot spot, and on what grounds."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison, Dispute

# A distance in voxels along each axis.
Reach = tuple[int, ...]
# The mask lacks voxels that members draw, or has voxels that they don't, or they only hesitate.
Kind = Literal["missing", "surplus", "doubt"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# The structure's index is None for doubt about the background.
Topic = tuple[int | None, Kind]
# One model of five, with its sub-models.
_MIN_SHARE = 0.2
_MIN_DOUBT = 0.25
_ROUNDING = 1e-6


class HotVoxels:
    """A voxel is hot if enough members differ or doubt, unless it only lines an agreed boundary."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        evidence = comparison.evidence
        shape = sets.shape_of(evidence.region)
        # No member is held to more detail than the smallest thing that counts as a structure.
        cells = [max(member.cell_voxels, evidence.min_voxels) for member in evidence.members]
        self._reaches = [_reach_of(cell, evidence.spacing, shape) for cell in cells]
        # One member is enough for a structure that was scored although the mask lacks it.
        lacking = comparison.as_scored.scored & (comparison.overlap.mask == 0)
        self._min_share = np.where(lacking, _ROUNDING, _MIN_SHARE - _ROUNDING)
        # How far an edit can change the answer.
        self.margin = tuple(2 * distance for distance in max(self._reaches))

    def within(self, box: Box) -> dict[Topic, np.ndarray]:
        """The box's hot voxels by topic, as ascending flat indices. A set may be empty."""
        shape = self._comparison.shape
        context = sets.grown(box, self.margin, self._comparison.evidence.region)
        contested = np.zeros(sets.shape_of(context), bool)
        starts, stops, disputes = self._comparison.disputes(context)
        corners, lengths = np.stack(sets.places_of(starts, shape)), stops - starts
        found: dict[Topic, np.ndarray] = {}

        def keep(topic: Topic, present: np.ndarray, where: Box) -> None:
            if (part := sets.common(where, box)) and present.any():
                inner = present[sets.relative(part, where)]
                found[topic] = sets.voxels_where(inner, part, shape)

        for dispute in disputes:
            if not (levels := list(self._dissent(dispute))):
                continue
            # The last level holds all the others.
            runs = dispute.columns[levels[-1][0]]
            outer = sets.grown(_box_round(corners[:, runs], lengths[runs]), levels[-1][1], context)
            inside = self._comparison.mask.inside(dispute.structure, outer)
            counted = np.zeros(inside.shape, bool)
            for hot, reach in levels:
                runs = dispute.columns[hot]
                at = corners.take(runs, axis=1), lengths[runs]
                near = sets.grown(_box_round(*at), reach, outer)
                part, disputed = sets.relative(near, outer), _filled(*at, near)
                agreed = inside[part] > disputed
                counted[part] |= _beyond_rim(disputed, agreed, ~(agreed | disputed), reach)
            contested[sets.relative(near, context)] |= disputed
            keep((dispute.structure, "missing"), counted > inside, outer)
            keep((dispute.structure, "surplus"), counted & inside, outer)
        for structure, counted, near in self._doubt(context, contested):
            keep((structure, "doubt"), counted, near)
        return found

    def _dissent(self, dispute: Dispute) -> Iterator[tuple[np.ndarray, Reach]]:
        """For each reach, where enough differ among the members that draw at least so finely."""
        shares = self._comparison.shares[:, dispute.structure]
        against = np.zeros(len(dispute.columns))
        for reach in self._reaches_for(dispute.structure):
            for member, own in enumerate(self._reaches):
                if own == reach:
                    against += shares[member] * dispute.differs[member]
            # Where the mask has a rival structure, the dispute is counted as that one's surplus.
            hot = (against >= self._min_share[dispute.structure]) & ~dispute.taken
            if hot.any():
                yield hot, reach

    def _doubt(
        self, box: Box, contested: np.ndarray
    ) -> Iterator[tuple[int | None, np.ndarray, Box]]:
        """Doubt was stored for the scored label, so it says nothing about an edited voxel."""
        comparison, evidence = self._comparison, self._comparison.evidence
        doubted = (evidence.doubt[box] >= round(255 * _MIN_DOUBT)) & ~contested
        if comparison.edit_count:
            doubted &= comparison.edits[box] == 0
        voxels = sets.voxels_where(doubted, box, comparison.shape)
        holders = comparison.mask.holders(voxels)
        background = np.ones(len(voxels), bool)
        for held in holders.values():
            background &= ~held
        for structure, held in (*holders.items(), (None, background)):
            if not held.any():
                continue
            reach = self._reaches_for(structure)[-1]
            near = sets.grown(sets.box_of(voxels[held], comparison.shape), reach, box)
            part = sets.relative(near, box)
            if structure is None:
                alike = ~evidence.mask.layers[:, *near].any(axis=0) & (comparison.edits[near] == 0)
            else:
                alike = comparison.mask.inside(structure, near)
            # Doubt that only lines a dispute is a rim too.
            alike &= ~contested[part]
            disputed, sure = alike & doubted[part], alike & ~doubted[part]
            inside, outside = (~alike, sure) if structure is None else (sure, ~alike)
            yield structure, _beyond_rim(disputed, inside, outside, reach), near

    def _reaches_for(self, structure: int | None) -> list[Reach]:
        if structure is None:
            return sorted(set(self._reaches))
        voting = np.flatnonzero(self._comparison.shares[:, structure])
        return sorted({self._reaches[member] for member in voting})


def _reach_of(cell_voxels: float, spacing: tuple[float, ...], shape: tuple[int, ...]) -> Reach:
    """Half a cell, in voxels along each axis: how far an outline drawn in such cells can stray.

    The cell is as near a cube in millimetres as voxels allow, as in nnU-Net. So it has no reach
    across slices thicker than itself, nor out of the plane of a 2D image.
    """
    steps = sorted(step for step, size in zip(spacing, shape, strict=True) if size > 1)
    if not steps:
        return (0,) * len(shape)
    edge = min(
        float(max(cell_voxels, 1) * np.prod(steps[:count])) ** (1 / count)
        for count in range(1, len(steps) + 1)
    )
    edge = max(edge, 2 * steps[0])
    pairs = zip(spacing, shape, strict=True)
    return tuple(int(edge / step / 2 + 0.499) if size > 1 else 0 for step, size in pairs)


def _beyond_rim(
    disputed: np.ndarray, inside: np.ndarray, outside: np.ndarray, reach: Reach
) -> np.ndarray:
    """The disputed voxels without those that only line an agreed boundary.

    A rim is within reach of both the agreed inside and the agreed outside. So a hole, an island
    or a whole structure counts however thin it is. What counts keeps the rim beside it.
    """
    core = disputed & ~(dilated(inside, reach) & dilated(outside, reach, border=True))
    return disputed & dilated(core, reach) if core.any() else core


def dilated(present: np.ndarray, reach: Reach, *, border: bool = False) -> np.ndarray:
    """Grown by a box. With `border`, all beyond the array is present too.

    Doubling shifts of the flattened array are many times quicker than scipy's filters.
    """
    sides = list(zip(present.shape, reach, strict=True))
    # The padding keeps a shift from reaching into the next row.
    grown = np.full([size + 2 * distance for size, distance in sides], border)
    grown[tuple(slice(distance, distance + size) for size, distance in sides)] = present
    flat, spare = grown.reshape(-1), np.zeros(grown.size, bool)
    for stride, distance in zip(grown.strides, reach, strict=True):
        covered, width = 1, 2 * distance + 1
        while covered < width:
            step = min(covered, width - covered)
            np.logical_or(flat[: -step * stride], flat[step * stride :], spare[: -step * stride])
            flat, spare, covered = spare, flat, covered + step
    # Each voxel now stands for the box that begins there.
    return flat.reshape(grown.shape)[tuple(map(slice, present.shape))]


def _box_round(corners: np.ndarray, lengths: np.ndarray) -> Box:
    """Of runs along rows, whose first voxels are `corners`, indexed [axis, run]."""
    k, j, i = corners
    return (*sets.box_round((k, j)), slice(int(i.min()), int((i + lengths).max())))


def _filled(corners: np.ndarray, lengths: np.ndarray, box: Box) -> np.ndarray:
    present = np.zeros(sets.shape_of(box), bool)
    k, j, i = (along - part.start for along, part in zip(corners, box, strict=True))
    starts = (k * present.shape[1] + j) * present.shape[2] + i
    present.reshape(-1)[sets.ranges(starts, starts + lengths)] = True
    return present
