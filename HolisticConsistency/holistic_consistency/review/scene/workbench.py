"""All that a front end can do with one scene: run, look, edit and decide."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import slicer
import vtk

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.core.settings import Settings
from holistic_consistency.core.worker_client import Progress
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import Decision, Verdict, withdraw, write_decision
from holistic_consistency.results.outcome import latest_decision, rejections_by
from holistic_consistency.results.runs import run_to_review
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.results.segments import DrawnSegment, digest, segments_of
from holistic_consistency.review import background
from holistic_consistency.review.deciding import check_acceptance
from holistic_consistency.review.edits import edits_between
from holistic_consistency.review.scene import editing, overlays
from holistic_consistency.review.scene.activity import Activity
from holistic_consistency.review.scene.case_files import CaseFiles
from holistic_consistency.review.scene.changes import Changes
from holistic_consistency.review.scene.channels import channels_of, link_channels
from holistic_consistency.review.scene.hierarchy import remove_leftover_items
from holistic_consistency.review.scene.nodes import is_in, set_visible
from holistic_consistency.review.scene.run import Run, checked_volume
from holistic_consistency.review.scene.shown_result import (
    Opened,
    ShownResult,
    add_result,
    refill,
    release_unsaved_edits,
    remove_result,
    stand_in_for,
)
from holistic_consistency.review.scene.spare_workers import SpareWorkers
from holistic_consistency.review.scene.state import COPY, SCAN, ResultState, state_nodes
from holistic_consistency.review.scene.viewer import Viewer

# A case that is read ahead takes about six bytes for each voxel, beside the one on show.
_MOST_VOXELS_AHEAD = 2**28


class UnsavedEditsError(HolisticConsistencyError):
    """Going on would lose edits. Ask the user, then call `discard_edits` or `decide`."""


class Workbench(Viewer):
    """An action that can't be done raises a HolisticConsistencyError, to be shown as it is.

    What goes wrong later, during a run, appears in `error`. Every function in `on_change` is
    called, with no arguments, after any change of state. The workbench follows the scene by
    itself: closing, loading and deleted nodes.
    """

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        super().__init__()
        # Called while a result's nodes are still there, however it is about to leave.
        self.before_leaving: list[Callable[[], None]] = []
        # Why the last run gave no result, and the end of its worker's output.
        self.error: str | None = None
        self.log = ""
        # Called once a new result's scan is in the views, and before they go to its first place.
        self.fit_views: Callable[[], object] = lambda: None
        # The last decision that was made here, and its case's folder.
        self.last_decided: tuple[Path, Decision] | None = None
        self._engine_failed = False
        self._scene = scene
        self._ahead: CaseFiles | None = None
        self._in_a_turn = False
        self._run: Run | None = None
        self._spare = SpareWorkers()
        self._observers = [
            scene.AddObserver(scene.StartCloseEvent, lambda *_: self._on_close()),
            scene.AddObserver(scene.EndImportEvent, lambda *_: self._adopt_saved_result()),
            scene.AddObserver(scene.NodeRemovedEvent, self._on_node_removed),
        ]
        self._adopt_saved_result()

    def start(
        self,
        *,
        volume: slicer.vtkMRMLScalarVolumeNode | None,
        channels: Sequence[slicer.vtkMRMLScalarVolumeNode | None] = (),
        model: str,
        out: Path,
        settings: Settings | None = None,
        segmentation: slicer.vtkMRMLSegmentationNode | None = None,
        roi: slicer.vtkMRMLMarkupsROINode | None = None,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Clear the old result and start the worker. Call `poll` while `needs_polling`.

        `channels` are the model's further inputs, after `volume`.
        `segmentation` may be the old result's edited copy, which then stays in the scene.
        """
        with self._changes:
            volumes = [checked_volume(self._scene, one) for one in (volume, *channels)]
            self._make_room(*volumes, segmentation)
            self._run = Run(
                volumes=volumes,
                model=model,
                out=out,
                settings=settings or Settings(),
                segmentation=segmentation,
                roi=roi,
                python=python,
                environment=environment,
                idle=self._spare.idle_for(python, environment),
            )
            self._spare.idle = None

    def poll(self) -> None:
        if self._spare.reap():
            self._changes.notify()
        if (run := self._run) is None:
            return
        before = run.worker.progress
        try:
            case = run.poll()
            if case is None and run.worker.progress == before:
                return
            with self._changes:
                if case:
                    self._end_run(keep_case=True)
                    link_channels(run.volumes)
                    self._open(case, run.volume, None, None)
                    stand_in_for(self._state, run.segmentation)
                    background.rest()
        except HolisticConsistencyError as error:
            with self._changes:
                self._end_run()
                self.error = str(error)

    def cancel(self) -> None:
        """The worker is killed, and `running` is false, at once."""
        with self._changes:
            self._end_run()

    def start_afresh(self) -> None:
        """For a change of engine or model: the idle worker ends, and the last run's error goes."""
        with self._changes:
            self._spare.stop_idle()
            self.error = None

    @property
    def engine_failed(self) -> bool:
        """Whether `error` is that a package is missing or broken."""
        return self.error is not None and self._engine_failed

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def needs_polling(self) -> bool:
        """While a run is under way, and until its worker has gone and its files are tidied."""
        return self.running or self._spare.are_ending

    @property
    def progress(self) -> Progress | None:
        return self._run.worker.progress if self._run else None

    def open_case(
        self,
        folder: Path,
        volume: slicer.vtkMRMLScalarVolumeNode | None = None,
        *,
        scans: ScanFinder | None = None,
        reviewer: str | None = None,
    ) -> None:
        """Show a stored case over `volume`, or over its own scan, which then leaves with it.

        The mask is that of the latest decision: the `reviewer`'s own, if there is one.
        """
        with self._changes:
            self._make_room(volume)
            scan = checked_volume(self._scene, volume) if volume else None
            finder = None if volume else scans or ScanFinder()
            self._open(run_to_review(Path(folder)), scan, finder, reviewer)

    def read_ahead(self, folder: Path | None, scans: ScanFinder | None = None) -> None:
        """Begin on the case that is likely to be opened next, with these `scans`. Or on none."""
        if self._ahead and self._ahead.case.home == folder:
            return
        self._drop_ahead()
        # Whatever is wrong with it is told when it is opened.
        with contextlib.suppress(HolisticConsistencyError, OSError):
            case = run_to_review(folder) if folder else None
            if case and math.prod(case.result.scan.shape) <= _MOST_VOXELS_AHEAD:
                self._ahead = CaseFiles(case, scans, self._preferred_heatmap.kind)

    def close_case(self, *, discard: bool = False) -> None:
        """Take the result out of the scene. Unless `discard`, edits raise UnsavedEditsError."""
        with self._changes:
            if discard and self._shown:
                editing.remove_masks(self._state)
                self._shown.activity.mark_stored()
            self._make_room()

    @property
    def as_one_change(self) -> Changes:
        """Round several actions, so that listeners hear only of the outcome."""
        return self._changes

    @contextlib.contextmanager
    def giving_turns(self, turn: Callable[[], None]) -> Iterator[None]:
        """An action in here calls `turn` while it waits for files, so that a window stays alive.

        No action or tick may start in a turn. If the user changes the result in it, or closes the
        scene, the action that was waiting is given up.
        """

        def situation() -> object:
            edits = self.activity and self.activity.edit_count
            return self._shown, self.volume_node, self.edit_node, edits, bool(self._observers)

        def guarded() -> None:
            before, self._in_a_turn = situation(), True
            try:
                turn()
            finally:
                self._in_a_turn = False
            if situation() != before:
                raise background.InterruptedActionError(
                    "The scene changed in the meantime, so that was not done. Try again."
                )

        with background.meanwhile(guarded):
            yield

    @property
    def opened(self) -> Opened | None:
        """For the other facades in this package. None for a result from a saved scene."""
        return self._shown.opened if self._shown else None

    def begin_editing(self) -> slicer.vtkMRMLSegmentationNode:
        """The copy to hand to the Segment Editor, with `volume_node` as its source."""
        with self._changes:
            return editing.begin_editing(self._state)

    @property
    def edit_node(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self._shown.state.node(COPY) if self._shown else None

    @property
    def activity(self) -> Activity | None:
        """For the other facades in this package."""
        return self._shown.activity if self._shown else None

    @property
    def may_have_unsaved_edits(self) -> bool:
        """True from the first stroke until `decide` or `discard_edits`. It costs nothing."""
        return bool(self.activity and self.activity.touched_roles)

    @property
    def may_differ_from_scored(self) -> bool:
        """Whether the mask on show has edits, saved or not. It costs nothing."""
        edited = self.may_have_unsaved_edits or bool(self._shown and self._state.has_decided_edits)
        return edited and not (self.activity and self.activity.is_undone)

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether the copy differs from what is stored. It compares voxels: call it on a click."""
        return self._shown is not None and bool(editing.unsaved_roles(self._state))

    def discard_edits(self) -> None:
        """Go back to the latest decision's mask, or else to the scored one."""
        with self._changes:
            if self._shown:
                editing.discard_edits(self._state)
                self._end_edits()

    def build_on(self, decision: Decision) -> None:
        """Put the mask of an earlier decision, or of a colleague's, on show."""
        with self._changes:
            self._refuse_to_lose(editing.unsaved_roles(self._state))
            editing.build_on(self._state, decision)
            self._end_edits()

    def take_scored_mask(self) -> None:
        """Put the present run's mask on show in place of a decision's. Deciding then stores it."""
        case = self._state.judged_case()
        self.restore_edits(background.run(lambda: segments_of(case.read_mask()[0])), self.decision)

    def restore_edits(self, drawn: Sequence[DrawnSegment], base: Decision | None) -> None:
        """Bring back, unsaved, the edits that `drawn` made to `base`'s mask or the scored one."""
        with self._changes:
            self._refuse_to_lose(editing.unsaved_roles(self._state))
            self._replace_copy(drawn, base, self.decision)

    def move_edits_onto(self, decision: Decision) -> None:
        """Put that decision's mask on show, with the unsaved edits over it."""
        with self._changes:
            self._replace_copy(editing.on_show(self._state), self.decision, decision)

    def take_back(self, decision: Decision) -> None:
        """Withdraw a decision on this case. The mask on show stays, with its edits unsaved."""
        with self._changes:
            drawn, case = editing.on_show(self._state), self._state.judged_case()
            withdraw(case.home, decision)
            self.last_decided = None
            before = latest_decision(case, decision.reviewer)
            self._replace_copy(drawn, before, before)

    def decide(
        self,
        verdict: Verdict,
        *,
        reviewer: str = "",
        comment: str = "",
        structure: str | None = None,
        overrules: Sequence[str] = (),
        corrected_in_full: bool = False,
        estimate_withheld: bool = False,
    ) -> Decision:
        """Store a decision, with the edited mask if there is one. It can be decided again."""
        with self._changes:
            case, drawn = editing.to_decide(self._state)
            shown = self._shown
            assert shown is not None
            seconds, edit_count = shown.activity.stopwatch.seconds, shown.activity.edit_count

            def store() -> tuple[Decision, str | None]:
                scored, grid = case.read_mask()
                edits = None if drawn is None else edits_between(scored, grid, drawn)
                if verdict == "accepted":
                    rejections = rejections_by(case, reviewer)
                    check_acceptance(case.result, scored, edits, rejections, structure)
                return write_decision(
                    case,
                    verdict,
                    reviewer=reviewer,
                    comment=comment,
                    seconds=seconds,
                    edits=edits,
                    structure=structure,
                    overrules=overrules,
                    corrected_in_full=corrected_in_full,
                    estimate_withheld=estimate_withheld,
                ), None if drawn is None else digest(drawn)

            storing = background.start(store)
            # It can't be called off, so it is seen through whatever happens meanwhile.
            with contextlib.suppress(background.InterruptedActionError):
                background.wait(storing)
            decision, stored = storing.result()
            self.last_decided = case.home, decision
            if self._shown is shown:
                editing.remember_decision(shown.state, decision, stored)
                shown.activity.stopwatch.set(0.0)
                # A stroke that came meanwhile is not in the decision.
                if shown.activity.edit_count == edit_count:
                    shown.activity.mark_stored()
            return decision

    @property
    def decision(self) -> Decision | None:
        """The decision whose mask is on show. `describe_decision` puts it in words."""
        return self._shown.state.decision if self._shown else None

    def close(self) -> None:
        """Cancel any run and stop following the scene. The result's nodes stay."""
        self.on_change.clear()
        self._end_run()
        self._spare.close()
        self._show(None)
        self._drop_ahead()
        # No thread may outlive the libraries that it uses.
        background.let_run(None)
        while self._observers:
            self._scene.RemoveObserver(self._observers.pop())

    def _open(
        self,
        case: Case,
        scan: slicer.vtkMRMLScalarVolumeNode | None,
        scans: ScanFinder | None,
        reviewer: str | None,
    ) -> None:
        heatmap, files = self._preferred_heatmap, self._ahead
        if files and files.still_serve(case, scans):
            self._ahead = None
        else:
            self._drop_ahead()
            files = CaseFiles(case, scans, heatmap.kind)
        try:
            shown = add_result(self._scene, case, files, scan, heatmap, reviewer, self.fit_views)
        except BaseException:
            files.drop()
            raise
        self._show(*shown)

    def _drop_ahead(self) -> None:
        if self._ahead:
            self._ahead.drop()
        self._ahead = None

    def _show(self, state: ResultState | None, opened: Opened | None = None) -> None:
        if self._shown:
            for listener in list(self.before_leaving):
                listener()
            self._shown.stop_following()
        self._shown = ShownResult(state, self._changes.notify, opened) if state else None

    def _replace_copy(
        self, drawn: Sequence[DrawnSegment], base: Decision | None, onto: Decision | None
    ) -> None:
        copy = editing.replace_copy(self._state, drawn, base, onto)
        assert self.activity is not None
        self.activity.mark_stored()
        if editing.unsaved_roles(self._state):
            self.activity.note_edit(copy)

    def _end_edits(self) -> None:
        assert self.activity is not None
        set_visible(overlays.reviewed_node(self._state), bool(self.volume_node))
        self.activity.mark_stored()

    def _refuse_to_lose(self, unsaved_roles: Sequence[str]) -> None:
        if unsaved_roles:
            raise UnsavedEditsError(
                "The mask has edits that are not stored. Accept, reject or discard them first."
            )

    def _make_room(self, *spared: slicer.vtkMRMLNode | None) -> None:
        if self._run:
            raise InputError("A run is under way. Wait for it, or cancel it.")
        if self._shown:
            state = self._state
            kept = [role for role, node in state.owned_nodes().items() if node in spared]
            unsaved = editing.unsaved_roles(state)
            self._refuse_to_lose([role for role in unsaved if role not in kept])
            self._show(None)
            for role in kept:
                state.release(role)
            in_use = any(node in spared for node in channels_of(state.node(SCAN)))
            remove_result(state, with_loaded_scan=not in_use)
        self.error, self.log, self._engine_failed = None, "", False

    def _end_run(self, *, keep_case: bool = False) -> None:
        run, self._run = self._run, None
        if run:
            self.log, self._engine_failed = run.worker.log, run.worker.engine_failed
            if run.end(keep_case=keep_case):
                self._spare.idle = run.worker
            else:
                self._spare.see_off(run.worker)

    def _interrupt(self, cause: str) -> None:
        if self._run:
            self._end_run()
            self.error = f"{cause}, so the run was stopped and has no result."

    def _on_close(self) -> None:
        with self._changes:
            self.error = None
            self._interrupt("The scene was closed")
            self._show(None)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, _scene: object, _event: str, node: slicer.vtkMRMLNode) -> None:
        # Passing outlines go at every jump, and no listener need hear of it.
        is_passing = node.GetHideFromEditors() and not node.GetSaveWithScene()
        is_ours = is_passing or (self._changes.under_way and not self._in_a_turn)
        if is_ours or not (self._run or self._shown):
            return
        with self._changes:
            if self._run and not all(is_in(self._scene, one) for one in self._run.volumes):
                self._interrupt("The volume was deleted")
            if self._shown and not is_in(self._scene, self._state.parameter_node):
                self._show(None)
            # They would otherwise lie over the next patient's scan.
            if self._shown and not self.volume_node:
                overlays.hide_all(self._state)

    def _adopt_saved_result(self) -> None:
        """Show the result that came into the scene last, and remove any other."""
        remove_leftover_items(self._scene)
        nodes = state_nodes(self._scene)
        if not nodes or (self._shown and nodes[-1] is self._state.parameter_node):
            return
        with self._changes:
            self.error = None
            self._interrupt("A saved result was opened")
            self._show(None)
            for node in nodes[:-1]:
                with contextlib.suppress(HolisticConsistencyError):
                    earlier = ResultState(self._scene, node)
                    release_unsaved_edits(earlier)
                    remove_result(earlier)
            try:
                state = ResultState(self._scene, nodes[-1])
            except HolisticConsistencyError as error:
                self.error = str(error)
                return
            self._show(state)
            refill(state)
            assert self.activity is not None
            for role in editing.unsaved_roles(state):
                self.activity.note_edit(state.node(role))
