"""Where to look in the result on show, and how to fix it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import slicer

from holistic_consistency.errors import HolisticConsistencyError, InputError
from holistic_consistency.review.guidance import (
    MAJORITY,
    SIDE_TITLES,
    Agreement,
    HeatmapFilter,
    ListedHotSpot,
    Side,
    SideBySide,
    Version,
)
from holistic_consistency.review.guide_words import filtered_legend
from holistic_consistency.review.overlays import Legend
from holistic_consistency.scene import live_segments, overlays
from holistic_consistency.scene.live_result import LiveResult, Loader
from holistic_consistency.scene.side_by_side import ModelViews, layout_for
from holistic_consistency.scene.state import ResultState
from holistic_consistency.scene.view_guard import ViewGuard
from holistic_consistency.scene.windows import apply_window, window_of
from holistic_consistency.scene.workbench import Workbench

Undoable = Callable[[], contextlib.AbstractContextManager[object]]

_LOADING_SECONDS_A_TICK = 0.08


class Guide:
    """It follows the workbench's result by itself. Call `tick` on a timer, about every 50 ms.

    An action that can't be done raises a HolisticConsistencyError, to be shown as it is. Every
    function in `on_change` is called, with no arguments, after any change of state, which
    includes the workbench's overlays being hidden or brought back. All properties are cheap,
    and are empty or None with no result.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, workbench: Workbench) -> None:
        self.on_change: list[Callable[[], None]] = []
        # Entered round each change that `adopt` makes, once `workbench.edit_node` exists. A front
        # end hands that node to its editor if it has not yet, and records one step of undo:
        # `saveStateForUndo()` before yielding, or `SegmentationLabelMapUndoCommand
        # .push_state_change(segmentation)`.
        self.undoable: Undoable = contextlib.nullcontext
        self._scene = scene
        self._workbench = workbench
        self._loader: Loader | None = None
        self._limits = HeatmapFilter()
        self._window: str | None = None
        self._wants_side_by_side = False
        self._model_views = ModelViews(scene)
        self._guard = ViewGuard(scene, self._on_layers_changed)
        # Why the mask can't be read just now.
        self._error: str | None = None
        self._busy = False
        self._last_told: object = None
        # First, so that no other listener sees the last result's hot spots beside the new one.
        workbench.on_change.insert(0, self._on_workbench_changed)
        self._on_workbench_changed()

    def tick(self) -> None:
        """Load a little more of a new case, or catch up with edits. It raises nothing."""
        if self._busy or self._scene.IsBatchProcessing():
            return
        with self._changing():
            if self._loader:
                self._loader.work(_LOADING_SECONDS_A_TICK)
            self._follow_edits()

    @property
    def loading(self) -> bool:
        """Whether hot spots and agreement are yet to come. An action waits for them itself."""
        return self._loader is not None and self._loader.loading

    @property
    def notice(self) -> str | None:
        """Why the overlays are hidden, or why there are no hot spots."""
        if self.out_of_view:
            return "The views no longer show the scored scan, so its mask and heatmap are hidden."
        return self._error or (self._loader.error if self._loader else None)

    @property
    def out_of_view(self) -> bool:
        """Whether no view shows the scored scan. Offer `show_again` then."""
        state = self._workbench.state
        return bool(state and self._workbench.volume_node and overlays.is_put_away(state))

    def show_again(self) -> None:
        """Put the scored scan, its heatmap and its overlays back in the views."""
        with self._changing():
            overlays.bring_back(self._state)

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
            return "Looking for hot spots\N{HORIZONTAL ELLIPSIS}"
        return self._live.tour.line if self._live else ""

    def next_hot_spot(self) -> bool:
        """Jump all views to the next that is not settled, round and round. False if none is."""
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
        """Of the current hot spot: the majority's, then each member's."""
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

        By default it is the previewed version, or else `review.guidance.MAJORITY`.
        """
        previewed = self._live.version_id if self._live else None
        with self._acting() as live:
            changes = live.choices.changes(version_id or previewed or MAJORITY)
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
        with self._acting():
            self._limits = replace(self._limits, structure=name)

    def set_heatmap_side(self, side: Side) -> None:
        """The choices and their titles are `review.guidance.SIDE_TITLES`."""
        if side not in SIDE_TITLES:
            raise InputError(f"The side must be one of {', '.join(SIDE_TITLES)}, not {side!r}.")
        with self._acting():
            self._limits = replace(self._limits, side=side)

    @property
    def legend(self) -> Legend | None:
        """Use it in place of the workbench's: its words cover the filter and edited voxels."""
        if self._workbench.state is None:
            return None
        edited = bool(self.agreement and self.agreement.edited)
        return filtered_legend(self._workbench.heatmap, self._limits, edited=edited)

    @property
    def side_by_side(self) -> SideBySide | None:
        """The layout to place, or None for the usual one. It can change with the result."""
        return self._model_views.layout

    def set_side_by_side(self, shown: bool) -> None:
        """Make one linked view for each model, with the mask and that model's outline.

        In desktop Slicer this also switches the scene's layout node, there and back.
        """
        with self._acting() if shown else self._changing():
            self._wants_side_by_side = shown
        # A listener may just have placed the views.
        self.tick()

    @property
    def window(self) -> str | None:
        """The name of the preset in force, or None if the user set another window."""
        return window_of(self._workbench.volume_node)

    def set_window(self, name: str) -> None:
        """One of `review.guidance.WINDOW_PRESETS`. It carries over to the next result."""
        with self._changing():
            apply_window(overlays.scan_of(self._state), name)
            self._window = name

    def close(self) -> None:
        """Stop following the workbench and the scene."""
        self.on_change.clear()
        self._busy = True
        with contextlib.suppress(ValueError):
            self._workbench.on_change.remove(self._on_workbench_changed)
        self._guard.close()
        self._model_views.show(None)
        self._take(None)

    @property
    def _state(self) -> ResultState:
        if (state := self._workbench.state) is None:
            raise InputError("There is no result yet. Score a scan first.")
        return state

    @property
    def _live(self) -> LiveResult | None:
        return self._loader.result if self._loader and not self._error else None

    def _step_hot_spot(self, direction: int) -> bool:
        with self._acting() as live:
            if stop := live.tour.step(direction):
                live.enter(stop)
            return stop is not None

    def _step_version(self, direction: int) -> None:
        with self._acting() as live:
            ids = [version.id for version in live.choices.versions][::direction]
            place = ids.index(live.version_id) + 1 if live.version_id else 0
            live.preview(ids[place % len(ids)])

    @contextlib.contextmanager
    def _acting(self) -> Iterator[LiveResult]:
        """An action starts from the mask as it is now, over its own scan."""
        with self._changing():
            overlays.bring_back(self._state)
            assert self._loader is not None
            live = self._loader.finish()
            live.follow(self._limits)
            yield live
            self._follow_edits()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Our own changes come back as events, which are ignored. Listeners hear of them once."""
        was_busy, self._busy = self._busy, True
        try:
            self._take(self._workbench.state)
            yield
        finally:
            try:
                self._arrange_views()
            finally:
                self._busy = was_busy
            self._notify()

    def _take(self, state: ResultState | None) -> None:
        if state is (self._loader.state if self._loader else None):
            return
        old, self._loader = self._loader, Loader(state) if state else None
        self._limits, self._error = HeatmapFilter(), None
        if old and old.result:
            old.result.outlines.clear()
        if self._window and (scan := self._workbench.volume_node) and state:
            apply_window(scan, self._window)

    def _follow_edits(self) -> None:
        if self._loader and (live := self._loader.result):
            try:
                # Painting can go on in an editor that was left open over another scan.
                if live.follow(self._limits) and self.out_of_view:
                    overlays.bring_back(live.state)
                self._error = None
            except HolisticConsistencyError as error:
                self._error = str(error)

    def _arrange_views(self) -> None:
        state, live = self._workbench.state, self._live
        if self._scene.IsBatchProcessing():
            return
        if state and self._guard.is_wanted_back(state):
            overlays.bring_back(state)
        self._wants_side_by_side &= not self._model_views.was_left
        layout = layout_for(state.result.members) if state and self._wants_side_by_side else None
        self._model_views.show(layout)
        self._guard.watch(state)
        self._model_views.link()
        if self._workbench.volume_node and self.window != self._window:
            self._window = None
        if live and not self._workbench.volume_node:
            live.outlines.clear()
        elif live:
            live.outline_models(layout)
        if state:
            self._guard.confine(state, live.outlines.nodes if live else {})

    def _on_workbench_changed(self) -> None:
        if not self._busy:
            with self._changing():
                # A heatmap that has just come from the folder must not show stale or unlimited.
                if not self._scene.IsBatchProcessing() and self._live:
                    self._live.follow_heatmap(self._limits)

    def _on_layers_changed(self) -> None:
        """Only hiding can't wait for a tick: Slicer may be midway through setting the views."""
        state, live = self._workbench.state, self._live
        if self._busy or state is None or self._scene.IsBatchProcessing():
            return
        self._busy = True
        try:
            self._guard.confine(state, live.outlines.nodes if live else {})
        finally:
            self._busy = False

    def _notify(self) -> None:
        if self._busy:
            return
        live = self._live
        tour = live and (live.case.comparison.revision, live.tour.current, live.version_id)
        views = self.side_by_side, self.window, self._workbench.heatmap, self._limits
        told = self._loader, self.loading, self.notice, tour, views
        if told != self._last_told:
            self._last_told = told
            for listener in list(self.on_change):
                listener()
