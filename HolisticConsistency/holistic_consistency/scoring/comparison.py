"""A mask against the members' votes, kept up to date while the mask is edited."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.consistency import Consistency, Member, hc_core
from holistic_consistency.scoring.live_mask import Change, EditedMask, balance
from holistic_consistency.scoring.votes import Votes, draws


@dataclass(frozen=True, eq=False)
class ScoredVotes:
    """What scoring left behind. Only `region`, the region of interest, is predicted and counted.

    `doubt` has the mask's shape and runs from 0 to 255. `spacing` is in millimetres along (k, j,
    i).
    """

    mask: Mask
    votes: Votes
    doubt: np.ndarray
    members: Sequence[Member]
    spacing: tuple[float, ...]
    region: Box
    min_voxels: float


@dataclass(frozen=True, eq=False)
class Dispute:
    """Where members differ from the mask about one structure.

    `columns` picks these runs among those examined, and `differs` is indexed [member, run].
    `inside` is where the mask has the structure, and `taken` where it has a rival instead.
    """

    structure: int
    columns: np.ndarray
    differs: np.ndarray
    inside: np.ndarray
    taken: np.ndarray


class Comparison(EditedMask):
    """A mask that is being edited, against the members' votes.

    `overlap` starts as the scored mask's counts. `update` changes it by the edited voxels alone,
    and only those in the scored region count.
    """

    def __init__(self, evidence: ScoredVotes) -> None:
        super().__init__(evidence.mask)
        self.evidence = evidence
        self.overlap = evidence.votes.overlap(evidence.region)
        self.as_scored = self.consistency
        # Each member's share of the vote, [member, structure]. Edits don't change it.
        self.shares = self.as_scored.weights / self.as_scored.largest_sums

    @property
    def consistency(self) -> Consistency:
        """Of the mask as it is now."""
        return hc_core(self.overlap, self.evidence.members, min_voxels=self.evidence.min_voxels)

    def version(self, member: int, box: Box, structure: int | None) -> list[Change]:
        """The changes that make the mask agree with a member about a structure, within a box.

        None is every structure. Where that one changes the others follow the member too, so that
        nested ones stay nested and rivals stay apart. Empty if it agrees already.
        """
        if (within := sets.common(box, self.evidence.region)) is None:
            return []
        starts, stops, found = self.disputes(within, structure)
        runs = np.zeros(len(starts), bool)
        for dispute in found:
            runs[dispute.columns[dispute.differs[member]]] = True
        if not runs.any():
            return []
        voxels, votes = sets.ranges(starts[runs], stops[runs]), self.evidence.votes
        labels, held = votes.labels[member].take(votes.runs_at(voxels)), self.mask.holders(voxels)
        changes = []
        for index in sorted(self.structures_among(labels) | set(held)):
            drawn = draws(labels, self.structures[index])
            if (differs := drawn != held.get(index, False)).any():
                changes.append(Change(index, voxels[differs], drawn[differs]))
        return changes

    def disputes(
        self, box: Box, only: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, list[Dispute]]:
        """The starts and stops of the box's runs that were examined, and the disputes in them."""
        layer_of = self.evidence.mask.layer_of
        runs, voxels, stops = self._open_runs(box)
        labels = self.evidence.votes.labels.take(runs, axis=1)
        holders = self.mask.holders(voxels)
        occupied = np.zeros((max(layer_of) + 1, len(voxels)), bool)
        for index, inside in holders.items():
            occupied[layer_of[index]] |= inside
        wanted = self.structures_among(labels) | set(holders) if only is None else {only}
        found = []
        for index in sorted(wanted):
            inside = holders.get(index, np.zeros(len(voxels), bool))
            differs = draws(labels, self.structures[index]) != inside
            if len(at := np.flatnonzero(differs.any(axis=0))):
                taken = occupied[layer_of[index], at] & ~inside[at]
                found.append(Dispute(index, at, differs.take(at, axis=1), inside[at], taken))
        return voxels, stops, found

    def extent(self, structure: int) -> Box | None:
        """A box round the structure as anyone draws it: the mask, now or as scored, or a member."""
        votes, one = self.evidence.votes, self.structures[structure]
        drawn = votes.scored.binary(structure)
        for labels in votes.labels:
            drawn |= draws(labels, one)
        ends = np.concatenate([votes.bounds[:-1][drawn], votes.bounds[1:][drawn] - 1])
        boxes = [self.mask.box_of(structure), sets.box_of(ends, self.shape) if len(ends) else None]
        return sets.enclosing(filter(None, boxes)) or None

    def structures_among(self, labels: np.ndarray) -> set[int]:
        """The structures that any of the members' labels, [member, voxel], belongs to."""
        values = sets.values_in(labels.ravel())
        return {n for n, one in enumerate(self.structures) if not values.isdisjoint(one.labels)}

    def _open_runs(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Votes.runs_in`, where members or edits differ from the scored mask."""
        runs, starts, stops = self.evidence.votes.runs_in(box)
        if not (self.edit_count and self.edits[box].any()):
            kept = np.flatnonzero(self.evidence.votes.disputed[runs])
            return runs[kept], starts[kept], stops[kept]
        # Each edited voxel becomes a run of its own.
        edited = sets.voxels_where(self.edits[box] > 0, box, self.shape)
        cuts = sets.merged([starts, edited, edited + 1])
        within = np.searchsorted(starts, cuts, side="right") - 1
        runs, stops = runs[within], stops[within]
        np.minimum(stops[:-1], cuts[1:], out=stops[:-1])
        is_edited = self.edits.reshape(-1).take(cuts, mode="clip") > 0
        kept = np.flatnonzero((cuts < stops) & (self.evidence.votes.disputed[runs] | is_edited))
        return runs[kept], cuts[kept], stops[kept]

    def _count(self, change: Change) -> np.ndarray:
        """Returns the voxels that lie in the scored region."""
        index = change.structure
        counted = sets.positions_within(super()._count(change), self.evidence.region, self.shape)
        voxels, added = change.voxels[counted], change.added[counted]
        drawn = draws(self.evidence.votes.at(voxels), self.structures[index])
        self.overlap.mask[index] += balance(added)
        self.overlap.shared[:, index] += [balance(added[row]) for row in drawn]
        return voxels
