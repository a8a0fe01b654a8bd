"""The sections, top to bottom, kept in step with the session."""

import contextlib

import qt
import slicer

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.review.background import InterruptedActionError
from holistic_consistency.review.keys import Action
from holistic_consistency.review.session import POLL_SECONDS, ReviewSession
from HolisticConsistencyLib.advanced import AdvancedSection
from HolisticConsistencyLib.busy import is_waiting, working
from HolisticConsistencyLib.checking import CheckSection
from HolisticConsistencyLib.containers import Dock, Tabs
from HolisticConsistencyLib.decision import DecisionSection, DraftSection, HistorySection
from HolisticConsistencyLib.diagnostics import Diagnostics
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.engine import EngineSection
from HolisticConsistencyLib.findings import FindingSection
from HolisticConsistencyLib.folder import AuditSection, CaseSection, FolderSection, ReviewerSection
from HolisticConsistencyLib.inputs import InputSection
from HolisticConsistencyLib.keys import Keys
from HolisticConsistencyLib.model_adding import AddModelSection
from HolisticConsistencyLib.overlays import HeatmapSection, MemberSection, ViewSection
from HolisticConsistencyLib.preferences import store, stored
from HolisticConsistencyLib.running import RunSection
from HolisticConsistencyLib.score import (
    EstimateSection,
    OriginSection,
    ScoreSection,
    StructureSection,
)
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import (
    column,
    keys_kept,
    show_text,
)
from HolisticConsistencyLib.worklist import WorklistSection

_REVIEW_A_FOLDER = 1


