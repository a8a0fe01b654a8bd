"""The sections, top to bottom, kept in step with the three facades."""

import contextlib
from collections.abc import Callable, Sequence

import qt
import slicer

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.review.background import InterruptedActionError
from holistic_consistency.review.keys import Action
from holistic_consistency.review.scene.cohort_review import TICK_SECONDS, CohortReview
from holistic_consistency.review.scene.editor_nodes import redirect_editors
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.scan_autosave import ScanAutosave
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.advanced import AdvancedSection
from HolisticConsistencyLib.appraisal import EstimateSection
from HolisticConsistencyLib.audit import AuditSection
from HolisticConsistencyLib.busy import is_waiting, working
from HolisticConsistencyLib.cases import CaseSection
from HolisticConsistencyLib.decision import DecisionSection
from HolisticConsistencyLib.diagnostics import Diagnostics
from HolisticConsistencyLib.dock import Dock
from HolisticConsistencyLib.draft import DraftSection
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.engine import EngineSection
from HolisticConsistencyLib.folder import FolderSection, ReviewerSection
from HolisticConsistencyLib.heatmap import HeatmapSection
from HolisticConsistencyLib.history import HistorySection
from HolisticConsistencyLib.hot_spots import HotSpotSection
from HolisticConsistencyLib.inputs import InputSection
from HolisticConsistencyLib.keys import Keys
from HolisticConsistencyLib.members import MemberSection
from HolisticConsistencyLib.model_adding import AddModelSection
from HolisticConsistencyLib.preferences import store, stored
from HolisticConsistencyLib.running import RunSection
from HolisticConsistencyLib.score import OriginSection, ScoreSection
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.structures import StructureSection
from HolisticConsistencyLib.tabs import Tabs
from HolisticConsistencyLib.views import ViewSection
from HolisticConsistencyLib.widgets import (
    column,
    keys_kept,
    show_text,
)
from HolisticConsistencyLib.worklist import WorklistSection

_GUIDE_MILLISECONDS = 50
_REVIEW_A_FOLDER = 1


