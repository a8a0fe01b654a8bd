"""The HC score, what it means, and how it came about."""

import qt

from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.wording import describe_orientation, explain_score, format_score
from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import INFORMATION, WARNING, notice, plain_label, show_text

_SMALL = 0.9


class ScoreSection(Section):
    """The score has no colour: it is a measure of agreement, and no verdict."""

    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench)
        self.subject = plain_label(bold=True)
        self.score = plain_label(scale=3.4, bold=True)
        self.weakest_caption = plain_label()
        self.weakest_score = plain_label(scale=1.7, bold=True)
        self.weakest_name = plain_label()
        self.meaning = plain_label()
        self.origin = plain_label(scale=_SMALL)
        self.warnings = notice(WARNING)
        self.note = notice(INFORMATION)

        card = qt.QFrame()
        card.setObjectName("ScoreCard")
        card.setStyleSheet("#ScoreCard { background: rgba(128, 128, 128, 30); border-radius: 6px }")
        grid = qt.QGridLayout(card)
        grid.setContentsMargins(12, 10, 12, 10)
        grid.setVerticalSpacing(0)
        grid.addWidget(self.subject, 0, 0, 1, 2)
        grid.addWidget(plain_label("HC score"), 2, 0)
        grid.addWidget(self.score, 3, 0, 2, 1)
        grid.addWidget(self.weakest_caption, 2, 1)
        grid.addWidget(self.weakest_score, 3, 1)
        grid.addWidget(self.weakest_name, 4, 1)
        grid.addWidget(self.meaning, 6, 0, 1, 2)
        grid.addWidget(self.origin, 8, 0, 1, 2)
        for gap in (1, 5, 7):
            grid.setRowMinimumHeight(gap, 6)
        for column in (0, 1):
            grid.setColumnStretch(column, 1)
        self.add(card, self.warnings, self.note)

    def show_result(self, result: CaseResult) -> None:
        volume = self.workbench.volume_node
        scan = volume.GetName() if volume else result.case
        mask = "Your mask" if result.target == "given" else "The model's mask"
        region = ", inside the region" if result.region else ""
        self.subject.setText(f"{mask} of {scan}{region}")
        self.score.setText(format_score(result.hc))
        weakest = next(iter(result.weakest_first), None)
        self.weakest_caption.setText("Weakest structure" if weakest else "")
        self.weakest_score.setText(format_score(weakest.hc) if weakest else "")
        self.weakest_name.setText(weakest.name if weakest else "")
        self.meaning.setText(explain_score(result))
        model, device = result.model, result.device
        self.origin.setText(
            f"Model: {model.name}. Kind of ensemble: {model.ensemble}.\n"
            f"Device: {device.name}, {device.precision} ({device.reason}).\n"
            f"{describe_orientation(result)}".strip()
        )
        show_text(self.warnings, "\n".join(result.warnings))

    def refresh(self) -> None:
        notes = [self.workbench.notice]
        if self.workbench.edit_node is not None:
            notes.append("The scores and the heatmap describe the mask before any edits.")
        show_text(self.note, "\n".join(filter(None, notes)))
