"""A case's hot spots in the order of visiting, and each member's version of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.overlays import member_color
from holistic_consistency.results.wording import format_size
from holistic_consistency.review.descriptions import describe_changes
from holistic_consistency.review.display import ListedHotSpot, Version
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Versions
from holistic_consistency.scoring.hot_spots import HotSpot
from holistic_consistency.scoring.live_mask import Change

# A whole-body scan can have thousands. The next costliest join the list as these are settled.
MOST_LISTED = 50


@dataclass(eq=False)
class TrackedHotSpot:
    """A hot spot as it was `first` found, and the `pieces` that it has now, costliest first."""

    number: int
    first: HotSpot
    seen: bool
    pieces: list[HotSpot] = field(default_factory=list)
    # Its edited voxels just after a version was adopted, and whether they are still so.
    adopted: bytes | None = None
    as_adopted: bool = False

    @property
    def voxels(self) -> np.ndarray:
        """Those it began with too, so that adopting one version fully replaces another."""
        return sets.merged([self.first.voxels, *(piece.voxels for piece in self.pieces)])

    @property
    def open_pieces(self) -> list[HotSpot]:
        """Where the reviewer drew over a hot spot, members may still differ, but it is decided."""
        if self.as_adopted:
            return []
        own_work = self.first.mostly_edited
        return [piece for piece in self.pieces if own_work or not piece.mostly_edited]


class HotSpotList:
    """Numbered in the order of visiting. Edits never reorder or renumber them."""

    def __init__(self, case: LiveComparison) -> None:
        self.all_tracked: list[TrackedHotSpot] = []
        self.current: TrackedHotSpot | None = None
        self._case = case
        self._place = 0
        self._tracked_of: dict[HotSpot, list[TrackedHotSpot]] = {}
        self._sentences: dict[HotSpot, str] = {}
        self._unlisted = 0
        self.follow()

    def follow(self) -> None:
        """Call it after the case has changed."""
        known, self._tracked_of = self._tracked_of, {}
        earlier = list(self.all_tracked)
        for tracked in earlier:
            tracked.pieces = []
            tracked.as_adopted = tracked.adopted is not None and tracked.adopted == self._edits_in(
                tracked
            )
        self._unlisted, rank = 0, 0
        for spot, _ in self._case.hot_spots.ranked():
            all_tracked = known[spot] if spot in known else _continued(earlier, spot)
            if not all_tracked and (rank < MOST_LISTED or spot.mostly_edited):
                all_tracked = [self._add(spot)]
            self._tracked_of[spot] = all_tracked
            self._unlisted += not all_tracked
            rank += not spot.mostly_edited
            for tracked in all_tracked:
                tracked.pieces.append(spot)
        self._sentences = {}

    def step(self, direction: int) -> TrackedHotSpot | None:
        """The next hot spot that is still open, forwards (1) or backwards (-1), round and round."""
        unsettled = [tracked for tracked in self.all_tracked if tracked.open_pieces][::direction]
        ahead = (tracked for tracked in unsettled if (tracked.number - self._place) * direction > 0)
        return next(ahead, unsettled[0] if unsettled else None)

    def enter(self, tracked: TrackedHotSpot) -> None:
        """Make it the current one, and count it as seen."""
        self.current, self._place, tracked.seen = tracked, tracked.number, True

    def note_adoption(self) -> None:
        """The current hot spot is settled, whoever still differs, until that is undone."""
        if tracked := self.current:
            tracked.adopted, tracked.as_adopted = self._edits_in(tracked), True

    def listed(self, tracked: TrackedHotSpot) -> ListedHotSpot:
        """As it is now: its costliest open piece speaks for it."""
        index = tracked.first.structure
        name = "" if index is None else self._case.comparison.structures[index].name
        spot = next(iter(tracked.open_pieces), None)
        voxels = len((spot or tracked.first).voxels)
        volume = self._case.voxel_ml and voxels * self._case.voxel_ml
        if spot is None:
            sentence = f"Settled: {name or 'background'}, {format_size(voxels, volume)}"
            return ListedHotSpot(tracked.number, name, sentence, volume, "settled")
        if spot not in self._sentences:
            self._sentences[spot] = self._case.sentence(spot)
        sentence = self._sentences[spot]
        return ListedHotSpot(
            tracked.number, name, sentence, volume, "seen" if tracked.seen else "new"
        )

    @property
    def line(self) -> str:
        """One sentence on the current hot spot, or else on them all."""
        if self.current:
            sentence = self.listed(self.current).sentence
            return f"Hot spot {self.current.number} of {len(self.all_tracked)}: {sentence}"
        if count := sum(bool(tracked.open_pieces) for tracked in self.all_tracked):
            if self._unlisted:
                return f"The {count:,} costliest of {count + self._unlisted:,} hot spots."
            return "1 hot spot." if count == 1 else f"{count:,} hot spots, costliest first."
        if self.all_tracked:
            return "All hot spots are settled."
        return "No hot spots. That is no proof of a right mask: the models can be wrong together."

    def _edits_in(self, tracked: TrackedHotSpot) -> bytes:
        return self._case.comparison.edits.reshape(-1)[tracked.first.voxels].tobytes()

    def _add(self, spot: HotSpot) -> TrackedHotSpot:
        self.all_tracked.append(
            TrackedHotSpot(len(self.all_tracked) + 1, spot, seen=spot.mostly_edited)
        )
        return self.all_tracked[-1]


class HotSpotVersions:
    """They hold until the mask changes. A head too coarse for the structure has no version."""

    def __init__(self, case: LiveComparison, tracked: TrackedHotSpot) -> None:
        comparison, members = case.comparison, case.result.members
        self._drawn = Versions(comparison, tracked.voxels)
        structure = tracked.first.structure
        weights = (
            [m.weight for m in members] if structure is None else comparison.shares[:, structure]
        )
        self._rows = {one.id: n for n, one in enumerate(members) if weights[n]}

        def version(key: str, name: str, color: str) -> Version:
            change = describe_changes(self.changes(key), comparison.structures, case.voxel_ml)
            return Version(key, name, color, change)

        self.listed = [
            version(one.id, one.name, member_color(one, members))
            for one in members
            if one.id in self._rows
        ]

    def changes(self, version_id: str) -> list[Change]:
        """What adopting it would do. Raises InputError for an ID that is not `listed`."""
        if version_id not in self._rows:
            raise InputError(
                f"This hot spot has no version {version_id!r}. Choose one from its list."
            )
        return self._drawn.of_member(self._rows[version_id])


def _continued(all_tracked: Sequence[TrackedHotSpot], spot: HotSpot) -> list[TrackedHotSpot]:
    """The tracked hot spots that a new hot spot is the rest of, or the outcome of."""
    return [
        tracked
        for tracked in all_tracked
        if sets.meet(tracked.first.box, spot.box)
        and (spot.mostly_edited or spot.structure == tracked.first.structure)
        and 2 * sets.count_shared(tracked.first.voxels, spot.voxels)
        >= min(len(tracked.first.voxels), len(spot.voxels))
    ]
