"""Setting up, checking and repairing the engine. With nothing to say, it takes no room."""

from collections.abc import Callable
from functools import partial

from holistic_consistency.install.builds import torch_index
from holistic_consistency.install.installer import GuidedInstall, Installer
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.advanced import AdvancedSection, environment_for
from HolisticConsistencyLib.diagnostics import Diagnostics
from HolisticConsistencyLib.engine_source import PYTHON, EngineSource
from HolisticConsistencyLib.model_choice import ModelChoice
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.waiting import Failure, Waiting
from HolisticConsistencyLib.widgets import (
    INFORMATION,
    WARNING,
    button,
    column,
    notice,
    on_path_change,
    plain_label,
    row,
    show_text,
)

REPAIR_TIP = "Shows the choices. Nothing is downloaded until you have read what, and agreed."


class EngineSection(Section):
    def __init__(
        self, workbench: Workbench, models: ModelChoice, advanced: AdvancedSection
    ) -> None:
        super().__init__(workbench)
        self.on_change: list[Callable[[], None]] = []
        self.assistant = assistant = GuidedInstall(Installer(torch_index=torch_index()))
        self._advanced = advanced
        self._is_open = False
        # The Python of the last check, if the user had only proposed it.
        self._proposed: str | None = None
        self.notice, self.warning = notice(INFORMATION), notice(WARNING)
        self.offer = button("", REPAIR_TIP)
        self.source = EngineSource(assistant)
        self.start = button("", "Runs in the background. You can go on using Slicer.")
        self.dismiss = button("Not now", "Close this. It stays within reach under Advanced.")
        self._choices = column(
            plain_label("Set up the engine", bold=True),
            self.source.widget,
            row(self.start, self.dismiss, stretched=self.start),
        )
        self.waiting = Waiting("Stop, and leave all as it was.", self.handler(self._poll))
        self.diagnostics = Diagnostics(
            workbench,
            models,
            advanced,
            lambda: (assistant.error, assistant.log),
            refused=lambda: self._proposed,
        )
        self.failure = Failure(self.diagnostics.widget)
        self.add(self.notice, self.warning, self._choices, self.failure.widget, self.offer)
        self.add(self.waiting.widget)

        for opener in (self.offer, advanced.set_up_engine):
            opener.clicked.connect(lambda: self.open())
        advanced.check_engine.clicked.connect(self.handler(self._check))
        on_path_change(advanced.python_path, self.handler(assistant.forget))
        self.source.on_change.append(self.handler(self._describe))
        self.start.clicked.connect(self.handler(self._start))
        self.dismiss.clicked.connect(self.handler(self._dismiss))
        self.waiting.cancel.clicked.connect(self.handler(assistant.cancel))

    @property
    def need(self) -> str | None:
        """Why nothing can be scored. Whether another Python will do shows only when it is run."""
        return None if self._advanced.other_python else self.assistant.need

    @property
    def missing(self) -> str | None:
        """What the user must do before a run can start."""
        if self.assistant.progress:
            return "Scoring can start when that has finished."
        return "To score a scan, set up the engine first." if self.need else None

    @property
    def is_on_show(self) -> bool:
        """Whether it offers a set-up, or is at one."""
        return bool(self._is_open or self.need or self.assistant.progress)

    def open(self) -> None:
        self.attempt(self._open)

    def refresh(self) -> None:
        assistant, need = self.assistant, self.need
        is_busy = assistant.progress is not None
        is_choosing = self._is_open and not is_busy
        troubled = bool(need or assistant.warning or assistant.error)
        said = [assistant.report]
        if need and not (self._is_open or is_busy):
            said.append(f"{need} Reviewing a folder of results needs no engine.")
        show_text(self.notice, "\n".join(filter(None, said)))
        show_text(self.warning, assistant.warning)
        self.offer.setText("Set up the engine…" if need else "Repair the engine…")
        self.offer.setVisible(troubled and not (self._is_open or is_busy))
        self._choices.setVisible(is_choosing)
        self.start.setText(self.source.action)
        self.start.setEnabled(bool(self.source.plan or self.source.python))
        self.failure.show(assistant.error, assistant.log)
        self.diagnostics.refresh()
        self.waiting.show(assistant.progress, polling=assistant.needs_polling)
        self._advanced.allow_engine_changes(not is_busy)
        self.widget.setVisible(bool(troubled or self.is_on_show or said[0] or self.problem.text))
        self.widget.setEnabled(not self.workbench.running)
        for listener in self.on_change:
            listener()

    def close(self) -> None:
        for part in (self.waiting, self.diagnostics, self.assistant):
            part.close()

    def _open(self) -> None:
        self.assistant.forget()
        if python := self._advanced.other_python:
            self.source.choose(PYTHON)
            self.source.python_path.currentPath = python
        self._is_open = True
        self._describe()

    def _describe(self) -> None:
        if self._is_open:
            self.source.describe()

    def _dismiss(self) -> None:
        self._is_open = False
        self.assistant.forget()

    def _poll(self) -> None:
        self.assistant.poll()
        if self.source.plan is None and not self.assistant.needs_polling:
            self._describe()

    def _start(self) -> None:
        self._proposed = self.source.python
        if python := self._proposed:
            self.assistant.check(python, environment_for(python), partial(self._use, python))
        elif self.source.plan:
            # An idle worker would keep the old engine's gigabytes from being removed.
            self.workbench.start_afresh()
            self.assistant.install(self.source.plan, partial(self._use, ""))

    def _check(self) -> None:
        self._is_open, self._proposed = False, None
        self.assistant.check(self._advanced.other_python, self._advanced.environment)

    def _use(self, python: str) -> None:
        self._is_open = False
        self._advanced.python_path.currentPath = python
        self.workbench.start_afresh()
