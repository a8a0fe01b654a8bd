"""Where to look in the case on show, and how the members would draw it there."""

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.estimates.text import Agreement
from holistic_consistency.review.display import ListedHotSpot, Version
from holistic_consistency.review.parts.edits import MaskEdits
from holistic_consistency.review.parts.tracker import Tracker
from holistic_consistency.review.scene import live_segments, overlays


class HotSpotReview:
    """All of it follows the edits, and is empty or None while `loading`."""

    def __init__(self, tracker: Tracker, edits: MaskEdits) -> None:
        self._tracker, self._edits = tracker, edits

    @property
    def loading(self) -> bool:
        """Whether hot spots and agreement are yet to come. No action waits long for them."""
        return self._tracker.loading

    @property
    def listed(self) -> list[ListedHotSpot]:
        """The costliest, in order. Edits never reorder them: newcomers go to the end."""
        if (live := self._tracker.live) is None:
            return []
        return [live.hot_spots.listed(tracked) for tracked in live.hot_spots.all_tracked]

    @property
    def current(self) -> ListedHotSpot | None:
        """The one that the reviewer is in."""
        live = self._tracker.live
        tracked = live.hot_spots.current if live else None
        return live.hot_spots.listed(tracked) if live and tracked else None

    @property
    def line(self) -> str:
        """One line for any state: "Hot spot 2 of 5: 4 of 6 sub-models see more liver here, ..."."""
        if self.loading:
            then = " The views will jump when they are found." * self._tracker.has_awaited_step
            return f"Looking for hot spots\N{HORIZONTAL ELLIPSIS}{then}"
        return live.hot_spots.line if (live := self._tracker.live) else ""

    def next(self) -> bool:
        """Jump all views to the next that is not settled, round and round. False if none is.

        While loading it returns False, and a later poll jumps, unless the mask is edited first.
        """
        return self._tracker.step(1)

    def previous(self) -> bool:
        """As `next`, backwards."""
        return self._tracker.step(-1)

    def go_to(self, number: int) -> None:
        """By `ListedHotSpot.number`, settled or not."""
        with self._tracker.acting() as live:
            if not 1 <= number <= len(live.hot_spots.all_tracked):
                raise InputError(f"There is no hot spot {number}. Choose one from the list.")
            live.enter(live.hot_spots.all_tracked[number - 1])

    @property
    def versions(self) -> list[Version]:
        """Of the current hot spot: each member's."""
        live = self._tracker.live
        return live.versions.listed if live and live.hot_spots.current else []

    @property
    def version(self) -> Version | None:
        """The one that is previewed as an outline, until the next edit or jump."""
        return live.version if (live := self._tracker.live) else None

    def preview(self, version_id: str | None) -> None:
        """None ends the preview."""
        with self._tracker.acting() as live:
            live.preview(version_id)

    def next_version(self) -> None:
        """Preview the next of `versions`, round and round. With no preview it is the first."""
        self._step_version(1)

    def previous_version(self) -> None:
        """As `next_version`, backwards."""
        self._step_version(-1)

    def adopt(self, version_id: str | None = None) -> bool:
        """Draw a version into the editing copy, within the hot spot. False if nothing changed.

        By default it is the previewed version.
        """
        tracker = self._tracker
        version_id = version_id or (tracker.live.version_id if tracker.live else None)
        with tracker.acting() as live:
            if version_id is None:
                raise InputError("No version is on show. Step to one with the arrows first.")
            changes = live.versions.changes(version_id)
            if not changes:
                return False
            node = self._edits.begin()
            parent = overlays.scan_of(live.state).GetParentTransformNode()
            live_segments.check_drawable(node, parent)
            with self._edits.undoable():
                live_segments.draw(node, live.case.comparison.structures, live.state.grid, changes)
            live.follow(tracker.limits)
            live.hot_spots.note_adoption()
            return True

    @property
    def agreement(self) -> Agreement | None:
        """Of the members with the mask as it is now, with each structure's volume."""
        return live.agreement if (live := self._tracker.live) else None

    @property
    def agreement_after_edits(self) -> Agreement | None:
        """`agreement`, but None while it only repeats the stored HC."""
        return agreement if (agreement := self.agreement) and agreement.edited else None

    def _step_version(self, direction: int) -> None:
        with self._tracker.acting() as live:
            ids = [version.id for version in live.versions.listed][::direction]
            place = ids.index(live.version_id) + 1 if live.version_id else 0
            live.preview(ids[place % len(ids)])
