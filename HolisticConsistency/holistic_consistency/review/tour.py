"""The order in which a reviewer visits hot spots. Edits never reorder or renumber it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from holistic_consistency.results.wording import format_size
from holistic_consistency.review.guidance import ListedHotSpot
from holistic_consistency.review.live_case import LiveCase
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.hot_spots import HotSpot

# A whole-body scan can have thousands. The next costliest join the list as these are settled.
MOST_LISTED = 50


@dataclass(eq=False)
class Stop:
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


class Tour:
    def __init__(self, case: LiveCase) -> None:
        self.stops: list[Stop] = []
        self.current: Stop | None = None
        self._case = case
        self._place = 0
        self._stops_of: dict[HotSpot, list[Stop]] = {}
        self._sentences: dict[HotSpot, str] = {}
        self._unlisted = 0
        self.follow()

    def follow(self) -> None:
        """Call it after the case has changed."""
        known, self._stops_of = self._stops_of, {}
        earlier = list(self.stops)
        for stop in earlier:
            stop.pieces = []
            stop.as_adopted = stop.adopted is not None and stop.adopted == self._edits_in(stop)
        self._unlisted, rank = 0, 0
        for spot, _ in self._case.hot_spots.ranked():
            stops = known[spot] if spot in known else _continued(earlier, spot)
            if not stops and (rank < MOST_LISTED or spot.mostly_edited):
                stops = [self._add(spot)]
            self._stops_of[spot] = stops
            self._unlisted += not stops
            rank += not spot.mostly_edited
            for stop in stops:
                stop.pieces.append(spot)
        self._sentences = {}

    def step(self, direction: int) -> Stop | None:
        """The next stop that is still open, forwards (1) or backwards (-1), round and round."""
        unsettled = [stop for stop in self.stops if stop.open_pieces][::direction]
        ahead = (stop for stop in unsettled if (stop.number - self._place) * direction > 0)
        return next(ahead, unsettled[0] if unsettled else None)

    def enter(self, stop: Stop) -> None:
        self.current, self._place, stop.seen = stop, stop.number, True

    def note_adoption(self) -> None:
        """The current stop is settled, whoever still differs, until that is undone."""
        if stop := self.current:
            stop.adopted, stop.as_adopted = self._edits_in(stop), True

    def listed(self, stop: Stop) -> ListedHotSpot:
        index = stop.first.structure
        name = "" if index is None else self._case.comparison.structures[index].name
        spot = next(iter(stop.open_pieces), None)
        voxels = len((spot or stop.first).voxels)
        volume = self._case.voxel_ml and voxels * self._case.voxel_ml
        if spot is None:
            sentence = f"Settled: {name or 'background'}, {format_size(voxels, volume)}"
            return ListedHotSpot(stop.number, name, sentence, volume, "settled")
        if spot not in self._sentences:
            self._sentences[spot] = self._case.sentence(spot)
        sentence = self._sentences[spot]
        return ListedHotSpot(stop.number, name, sentence, volume, "seen" if stop.seen else "new")

    @property
    def line(self) -> str:
        if self.current:
            sentence = self.listed(self.current).sentence
            return f"Hot spot {self.current.number} of {len(self.stops)}: {sentence}"
        if count := sum(bool(stop.open_pieces) for stop in self.stops):
            if self._unlisted:
                return f"The {count:,} costliest of {count + self._unlisted:,} hot spots."
            return "1 hot spot." if count == 1 else f"{count:,} hot spots, costliest first."
        if self.stops:
            return "All hot spots are settled."
        return "No hot spots. That is no proof of a right mask: the models can be wrong together."

    def _edits_in(self, stop: Stop) -> bytes:
        return self._case.comparison.edits.reshape(-1)[stop.first.voxels].tobytes()

    def _add(self, spot: HotSpot) -> Stop:
        self.stops.append(Stop(len(self.stops) + 1, spot, seen=spot.mostly_edited))
        return self.stops[-1]


def _continued(stops: Sequence[Stop], spot: HotSpot) -> list[Stop]:
    """The stops that a new hot spot is the rest of, or the outcome of."""
    return [
        stop
        for stop in stops
        if sets.meet(stop.first.box, spot.box)
        and (spot.mostly_edited or spot.structure == stop.first.structure)
        and 2 * sets.count_shared(stop.first.voxels, spot.voxels)
        >= min(len(stop.first.voxels), len(spot.voxels))
    ]