class Panel:
    """The result, in the order in which it is read. Under it the two ways to one, as tabs."""

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.session = session = ReviewSession(scene)
        self.editor = Editor(session)

        self.reviewer = ReviewerSection(session)
        self.inputs = InputSection(session)
        self.advanced = AdvancedSection(session)
        self.adding = AddModelSection(session, self.inputs.models, self.advanced)
        self.engine = EngineSection(session, self.inputs.models, self.advanced)
        self.running = RunSection(session, self.inputs, self.advanced, self.engine)
        self.checking = CheckSection(session, self.inputs, self.advanced)
        self.folder = FolderSection(session)
        self.worklist = WorklistSection(session)
        self.cases = CaseSection(session)
        self.audit = AuditSection(session)
        self.draft = DraftSection(session)
        self.score = ScoreSection(session)
        self.estimate = EstimateSection(session)
        self.findings = FindingSection(session, self.editor)
        self.decision = DecisionSection(session, self.editor, self._refresh)
        self.structures = StructureSection(session)
        self.heatmap = HeatmapSection(session)
        self.members = MemberSection(session)
        self.views = ViewSection(session)
        self.history = HistorySection(session)
        self.origin = OriginSection(session)
        self.diagnostics = Diagnostics(session, self.inputs.models, self.advanced, self._failure)
        self._sections = [item for item in vars(self).values() if isinstance(item, Section)]
        self._shown: tuple[str, str] | None = None
        self._is_on_show = self._was_editing = False

        self._lay_out()
        self._dock = Dock(self.widget)
        for widget in (
            self.folder.open,
            self.decision.accept,
            self.decision.reject,
            self.findings.dismiss,
        ):
            widget.pressed.connect(lambda: self.reviewer.take_name())
        self._keys = Keys(
            {
                "accept": self.decision.accept,
                "reject": self.decision.reject,
                "next_case": self.cases.next,
                "previous_case": self.cases.previous,
                "next_finding": self.findings.next,
                "previous_finding": self.findings.previous,
            },
            self._prepare_for,
        )
        # It runs in other modules too, where scans are swapped and the mask can be edited.
        self._timer = qt.QTimer(self.widget)
        self._timer.setInterval(round(1000 * POLL_SECONDS))
        self._timer.timeout.connect(lambda: self._poll())
        self._timer.start()
        session.on_change.append(self._refresh)
        self._refresh()

    def enter(self) -> None:
        """The user has come to the module. Engines and models may have changed meanwhile."""
        self._is_on_show = True
        self._keys.install()
        self.engine.installer.look_again()
        if not self.session.run.running:
            self.inputs.models.list_named()
        self._refresh()

    def leave(self) -> None:
        """The user has gone to another module. A run carries on, and edits stay."""
        self._is_on_show = False
        self._keys.uninstall()
        self.editor.close()
        self._refresh()

    def close(self) -> None:
        """Stop every timer and process. Unsaved edits become a draft."""
        self.leave()
        self._timer.stop()
        self.editor.stop()
        for part in (self.session, self.running, self.inputs):
            part.close()
        for section in (self.engine, self.adding, self.diagnostics):
            section.close()

    def _lay_out(self) -> None:
        self.tasks = Tabs(
            {
                "Score a scan": [
                    self.inputs,
                    self.adding,
                    self.checking,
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
                "History": [self.history, self.origin],
            }
        )
        # These fit a laptop's screen. The tools, and whatever can be long, come after the decision.
        first = (self.draft, self.score, self.estimate, self.findings, self.decision)
        more = column(self.findings.more, self.editor.widget, self.score.more, self.estimate.more)
        more.layout().setContentsMargins(6, 0, 6, 4)
        self._result = column(*(part.widget for part in first), more, self.details.widget)
        # Otherwise the first case widens the dock, and each view is drawn anew several times.
        self.reviewer.widget.setMinimumWidth(self._result.minimumSizeHint.width())
        below = (self.reviewer.widget, self.tasks.widget, self.diagnostics.widget)
        self.widget = column(self.cases.widget, self._result, *below, stretch=True)

    def _look_after_slicer(self) -> None:
        if self._is_on_show:
            self._dock.poll()
        elif self.editor.is_open:
            # The user left while it was opening, and it would keep the other module's keys.
            self.leave()
        else:
            # A mask that can't be edited is told of in the panel's notice.
            with contextlib.suppress(HolisticConsistencyError):
                self.session.edits.redirect_editors()

    def _failure(self) -> tuple[str | None, str]:
        """An error that is on show anywhere, and the worker's log."""
        problems = (section.problem.text for section in self._sections)
        errors = (self.running.error, self.engine.installer.error, *problems)
        return next(filter(None, errors), None), self.session.run.log

    def _poll(self) -> None:
        if is_waiting():
            return
        was_running = self.session.run.running
        try:
            # The next poll starts again from the scene as it is then.
            with contextlib.suppress(InterruptedActionError), working(self.session, unasked=True):
                self.session.poll()
                self._look_after_slicer()
        except Exception as error:
            if was_running:
                self.running.show_fault(error)
            raise

    def _prepare_for(self, action: Action) -> bool:
        if (is_allowed := self.session.allows(action)) and action in ("next_case", "previous_case"):
            self.tasks.widget.setCurrentIndex(_REVIEW_A_FOLDER)
        return is_allowed

    def _refresh(self) -> None:
        with keys_kept():
            result = self.session.shown.result
            self._result.setVisible(result is not None)
            if not self.editor.is_attached:
                self.editor.detach()
            shown = (result.run, str(self.session.shown.folder)) if result else None
            if shown != self._shown:
                self._shown = shown
                for section in self._sections:
                    show_text(section.problem, None)
                    if result is not None:
                        section.show_result(result)
                self.details.offer("Heatmap", result is None or result.has_model)
                self._dock.scroll_to_top()
            for section in self._sections:
                section.refresh()
            self.editor.follow_structure()
            if self.editor.is_open and not self._was_editing:
                self._dock.reveal(self.editor.widget, under=self.decision.widget)
            elif self._was_editing and not self.editor.is_open:
                self._dock.scroll_to_top()
            self._was_editing = self.editor.is_open
