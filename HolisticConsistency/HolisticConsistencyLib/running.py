"""The one button, and what becomes of a run."""

from dataclasses import replace
from functools import partial

import qt

from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib.advanced import AdvancedSection
from HolisticConsistencyLib.inputs import InputSection
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import ERROR, button, notice, plain_label, row, show_text

_POLL_MILLISECONDS = 100


class RunSection(Section):
    def __init__(
        self, workbench: Workbench, inputs: InputSection, advanced: AdvancedSection
    ) -> None:
        super().__init__(workbench)
        self._inputs = inputs
        self._advanced = advanced
        self._cancelled = False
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
        self.failure = notice(ERROR)
        self.show_log = qt.QCheckBox("Show technical details")
        self.log = qt.QPlainTextEdit()
        self.log.setReadOnly(True)
        self.add(self.run, self._progress_row, self.status, self.failure, self.show_log, self.log)

        self._timer = qt.QTimer(self.widget)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self.handler(workbench.poll))
        self.run.clicked.connect(self.handler(self._start))
        self.cancel.clicked.connect(self.handler(self._cancel))
        self.show_log.clicked.connect(lambda: self.refresh())
        inputs.on_change(self.refresh)
        inputs.models.on_change.append(lambda: advanced.meet_model(inputs.model))
        advanced.meet_model(inputs.model)

    def refresh(self) -> None:
        workbench = self.workbench
        progress = workbench.progress
        missing = self._inputs.missing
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
        self._show_failure()
        if not workbench.needs_polling:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()

    def close(self) -> None:
        self._timer.stop()

    def _show_failure(self) -> None:
        show_text(self.failure, self.workbench.error)
        log = self.workbench.log if self.workbench.error else ""
        self.show_log.setVisible(bool(log))
        self.log.setVisible(bool(log) and self.show_log.checked)
        if self.log.plainText != log:
            self.log.setPlainText(log)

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
        self._cancelled = False
        self.replacing_edits(start)

    def _cancel(self) -> None:
        self._cancelled = True
        self.workbench.cancel()
