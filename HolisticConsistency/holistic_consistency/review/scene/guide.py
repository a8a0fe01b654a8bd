"""Where to look in the result on show, and how to fix it."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.estimates.text import Agreement
from holistic_consistency.results.overlays import Legend
from holistic_consistency.review.guidance import (
    SIDE_TITLES,
    HeatmapFilter,
    ListedHotSpot,
    Side,
    Version,
)
from holistic_consistency.review.guide_words import filtered_legend, unlimited_legend
from holistic_consistency.review.scene import live_segments, overlays
from holistic_consistency.review.scene.follower import Follower
from holistic_consistency.review.scene.workbench import Workbench

Undoable = Callable[[], contextlib.AbstractContextManager[object]]


class Guide(Follower):
    """It follows the workbench's result by itself. Call `tick` on a timer, about every 50 ms.

    An action that can't be done raises a HolisticConsistencyError, to be shown as it is. Every
    function in `on_change` is called, with no arguments, after any change of state, which
    includes the workbench's overlays being hidden or brought back. All properties are cheap,
    and are empty or None with no result.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, workbench: Workbench) -> None:
        super().__init__(scene, workbench)
        # Entered round each change that `adopt` makes, once `workbench.edit_node` exists. A front
        # end hands that node to its editor if it has not yet, and records one step of undo:
        # `saveStateForUndo()` before yielding, or `SegmentationLabelMapUndoCommand
        # .push_state_change(segmentation)`.
        self.undoable: Undoable = contextlib.nullcontext

    @property
    def hot_spots(self) -> list[ListedHotSpot]:
        """The costliest, in order. Edits never reorder them: newcomers go to the end."""
        return [live.tour.listed(stop) for stop in live.tour.stops] if (live := self._live) else []

    @property
    def hot_spot(self) -> ListedHotSpot | None:
        """The one that the reviewer is in."""
        live = self._live
        return live.tour.listed(live.tour.current) if live and live.tour.current else None

    @property
    def hot_spot_line(self) -> str:
        """One line for any state: "Hot spot 2 of 5: 4 of 6 sub-models see more liver here, ..."."""
        if self.loading:
            then = " The views will jump when they are found." if self._awaited_step else ""
            return f"Looking for hot spots\N{HORIZONTAL ELLIPSIS}{then}"
        return self._live.tour.line if self._live else ""

    def next_hot_spot(self) -> bool:
        """Jump all views to the next that is not settled, round and round. False if none is.

        While loading it returns False, and a later `tick` jumps, unless the mask is edited first.
        """
        return self._step_hot_spot(1)

    def previous_hot_spot(self) -> bool:
        return self._step_hot_spot(-1)

    def go_to_hot_spot(self, number: int) -> None:
        with self._acting() as live:
            if not 1 <= number <= len(live.tour.stops):
                raise InputError(f"There is no hot spot {number}. Choose one from the list.")
            live.enter(live.tour.stops[number - 1])

    @property
    def versions(self) -> list[Version]:
        """Of the current hot spot: each member's."""
        return live.choices.versions if (live := self._live) and live.tour.current else []

    @property
    def version(self) -> Version | None:
        """The one that is previewed as an outline, until the next edit or jump."""
        return self._live.version if self._live else None

    def preview(self, version_id: str | None) -> None:
        """None ends the preview."""
        with self._acting() as live:
            live.preview(version_id)

    def next_version(self) -> None:
        self._step_version(1)

    def previous_version(self) -> None:
        self._step_version(-1)

    def adopt(self, version_id: str | None = None) -> bool:
        """Draw a version into the editing copy, within the hot spot. False if nothing changed.

        By default it is the previewed version.
        """
        version_id = version_id or (self._live.version_id if self._live else None)
        with self._acting() as live:
            if version_id is None:
                raise InputError("No version is on show. Step to one with the arrows first.")
            changes = live.choices.changes(version_id)
            if not changes:
                return False
            node = self._workbench.begin_editing()
            parent = overlays.scan_of(live.state).GetParentTransformNode()
            live_segments.check_drawable(node, parent)
            with self.undoable():
                live_segments.draw(node, live.case.comparison.structures, live.state.grid, changes)
            live.follow(self._limits)
            live.tour.note_adoption()
            return True

    @property
    def agreement(self) -> Agreement | None:
        """With each structure's volume. None while loading."""
        return self._live.agreement if self._live else None

    @property
    def heatmap_filter(self) -> HeatmapFilter:
        """It starts afresh with each result, so that it never hides a fault unnoticed."""
        return self._limits

    def set_heatmap_structure(self, name: str | None) -> None:
        """Limit the workbench's heatmap to one structure. None lifts the limit."""
        if name is not None and all(one.name != name for one in self._state.result.structures):
            raise InputError(f"This result has no structure {name!r}. Choose one from its list.")
        with self._acting_if_loaded():
            self._limits = replace(self._limits, structure=name)

    def set_heatmap_side(self, side: Side) -> None:
        """The choices and their titles are `review.guidance.SIDE_TITLES`."""
        if side not in SIDE_TITLES:
            raise InputError(f"The side must be one of {', '.join(SIDE_TITLES)}, not {side!r}.")
        with self._acting_if_loaded():
            self._limits = replace(self._limits, side=side)

    @property
    def legend(self) -> Legend | None:
        """Use it in place of the workbench's: its words cover the filter and edited voxels."""
        if self._workbench.state is None:
            return None
        edited = bool(self.agreement and self.agreement.edited)
        view = self._workbench.heatmap
        if self._loader and not self._loader.result and self._limits != HeatmapFilter():
            return unlimited_legend(view)
        return filtered_legend(view, self._limits, edited=edited)

    def _step_hot_spot(self, direction: int) -> bool:
        with self._acting_if_loaded() as live:
            self._awaited_step = None if live else (direction, self._edit_count)
            return live is not None and live.step(direction)

    def _step_version(self, direction: int) -> None:
        with self._acting() as live:
            ids = [version.id for version in live.choices.versions][::direction]
            place = ids.index(live.version_id) + 1 if live.version_id else 0
            live.preview(ids[place % len(ids)])
