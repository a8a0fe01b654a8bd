"""The one button, and what becomes of a run."""

from dataclasses import replace
from functools import partial

import qt

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.advanced import AdvancedSection
from HolisticConsistencyLib.diagnostics import Diagnostics
from HolisticConsistencyLib.engine import REPAIR_TIP, EngineSection
from HolisticConsistencyLib.inputs import InputSection
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.waiting import Failure
from HolisticConsistencyLib.widgets import button, on_path_change, plain_label, row, show_text

_POLL_MILLISECONDS = 100


class RunSection(Section):
    def __init__(
        self,
        workbench: Workbench,
        inputs: InputSection,
        advanced: AdvancedSection,
        engine: EngineSection,
    ) -> None:
        super().__init__(workbench)
        self._inputs = inputs
        self._advanced = advanced
        self._engine = engine
        self._cancelled = False
        self._refusal: str | None = None
        self.run = button("", "Runs in the background, on this computer.")
        self.cancel = button("Cancel", "Stop the run.")
        self.progress = qt.QProgressBar()
        self._progress_row = row(self.progress, self.cancel)
        for widget in (self.run, self._progress_row):
            widget.setMinimumHeight(34)
        font = self.run.font
        font.setBold(True)
        self.run.setFont(font)
        self.status = plain_label()
        self.status.setAlignment(qt.Qt.AlignCenter)
        self.repair = button("Repair the engine…", REPAIR_TIP)
        self.diagnostics = Diagnostics(
            workbench, inputs.models, advanced, lambda: (self.error, workbench.log), self.repair
        )
        self.failure = Failure(self.diagnostics.widget)
        self.add(self.run, self._progress_row, self.status, self.failure.widget)

        self._timer = qt.QTimer(self.widget)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self.handler(workbench.poll))
        self.run.clicked.connect(self.handler(self._start))
        self.cancel.clicked.connect(self.handler(self._cancel))
        self.repair.clicked.connect(lambda: engine.open())
        engine.on_change.append(self.refresh)
        on_path_change(advanced.python_path, self.handler(self._forget))
        inputs.on_change(self.refresh)
        inputs.models.on_change.append(lambda: advanced.meet_model(inputs.model))
        advanced.meet_model(inputs.model)

    @property
    def error(self) -> str | None:
        """Why the last run failed, or could not start."""
        return self._refusal or self.workbench.error

    def show_result(self, result: CaseResult) -> None:
        self._forget()

    def refresh(self) -> None:
        workbench = self.workbench
        progress = workbench.progress
        missing = self._engine.missing or self._inputs.missing
        given = self._inputs.segmentation.node is not None
        self.run.setText("Score this mask" if given else "Segment and score")
        self.run.setEnabled(missing is None)
        self.run.setVisible(not workbench.running)
        self._progress_row.setVisible(workbench.running)
        if progress is not None:
            self.progress.setValue(round(100 * progress.fraction))
            show_text(self.status, progress.message)
        else:
            cancelled = self._cancelled and workbench.result is None
            show_text(self.status, missing or ("The run was cancelled." if cancelled else None))
        self.failure.show(self.error, workbench.log)
        self.repair.setVisible(workbench.engine_failed and not self._engine.is_on_show)
        self.diagnostics.refresh()
        if not workbench.needs_polling:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()

    def close(self) -> None:
        self._timer.stop()
        self.diagnostics.close()

    def _start(self) -> None:
        inputs, advanced = self._inputs, self._advanced
        model = inputs.model
        if model is None:
            return
        start = partial(
            self.workbench.start,
            volume=inputs.volume.node,
            channels=[choice.node for choice in inputs.channels.further],
            model=model,
            out=advanced.out,
            settings=replace(advanced.settings, allow_code=inputs.models.allow_code.checked),
            segmentation=inputs.segmentation.node,
            roi=inputs.roi.node,
            python=advanced.python,
            environment=advanced.environment,
        )
        self._cancelled, self._refusal = False, None
        self._engine.assistant.forget()
        try:
            self.replacing_edits(start)
        except HolisticConsistencyError as error:
            self._refusal = str(error)

    def _forget(self) -> None:
        self._refusal = None

    def _cancel(self) -> None:
        self._cancelled = True
        self.workbench.cancel()
