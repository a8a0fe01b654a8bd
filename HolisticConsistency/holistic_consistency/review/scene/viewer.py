"""The part of the workbench that looks at a result and changes nothing in it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.case import Heatmap
from holistic_consistency.results.overlays import HeatmapView, Legend, MemberOutline, legend_of
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.scene import editing, overlays
from holistic_consistency.review.scene.changes import Changes
from holistic_consistency.review.scene.nodes import is_visible
from holistic_consistency.review.scene.shown_result import ShownResult
from holistic_consistency.review.scene.state import SCAN, ResultState


class Viewer:
    def __init__(self) -> None:
        self._changes = Changes()
        self.on_change = self._changes.listeners
        self._shown: ShownResult | None = None
        self._preferred_heatmap = HeatmapView()

    @property
    def state(self) -> ResultState | None:
        """For the other facades in this package. Front ends have no use for it."""
        return self._shown.state if self._shown else None

    @property
    def result(self) -> CaseResult | None:
        return self._shown.state.result if self._shown else None

    @property
    def folder(self) -> Path | None:
        """The case's folder."""
        return self._shown.state.folder if self._shown else None

    @property
    def notice(self) -> str | None:
        """What can't be done with the result on show, and why, such as a folder that has gone."""
        return self._shown.notice if self._shown else None

    @property
    def volume_node(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self._shown.state.node(SCAN) if self._shown else None

    @property
    def mask_visible(self) -> bool:
        """Of the mask under review: the copy once editing has begun, else the scored mask."""
        return self._shown is not None and is_visible(overlays.reviewed_node(self._state))

    def set_mask_visible(self, visible: bool) -> None:
        with self._changes:
            if visible:
                overlays.scan_of(self._state)
                editing.recover_copy(self._state)
            overlays.show_mask(self._state, visible)

    @property
    def members(self) -> list[MemberOutline]:
        return overlays.member_outlines(self._state) if self._shown else []

    def set_member_visible(self, member_id: str, visible: bool) -> None:
        others = {member.id for member in self.members if member.visible} - {member_id}
        self.show_members(others | {member_id} if visible else others)

    def show_members(self, member_ids: Iterable[str]) -> None:
        """Show exactly these: one alone, all or none."""
        with self._changes:
            overlays.show_members(self._state, member_ids)

    @property
    def heatmap(self) -> HeatmapView:
        """The user's choices carry over to the next result."""
        return overlays.heatmap_on_show(self._state) if self._shown else self._preferred_heatmap

    def set_heatmap(self, kind: Heatmap | None) -> None:
        """The choices and their titles are `review.overlays.HEATMAP_TITLES`."""
        self._change_heatmap(kind=kind)

    def set_heatmap_opacity(self, opacity: float) -> None:
        self._change_heatmap(opacity=opacity)

    def set_heatmap_threshold(self, threshold: float) -> None:
        self._change_heatmap(threshold=threshold)

    @property
    def legend(self) -> Legend | None:
        return legend_of(self.heatmap) if self._shown else None

    @property
    def structure(self) -> str | None:
        """The name of the one under review: that of the last `jump_to` or hot spot."""
        return self._shown.state.structure if self._shown else None

    def jump_to(self, structure_name: str) -> bool:
        """Move the slice views into a structure. False if there is nothing of it to see."""
        with self._changes:
            return overlays.jump_to(self._state, structure_name)

    @property
    def _state(self) -> ResultState:
        if self._shown is None:
            raise InputError("There is no result yet. Score a scan first.")
        return self._shown.state

    def _change_heatmap(self, **changes: Any) -> None:
        with self._changes:
            view = replace(self.heatmap, **changes)
            if self._shown:
                overlays.show_heatmap(self._state, view)
            self._preferred_heatmap = view