class Panel:
    """The result, in the order in which it is read. Under it the two ways to one, as tabs."""

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.workbench = workbench = Workbench(scene)
        self.guide = guide = Guide(scene, workbench)
        self.cohort = cohort = CohortReview(workbench)
        self._autosave = ScanAutosave(cohort)
        self.editor = Editor(workbench, scene)
        guide.undoable = self.editor.one_step

        self.reviewer = ReviewerSection(cohort)
        self.inputs = InputSection(workbench, scene)
        self.advanced = AdvancedSection(workbench)
        self.adding = AddModelSection(workbench, self.inputs.models, self.advanced)
        self.engine = EngineSection(workbench, self.inputs.models, self.advanced)
        self.running = RunSection(workbench, self.inputs, self.advanced, self.engine)
        self.folder = FolderSection(cohort)
        self.worklist = WorklistSection(cohort)
        self.cases = CaseSection(cohort)
        self.audit = AuditSection(cohort)
        self.draft = DraftSection(cohort)
        self.score = ScoreSection(cohort, guide)
        self.appraisal = EstimateSection(cohort)
        self.hot_spots = HotSpotSection(workbench, guide, self.editor)
        self.decision = DecisionSection(cohort, self._autosave, self.editor, self._refresh)
        self.structures = StructureSection(cohort, guide)
        self.heatmap = HeatmapSection(workbench, guide)
        self.members = MemberSection(workbench)
        self.views = ViewSection(workbench, guide)
        self.history = HistorySection(cohort)
        self.origin = OriginSection(workbench)
        self.diagnostics = Diagnostics(workbench, self.inputs.models, self.advanced, self._failure)
        self._sections = [item for item in vars(self).values() if isinstance(item, Section)]
        self._shown: tuple[str, str] | None = None
        self._is_on_show = self._was_editing = False

        self._lay_out()
        self._dock = Dock(self.widget)
        for widget in (self.folder.open, self.decision.accept, self.decision.reject):
            widget.pressed.connect(lambda: self.reviewer.take_name())
        self._keys = Keys(
            {
                "accept": self.decision.accept,
                "reject": self.decision.reject,
                "next_case": self.cases.next,
                "previous_case": self.cases.previous,
                "next_hot_spot": self.hot_spots.next,
                "previous_hot_spot": self.hot_spots.previous,
            },
            self._prepare_for,
        )
        # They run in other modules too, where scans are swapped and the mask can be edited.
        self._timers = (
            self._timer(_GUIDE_MILLISECONDS, guide.tick, self._look_after_slicer),
            self._timer(1000 * TICK_SECONDS, cohort.tick, self._autosave.tick),
        )
        for facade in (cohort, guide, self._autosave):
            facade.on_change.append(self._refresh)
        self._refresh()

    def enter(self) -> None:
        self._is_on_show = True
        self._keys.install()
        self.engine.assistant.look_again()
        if not self.workbench.running:
            self.inputs.models.list_named()
        self._refresh()

    def leave(self) -> None:
        """The user has gone to another module. A run carries on, and edits stay."""
        self._is_on_show = False
        self._keys.uninstall()
        self.editor.close()
        self._refresh()

    def close(self) -> None:
        self.leave()
        for timer in self._timers:
            timer.stop()
        self.editor.stop()
        for part in (self.guide, self.cohort, self.workbench, self.running, self.inputs):
            part.close()
        for section in (self.engine, self.adding, self.diagnostics):
            section.close()

    def _lay_out(self) -> None:
        self.tasks = Tabs(
            {
                "Score a scan": [
                    self.inputs,
                    self.adding,
                    self.advanced,
                    self.engine,
                    self.running,
                ],
                "Review a folder": [self.folder, self.worklist, self.audit],
            }
        )
        self.tasks.widget.setCurrentIndex(int(stored("Task") == str(_REVIEW_A_FOLDER)))
        self.tasks.widget.currentChanged.connect(lambda index: store("Task", str(index)))
        self.details = Tabs(
            {
                "Structures": [self.structures],
                "Heatmap": [self.heatmap],
                "Outlines": [self.members],
                "Views": [self.views],
                "Record": [self.history, self.origin],
            }
        )
        # These fit a laptop's screen. The tools, and whatever can be long, come after the decision.
        first = (self.draft, self.score, self.appraisal, self.hot_spots, self.decision)
        more = column(self.hot_spots.more, self.editor.widget, self.score.more, self.appraisal.more)
        more.layout().setContentsMargins(6, 0, 6, 4)
        self._result = column(*(part.widget for part in first), more, self.details.widget)
        # Otherwise the first case widens the dock, and each view is drawn anew several times.
        self.reviewer.widget.setMinimumWidth(self._result.minimumSizeHint.width())
        below = (self.reviewer.widget, self.tasks.widget, self.diagnostics.widget)
        self.widget = column(self.cases.widget, self._result, *below, stretch=True)

    def _look_after_slicer(self) -> None:
        if self._is_on_show:
            self._dock.tick()
        elif self.editor.is_open:
            # The user left while it was opening, and it would keep the other module's keys.
            self.leave()
        else:
            with contextlib.suppress(HolisticConsistencyError):
                redirect_editors(self.workbench)

    def _failure(self) -> tuple[str | None, str]:
        """An error that is on show anywhere, and the worker's log."""
        problems = (section.problem.text for section in self._sections)
        errors = (self.running.error, self.engine.assistant.error, *problems)
        return next(filter(None, errors), None), self.workbench.log

    def _timer(self, milliseconds: float, *ticks: Callable[[], None]) -> qt.QTimer:
        timer = qt.QTimer(self.widget)
        timer.setInterval(round(milliseconds))
        timer.timeout.connect(lambda: self._tick(ticks))
        timer.start()
        return timer

    def _tick(self, ticks: Sequence[Callable[[], None]]) -> None:
        if not is_waiting():
            with contextlib.suppress(InterruptedActionError), working(self.workbench, unasked=True):
                for tick in ticks:
                    tick()

    def _prepare_for(self, action: Action) -> bool:
        if action not in ("next_case", "previous_case"):
            return self.workbench.result is not None
        if self.cohort.folder is not None:
            self.tasks.widget.setCurrentIndex(_REVIEW_A_FOLDER)
        return self.cohort.folder is not None

    def _refresh(self) -> None:
        with keys_kept():
            result = self.workbench.result
            self._result.setVisible(result is not None)
            if not self.editor.is_attached:
                self.editor.detach()
            shown = (result.run, str(self.workbench.folder)) if result else None
            if shown != self._shown:
                self._shown = shown
                for section in self._sections:
                    show_text(section.problem, None)
                    if result is not None:
                        section.show_result(result)
                self._dock.scroll_to_top()
            for section in self._sections:
                section.refresh()
            self.editor.follow_structure()
            if self.editor.is_open and not self._was_editing:
                self._dock.reveal(self.editor.widget, under=self.decision.widget)
            elif self._was_editing and not self.editor.is_open:
                self._dock.scroll_to_top()
            self._was_editing = self.editor.is_open
