"""The HC score, what it means, and how it came about."""

import qt

from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.wording import (
    counted,
    describe_orientation,
    explain_score,
    format_score,
    lowest_hc,
)
from holistic_consistency.review.guidance import AGREEMENT_CAUTION, AGREEMENT_TITLE
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import (
    INFORMATION,
    WARNING,
    button,
    column,
    notice,
    plain_label,
    row,
    show_text,
)

_SMALL = 0.9
_CAPTION = "HC score: agreement, not accuracy"


class ScoreSection(Section):
    """The score has no colour: it is a measure of agreement, and no verdict.

    `more` holds what can be long, to be placed under the decision.
    """

    def __init__(self, cohort: CohortReview, guide: Guide) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._guide = guide
        self.subject = plain_label(bold=True)
        self.score = plain_label(scale=2.4, bold=True)
        self.weakest_caption = plain_label()
        self.weakest_score = plain_label(bold=True)
        self.weakest_name = plain_label()
        self.warning_count = plain_label(bold=True)
        for label in (self.score, self.weakest_caption, self.weakest_score):
            label.setWordWrap(False)
            label.setMinimumWidth(0)
        self.meaning = plain_label(scale=_SMALL)
        self.agreement = plain_label(bold=True)
        self.warnings = notice(WARNING)
        self.note = notice(INFORMATION)
        self.show_again = button("Show it again", "Put the scored scan back in the views.")
        self.show_again.clicked.connect(self.handler(guide.show_again))

        weakest = (self.weakest_caption, self.weakest_score, self.weakest_name)
        words = column(plain_label(_CAPTION), row(*weakest, stretched=self.weakest_name))
        words.layout().setSpacing(0)
        card = column(
            self.subject,
            row(self.score, words, stretched=words),
            self.agreement,
            self.warning_count,
        )
        card.setObjectName("ScoreCard")
        card.setStyleSheet("#ScoreCard { background: rgba(128, 128, 128, 30); border-radius: 6px }")
        card.layout().setContentsMargins(10, 4, 10, 4)
        card.layout().setSpacing(0)
        self.add(card, self.note, self.show_again)
        self.more = column(self.warnings, self.meaning)

    def show_result(self, result: CaseResult) -> None:
        volume = self.workbench.volume_node
        scan = volume.GetName() if volume else result.case
        mask = "Your mask" if result.target == "given" else "The model's mask"
        region = ", inside the region" if result.region else ""
        self.subject.setText(f"{mask} of {scan}{region}")
        self.score.setText(format_score(result.hc))
        weakest = lowest_hc(result)
        self.weakest_caption.setText("Lowest:" if weakest else "")
        self.weakest_score.setText(format_score(weakest.hc) if weakest else "")
        self.weakest_name.setText(weakest.name if weakest else "")
        show_text(self.warnings, "\n".join(result.warnings))

    def refresh(self) -> None:
        result, agreement = self.workbench.result, self._guide.agreement
        if agreement and agreement.edited:
            value = format_score(agreement.value)
            show_text(self.agreement, f"{AGREEMENT_TITLE}, after your edits: {value}")
            self.meaning.setText(f"{AGREEMENT_CAUTION} The HC score is from before any edits.")
        else:
            show_text(self.agreement, None)
            self.meaning.setText(explain_score(result) if result else "")
        count = len(result.warnings) + len(self._cohort.appraisal.cautions) if result else 0
        show_text(self.warning_count, f"{counted(count, 'warning')} below" if count else None)
        notes = dict.fromkeys(filter(None, (self.workbench.notice, self._guide.notice)))
        show_text(self.note, "\n".join(notes))
        self.show_again.setVisible(self._guide.out_of_view)


class OriginSection(Section):
    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench)
        self.text = plain_label(scale=_SMALL)
        self.text.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.add(self.text)

    def show_result(self, result: CaseResult) -> None:
        model, device = result.model, result.device
        lines = (
            f"Model: {model.name}. Kind of ensemble: {model.ensemble}.",
            f"Device: {device.name}, {device.precision} ({device.reason}).",
            describe_orientation(result),
        )
        self.text.setText("\n".join(filter(None, lines)))
