"""The estimated Dice and its suggestion, or else the rank."""

from holistic_consistency.results.record import CHECK, LIKELY_FINE, LIKELY_WRONG
from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import (
    ERROR,
    INFORMATION,
    WARNING,
    column,
    notice,
    plain_label,
    plain_tip,
    row,
    show_text,
)

# No green: "likely fine" is no acceptance.
_TINTS = {LIKELY_FINE: INFORMATION, CHECK: WARNING, LIKELY_WRONG: ERROR}
_GREY = (128, 128, 128)


class EstimateSection(Section):
    """`more` holds what can be long, to be placed under the decision."""

    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._tint: tuple[int, int, int] | None = None
        self.headline = plain_label(bold=True)
        self.suggestion = plain_label(bold=True)
        self.suggestion.setWordWrap(False)
        self.suggestion.setMinimumWidth(0)
        self.sentence = plain_label(scale=0.9)
        self.cautions = notice(WARNING)
        self._card = row(self.headline, self.suggestion, stretched=self.headline)
        self._card.setObjectName("EstimateText")
        self._card.layout().setContentsMargins(10, 4, 10, 4)
        self.add(self._card)
        self.more = column(self.cautions, self.sentence)

    def refresh(self) -> None:
        said = self._cohort.appraisal
        self.widget.setVisible(bool(said.headline))
        show_text(self.headline, said.headline)
        show_text(self.suggestion, said.suggestion)
        show_text(self.sentence, said.sentence)
        show_text(self.cautions, "\n".join(said.cautions))
        self._card.setToolTip(plain_tip(said.explanation) if said.explanation else "")
        if (tint := _TINTS.get(said.tone, _GREY)) != self._tint:
            self._tint, rgb = tint, ", ".join(map(str, tint))
            self._card.setStyleSheet(
                f"#Appraisal {{ background: rgba({rgb}, 35); border-radius: 6px }}"
            )
