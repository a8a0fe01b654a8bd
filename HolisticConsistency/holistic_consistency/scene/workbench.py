"""All that a front end can do with one scene: run, look, edit and decide."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer

from holistic_consistency.errors import HolisticConsistencyError, InputError
from holistic_consistency.inference.settings import Settings
from holistic_consistency.results.case import Heatmap, StoredCase
from holistic_consistency.results.decisions import Decision, Verdict
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.overlays import HeatmapView, Legend, MemberOutline, legend_of
from holistic_consistency.review.worker_client import Progress
from holistic_consistency.scene import editing, overlays
from holistic_consistency.scene.nodes import is_in, is_visible, remove_node, set_visible
from holistic_consistency.scene.run import Run, checked_volume
from holistic_consistency.scene.shown_result import ShownResult, add_result, refill, remove_result
from holistic_consistency.scene.state import COPY, SCAN, ResultState, state_nodes
from holistic_consistency.scene.volumes import load_scan


class UnsavedEditsError(HolisticConsistencyError):
    """Going on would lose edits. Ask the user, then call `discard_edits` or `decide`."""


class Workbench:
    """An action that can't be done raises a HolisticConsistencyError, to be shown as it is.

    What goes wrong later, during a run, appears in `error`. Every function in `on_change` is
    called, with no arguments, after any change of state. The workbench follows the scene by
    itself: closing, loading and deleted nodes.
    """

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.on_change: list[Callable[[], None]] = []
        # Why the last run gave no result, and the end of its worker's output.
        self.error: str | None = None
        self.log = ""
        self._scene = scene
        self._run: Run | None = None
        self._shown: ShownResult | None = None
        self._preferred_heatmap = HeatmapView()
        self._open_changes = 0
        self._observers = [
            scene.AddObserver(scene.StartCloseEvent, lambda *_: self._on_close()),
            scene.AddObserver(scene.EndImportEvent, lambda *_: self._adopt_saved_result()),
            scene.AddObserver(scene.NodeRemovedEvent, lambda *_: self._on_node_removed()),
        ]
        self._adopt_saved_result()

    def start(
        self,
        *,
        volume: slicer.vtkMRMLScalarVolumeNode | None,
        model: str,
        out: Path,
        settings: Settings | None = None,
        segmentation: slicer.vtkMRMLSegmentationNode | None = None,
        roi: slicer.vtkMRMLMarkupsROINode | None = None,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Clear the old result and start the worker. Call `poll` on a timer while `running`.

        `segmentation` may be the old result's edited copy, which then stays in the scene.
        """
        with self._changing():
            volume = checked_volume(self._scene, volume)
            self._make_room(spared=segmentation)
            self._run = Run(
                volume=volume,
                model=model,
                out=out,
                settings=settings or Settings(),
                segmentation=segmentation,
                roi=roi,
                python=python,
                environment=environment,
            )

    def poll(self) -> None:
        if (run := self._run) is None:
            return
        before = run.worker.progress
        try:
            case = run.poll()
            if case is None and run.worker.progress == before:
                return
            with self._changing():
                if case:
                    self._end_run(keep_case=True)
                    self._show(add_result(self._scene, case, run.volume, self._preferred_heatmap))
                    # The scored mask stands in for it. On show, it would cover any edit.
                    set_visible(run.segmentation, False)
        except HolisticConsistencyError as error:
            with self._changing():
                self._end_run()
                self.error = str(error)

    def cancel(self) -> None:
        """`running` is false at once, and the worker ends without further polling."""
        with self._changing():
            self._end_run()

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def progress(self) -> Progress | None:
        return self._run.worker.progress if self._run else None

    def open_case(self, folder: Path, volume: slicer.vtkMRMLScalarVolumeNode | None = None) -> None:
        """Show a stored case over `volume`, or over its own scan, which is then loaded."""
        with self._changing():
            self._make_room()
            case = StoredCase.open(Path(folder))
            scan = checked_volume(self._scene, volume) if volume else load_scan(self._scene, case)
            try:
                self._show(add_result(self._scene, case, scan, self._preferred_heatmap))
            finally:
                if not self._shown and not volume:
                    remove_node(self._scene, scan)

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
        with self._changing():
            overlays.show_mask(self._state, visible)

    @property
    def members(self) -> list[MemberOutline]:
        return overlays.member_outlines(self._state) if self._shown else []

    def set_member_visible(self, member_id: str, visible: bool) -> None:
        others = {member.id for member in self.members if member.visible} - {member_id}
        self.show_members(others | {member_id} if visible else others)

    def show_members(self, member_ids: Iterable[str]) -> None:
        """Show exactly these: one alone, all or none."""
        with self._changing():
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

    def jump_to(self, structure_name: str) -> bool:
        """Move the slice views into a structure. False if there is nothing of it to see."""
        return overlays.jump_to(self._state, structure_name)

    def begin_editing(self) -> slicer.vtkMRMLSegmentationNode:
        """The copy to hand to the Segment Editor, with `volume_node` as its source."""
        with self._changing():
            return editing.begin_editing(self._state)

    @property
    def edit_node(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self._shown.state.node(COPY) if self._shown else None

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether the copy differs from what is stored. It compares voxels: call it on a click."""
        return self._shown is not None and bool(editing.unsaved_roles(self._state))

    def discard_edits(self) -> None:
        """Go back to the latest decision's mask, or else to the scored one."""
        with self._changing():
            if self._shown:
                editing.discard_edits(self._state)
                refill(self._state)
                set_visible(overlays.reviewed_node(self._state), bool(self.volume_node))

    def decide(self, verdict: Verdict, *, reviewer: str = "", comment: str = "") -> Decision:
        """Store a decision, with the edited mask if there is one. It can be decided again."""
        with self._changing():
            state, shown = self._state, self._shown
            assert shown is not None
            seconds = time.monotonic() - shown.since
            decision = editing.decide(
                state, verdict, reviewer=reviewer, comment=comment, seconds=seconds
            )
            shown.since = time.monotonic()
            return decision

    @property
    def decision(self) -> Decision | None:
        """The latest decision on this result. `describe_decision` puts it in words."""
        return self._shown.state.decision if self._shown else None

    def close(self) -> None:
        """Cancel any run and stop following the scene. The result's nodes stay."""
        self.on_change.clear()
        self._end_run()
        self._show(None)
        while self._observers:
            self._scene.RemoveObserver(self._observers.pop())

    @property
    def _state(self) -> ResultState:
        if self._shown is None:
            raise InputError("There is no result yet. Score a scan first.")
        return self._shown.state

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Listeners hear of a change once, when it is complete, even if it failed midway."""
        self._open_changes += 1
        try:
            yield
        finally:
            self._open_changes -= 1
            self._notify()

    def _notify(self) -> None:
        if not self._open_changes:
            for listener in list(self.on_change):
                listener()

    def _change_heatmap(self, **changes: Any) -> None:
        with self._changing():
            view = replace(self.heatmap, **changes)
            if self._shown:
                overlays.show_heatmap(self._state, view)
            self._preferred_heatmap = view

    def _show(self, state: ResultState | None) -> None:
        if self._shown:
            self._shown.stop_following()
        self._shown = ShownResult(state, self._notify) if state else None

    def _make_room(self, spared: slicer.vtkMRMLNode | None = None) -> None:
        if self._run:
            raise InputError("A run is under way. Wait for it, or cancel it.")
        if self._shown:
            state = self._state
            kept = [role for role, node in state.owned_nodes().items() if node is spared]
            if set(editing.unsaved_roles(state)) - set(kept):
                raise UnsavedEditsError(
                    "The mask has edits that are not stored. Accept, reject or discard them first."
                )
            self._show(None)
            for role in kept:
                state.release(role)
            remove_result(state)
        self.error, self.log = None, ""

    def _end_run(self, *, keep_case: bool = False) -> None:
        run, self._run = self._run, None
        if run:
            self.log = run.worker.log
            run.end(keep_case=keep_case)

    def _interrupt(self, cause: str) -> None:
        if self._run:
            self._end_run()
            self.error = f"{cause}, so the run was stopped and has no result."

    def _on_close(self) -> None:
        with self._changing():
            self.error = None
            self._interrupt("The scene was closed")
            self._show(None)

    def _on_node_removed(self) -> None:
        if self._open_changes or not (self._run or self._shown):
            return
        with self._changing():
            if self._run and not is_in(self._scene, self._run.volume):
                self._interrupt("The volume was deleted")
            if self._shown and not is_in(self._scene, self._state.parameter_node):
                self._show(None)
            # They would otherwise lie over the next patient's scan.
            if self._shown and not self.volume_node:
                overlays.hide_all(self._state)

    def _adopt_saved_result(self) -> None:
        """Show the result that came into the scene last, and remove any other."""
        nodes = state_nodes(self._scene)
        if not nodes or (self._shown and nodes[-1] is self._state.parameter_node):
            return
        with self._changing():
            self.error = None
            self._interrupt("A saved result was opened")
            self._show(None)
            for node in nodes[:-1]:
                with contextlib.suppress(HolisticConsistencyError):
                    remove_result(ResultState(self._scene, node))
            try:
                state = ResultState(self._scene, nodes[-1])
            except HolisticConsistencyError as error:
                self.error = str(error)
                return
            self._show(state)
            refill(state)
