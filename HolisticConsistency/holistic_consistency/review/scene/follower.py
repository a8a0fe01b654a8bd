"""Keeping up with the result on show: loading it, following edits, and arranging its views."""

import contextlib
from collections.abc import Callable, Iterator

import slicer

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.review import background
from holistic_consistency.review.guidance import HeatmapFilter, SideBySide
from holistic_consistency.review.scene import overlays, slice_views
from holistic_consistency.review.scene.channels import channels_of
from holistic_consistency.review.scene.live_result import LiveResult, Loader
from holistic_consistency.review.scene.live_segments import has_strangers
from holistic_consistency.review.scene.side_by_side import ModelViews, layout_for
from holistic_consistency.review.scene.state import ResultState
from holistic_consistency.review.scene.surface import Surface
from holistic_consistency.review.scene.view_guard import ViewGuard
from holistic_consistency.review.scene.windows import apply_window, window_of
from holistic_consistency.review.scene.workbench import Workbench

_READING_SECONDS_A_TICK = 0.04
# An action waits this long for a case to load, which is enough for most.
_PATIENCE_SECONDS = 2.0


class Follower:
    """The part of the `Guide` that works without being asked."""

    def __init__(self, scene: slicer.vtkMRMLScene, workbench: Workbench) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._scene = scene
        self._workbench = workbench
        self._loader: Loader | None = None
        self._limits = HeatmapFilter()
        self._window: str | None = None
        self._channel = 0
        self._wants_side_by_side = False
        # Called when Slicer has made the models' views, before they are put in place.
        self.on_views_made: Callable[[SideBySide], None] = lambda layout: None
        self._model_views = ModelViews(scene, lambda layout: self.on_views_made(layout))
        self._surface = Surface(scene)
        self._guard = ViewGuard(scene, self._on_layers_changed)
        # Why the mask can't be read just now.
        self._error: str | None = None
        # A step that was asked for while loading: its direction, and the edits by then.
        self._awaited_step: tuple[int, int] | None = None
        self._busy = False
        self._last_told: object = None
        # First, so that no other listener sees the last result's hot spots beside the new one.
        workbench.on_change.insert(0, self._on_workbench_changed)
        self._on_workbench_changed()

    def tick(self) -> None:
        """Let cases be read a little further, or catch up with edits. It raises nothing."""
        if self._busy or self._scene.IsBatchProcessing():
            return
        background.let_run(_READING_SECONDS_A_TICK)
        with self._changing():
            if self._loader:
                self._loader.collect()
            self._follow_edits()
            self._take_awaited_step()
            background.rest()

    @property
    def loading(self) -> bool:
        """Whether hot spots and agreement are yet to come. No action waits long for them."""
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
            state, live = self._state, self._live
            overlays.bring_back(state)
            # They were fitted to the other scan, which can lie anywhere.
            self._workbench.fit_views()
            if live and live.tour.current:
                live.enter(live.tour.current)
            elif state.structure:
                overlays.jump_to(state, state.structure, centred=False)

    @property
    def side_by_side(self) -> SideBySide | None:
        """The layout to place, or None for the usual one. It can change with the result."""
        return self._model_views.layout

    def set_side_by_side(self, shown: bool) -> None:
        """Make one linked view for each model, with the mask and that model's outline.

        In desktop Slicer this also switches the scene's layout node, there and back.
        """
        with self._acting_if_loaded() if shown else self._changing():
            self._wants_side_by_side = shown
        # A listener may just have placed the views.
        self.tick()

    @property
    def channels(self) -> list[str]:
        """The names of the channels to choose from. None are listed for a scan in one volume."""
        count, result = len(channels_of(self._workbench.volume_node)), self._workbench.result
        return list(result.scan.channels[:count]) if result and count > 1 else []

    @property
    def channel(self) -> int:
        """The place in `channels` of the one on show."""
        volume = self.shown_volume
        return channels_of(self._workbench.volume_node).index(volume) if volume else 0

    @property
    def shown_volume(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        scan = self._workbench.volume_node
        return slice_views.channel_on_show(scan) if scan else None

    def set_channel(self, index: int) -> None:
        """Show another channel under the overlays. It carries over to the next result."""
        if index not in range(len(self.channels)):
            raise InputError("This scan has no such channel. Choose one from the list.")
        with self._changing():
            self._channel = index
            self._show_channel()

    @property
    def window(self) -> str | None:
        """The name of the preset in force, or None if the user set another window."""
        return window_of(self.shown_volume)

    def set_window(self, name: str) -> None:
        """One of `review.guidance.WINDOW_PRESETS`. It carries over to the next result."""
        with self._changing():
            apply_window(slice_views.channel_on_show(overlays.scan_of(self._state)), name)
            self._window = name

    def close(self) -> None:
        """Stop following the workbench and the scene."""
        self.on_change.clear()
        self._busy = True
        with contextlib.suppress(ValueError):
            self._workbench.on_change.remove(self._on_workbench_changed)
        self._guard.close()
        self._model_views.show(None)
        self._surface.remove()
        self._take(None)

    @property
    def _state(self) -> ResultState:
        if (state := self._workbench.state) is None:
            raise InputError("There is no result yet. Score a scan first.")
        return state

    @property
    def _live(self) -> LiveResult | None:
        return self._loader.result if self._loader and not self._error else None

    def _take_awaited_step(self) -> None:
        if self._awaited_step is None:
            return
        direction, edit_count = self._awaited_step
        # The views must not move under a brush, nor be taken from another scan.
        is_unwanted = edit_count != self._edit_count or self.out_of_view
        if is_unwanted or not self.loading:
            self._awaited_step = None
        if not is_unwanted and (live := self._live):
            live.step(direction)

    @property
    def _edit_count(self) -> int:
        return activity.edit_count if (activity := self._workbench.activity) else 0

    @contextlib.contextmanager
    def _acting(self) -> Iterator[LiveResult]:
        with self._acting_if_loaded() as live:
            if live is None:
                raise InputError("The hot spots are still being found. Try again in a moment.")
            yield live

    @contextlib.contextmanager
    def _acting_if_loaded(self) -> Iterator[LiveResult | None]:
        """An action starts from the mask as it is now, over its own scan."""
        with self._changing():
            overlays.bring_back(self._state)
            assert self._loader is not None
            if live := self._loader.wait_for_user(_PATIENCE_SECONDS):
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
                # The result can leave while an action waits for files.
                self._take(self._workbench.state)
                self._arrange_views()
            finally:
                self._busy = was_busy
            self._notify()

    def _take(self, state: ResultState | None) -> None:
        if state is (self._loader.state if self._loader else None):
            return
        old = self._loader
        self._loader = Loader(state, self._workbench.opened) if state else None
        self._limits, self._error, self._awaited_step = HeatmapFilter(), None, None
        if old and old.result:
            old.result.outlines.clear()
        if state and 0 < self._channel < len(self.channels):
            self._show_channel()
        if self._window and (volume := self.shown_volume) and state:
            apply_window(volume, self._window)

    def _show_channel(self) -> None:
        volume = channels_of(self._workbench.volume_node)[self._channel]
        slice_views.show_background(self._scene, volume)

    def _follow_edits(self) -> None:
        if self._loader and (live := self._loader.result):
            try:
                # Painting can go on in an editor that was left open over another scan.
                if live.follow(self._limits) and self.out_of_view:
                    overlays.bring_back(live.state)
                self._error = None
                self._note_if_undone(live)
            except HolisticConsistencyError as error:
                self._error = str(error)

    def _note_if_undone(self, live: LiveResult) -> None:
        activity, node = self._workbench.activity, overlays.reviewed_node(live.state)
        if not (activity and node and activity.edit_count) or activity.is_undone:
            return
        # The agreement knows nothing of a segment that the reviewer added or renamed.
        if not (live.agreement.edited or has_strangers(node, live.state.result.structures)):
            activity.note_undone(node)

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
            live.outline_new_run()
        if state:
            self._guard.confine(state, live.outlines if live else None)
        last_edit = activity.last_edit if (activity := self._workbench.activity) else 0.0
        self._surface.follow(state, live.case.comparison if live else None, last_edit)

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
            self._guard.confine(state, live.outlines if live else None)
        finally:
            self._busy = False

    def _notify(self) -> None:
        if self._busy:
            return
        live = self._live
        tour = live and (live.case.comparison.revision, live.tour.current, live.version_id)
        views = self.side_by_side, self.channel, self.window, self._workbench.heatmap, self._limits
        told = self._loader, self.loading, self._awaited_step, self.notice, tour, views
        if told != self._last_told:
            self._last_told = told
            for listener in list(self.on_change):
                listener()
