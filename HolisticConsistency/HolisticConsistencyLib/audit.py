"""The folder's audit sample, and the calibration that comes of it."""

import ctk
import qt

from holistic_consistency.results.wording import counted
from holistic_consistency.review.audit_progress import DRAW_QUESTION
from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.folder import chosen_path
from HolisticConsistencyLib.section import Section, confirmed
from HolisticConsistencyLib.widgets import button, form, path_edit, plain_label, row


class AuditSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench, "Audit sample")
        self._cohort = cohort
        self._offered: object = None
        self.next_step = plain_label()
        self.next_step.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.size = qt.QSpinBox()
        self.draw = button("", DRAW_QUESTION)
        self._drawing = row(self.size, self.draw, even=True)
        self.calibration = path_edit(ctk.ctkPathLineEdit.Files)
        self.apply = button("Apply", "Give every case its estimate. Decisions stay as they are.")
        self.add(
            self.next_step,
            form(
                ("Cases:", self._drawing, "The size of the whole sample."),
                ("Calibration:", row(self.calibration, self.apply), "A file from 'calibrate'."),
            ),
        )
        self.widget.collapsed = True
        self.draw.clicked.connect(self.handler(self._draw))
        self.apply.clicked.connect(self.handler(self._apply))

    def refresh(self) -> None:
        audit = self._cohort.audit
        self.widget.setVisible(audit is not None)
        if audit is None:
            return
        self.widget.text = f"Audit sample and calibration: {audit.text}"
        self.next_step.setText(audit.next_step)
        self.draw.setText("Enlarge the sample" if audit.size else "Draw the sample")
        self._drawing.setEnabled(audit.size < audit.largest)
        if (offer := (audit.folder, audit.size, audit.largest)) != self._offered:
            self._offered = offer
            self.size.setRange(min(audit.size + 1, audit.largest), audit.largest)
            self.size.value = audit.next_size

    def _draw(self) -> None:
        size = self.size.value
        if confirmed(f"Audit {counted(size, 'case')}? {DRAW_QUESTION}", "Audit sample"):
            self._cohort.draw_audit(size)

    def _apply(self) -> None:
        self._cohort.apply_calibration(chosen_path(self.calibration, "a calibration's file"))
