"""What is drawn over the scan: the mask, the members' outlines, and a heatmap."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.case import Heatmap
from holistic_consistency.results.overlays import HeatmapView, Legend, MemberOutline
from holistic_consistency.review.descriptions import filtered_legend, unlimited_legend
from holistic_consistency.review.display import SIDE_TITLES, HeatmapFilter
from holistic_consistency.review.parts.shown_case import ShownCase
from holistic_consistency.review.parts.tracker import Tracker
from holistic_consistency.review.scene import editing, overlays
from holistic_consistency.review.scene.nodes import is_visible
from holistic_consistency.scoring.heatmaps import Side


class Overlays:
    """Each is read from the case's folder when it is first shown. Nothing here edits the mask."""

    def __init__(self, shown: ShownCase, tracker: Tracker) -> None:
        self._shown, self._tracker = shown, tracker

    @property
    def mask_visible(self) -> bool:
        """Of the mask under review: the copy once editing has begun, else the scored mask."""
        return (state := self._shown.state) is not None and is_visible(
            overlays.reviewed_node(state)
        )

    def set_mask_visible(self, visible: bool) -> None:
        """Showing it brings back a mask whose node the user has deleted."""
        with self._shown.changes:
            state = self._shown.require().state
            if visible:
                overlays.scan_of(state)
                editing.recover_copy(state)
            overlays.show_mask(state, visible)

    @property
    def members(self) -> list[MemberOutline]:
        """One for each member, in the result's order, whether on show or not."""
        return overlays.member_outlines(state) if (state := self._shown.state) else []

    def set_member_visible(self, member_id: str, visible: bool) -> None:
        """The other outlines stay as they are."""
        others = {member.id for member in self.members if member.visible} - {member_id}
        self.show_members(others | {member_id} if visible else others)

    def show_members(self, member_ids: Iterable[str]) -> None:
        """Show exactly these: one alone, all or none."""
        with self._shown.changes:
            overlays.show_members(self._shown.require().state, member_ids)

    @property
    def heatmap(self) -> HeatmapView:
        """The user's choices carry over to the next case."""
        state = self._shown.state
        return overlays.heatmap_on_show(state) if state else self._shown.next_heatmap

    def set_heatmap(self, kind: Heatmap | None) -> None:
        """The choices and their titles are `results.overlays.HEATMAP_TITLES`. None hides it."""
        self._change_heatmap(kind=kind)

    def set_heatmap_opacity(self, opacity: float) -> None:
        """From 0 to 1."""
        self._change_heatmap(opacity=opacity)

    def set_heatmap_threshold(self, threshold: float) -> None:
        """From 0 to 1. Lower values are left transparent."""
        self._change_heatmap(threshold=threshold)

    @property
    def heatmap_filter(self) -> HeatmapFilter:
        """It starts afresh with each case, so that it never hides a fault unnoticed."""
        return self._tracker.limits

    def set_heatmap_structure(self, name: str | None) -> None:
        """Limit the heatmap to one structure. None lifts the limit."""
        structures = self._shown.require().state.result.structures
        if name is not None and all(one.name != name for one in structures):
            raise InputError(f"This result has no structure {name!r}. Choose one from its list.")
        self._limit(structure=name)

    def set_heatmap_side(self, side: Side) -> None:
        """The choices and their titles are `review.display.SIDE_TITLES`."""
        if side not in SIDE_TITLES:
            raise InputError(f"The side must be one of {', '.join(SIDE_TITLES)}, not {side!r}.")
        self._limit(side=side)

    @property
    def legend(self) -> Legend | None:
        """Its words cover the filter and edited voxels. None with no heatmap on show."""
        if self._shown.state is None:
            return None
        tracker = self._tracker
        if not tracker.has_loaded and tracker.limits != HeatmapFilter():
            return unlimited_legend(self.heatmap)
        edited = bool(tracker.live and tracker.live.agreement.edited)
        return filtered_legend(self.heatmap, tracker.limits, edited=edited)

    def _change_heatmap(self, **fields: Any) -> None:
        with self._shown.changes:
            view = replace(self.heatmap, **fields)
            if state := self._shown.state:
                overlays.show_heatmap(state, view)
            self._shown.next_heatmap = view

    def _limit(self, **fields: Any) -> None:
        with self._tracker.acting_if_loaded():
            self._tracker.limits = replace(self._tracker.limits, **fields)
