"""The offer of autosaved edits."""

from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.section import Section, confirmed
from HolisticConsistencyLib.widgets import WARNING, button, notice, row, show_text


class DraftSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self.offer = notice(WARNING)
        self.restore = button("Restore the edits", "They become unsaved edits again.")
        self.discard = button("Delete the draft", "Keep the mask as it is on show.")
        self.add(self.offer, row(self.restore, self.discard))
        self.restore.clicked.connect(self.handler(self.replacing_edits, cohort.restore_draft))
        self.discard.clicked.connect(self.handler(self._discard))

    def refresh(self) -> None:
        draft = self._cohort.draft
        self.widget.setVisible(draft is not None)
        show_text(self.offer, draft.text if draft else None)

    def _discard(self) -> None:
        if confirmed("Delete the autosaved edits? This can't be undone.", "Delete the draft"):
            self._cohort.discard_draft()
