"""Going from case to case, and the questions on the way."""

from collections.abc import Callable
from functools import partial

import qt
import slicer

from holistic_consistency.review.scene.cohort_cases import CaseClaimedError
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.workbench import UnsavedEditsError
from HolisticConsistencyLib.keys import with_key
from HolisticConsistencyLib.section import Section, confirmed, may_drop_edits
from HolisticConsistencyLib.widgets import INFORMATION, arrow, button, notice, row, show_text

_KEEP_QUESTION = (
    "Your edits are not part of a decision yet. Leave this case?\n\n"
    "They are kept as a draft, and offered back when you open it again."
)


class CaseSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        cohort.workbench.fit_views = _fit_views
        self.progress = qt.QProgressBar()
        self.previous = arrow(qt.Qt.LeftArrow, "Previous case")
        self.next = button("", "Open the next case that is waiting and that no colleague has open.")
        self.note = notice(INFORMATION)
        self.reopen = button("Open the new result", "Unsaved edits are kept as a draft.")
        self._steps = row(self.progress, self.previous, self.next)
        self.add(self._steps, self.note, self.reopen)
        self.previous.clicked.connect(self.handler(after_asking, cohort, cohort.previous_case))
        self.next.clicked.connect(self.handler(self._go_on))
        self.reopen.clicked.connect(self.handler(cohort.reopen))

    def refresh(self) -> None:
        cohort = self._cohort
        self._steps.setVisible(cohort.folder is not None)
        self.widget.setVisible(bool(cohort.folder or cohort.notice or self.problem.text))
        self.progress.setValue(int(100 * cohort.progress.fraction))
        self.progress.setFormat(cohort.progress.text)
        self.previous.setEnabled(cohort.has_previous)
        self.next.setEnabled(cohort.folder is not None)
        self.next.setText(with_key("Next case" if cohort.case else "Resume", "next_case"))
        show_text(self.note, cohort.notice)
        self.reopen.setVisible(cohort.rescored)

    def _go_on(self) -> None:
        cohort = self._cohort
        after_asking(cohort, cohort.next_case if cohort.case else cohort.resume)


def _fit_views() -> None:
    if slicer.util.mainWindow() is not None:
        slicer.util.resetSliceViews()


def after_asking(cohort: CohortReview, leave: Callable[..., object]) -> None:
    """Do what leaves the case on show, once the user has agreed to whatever stands in the way."""
    try:
        leave()
    except UnsavedEditsError:
        if cohort.case is None:
            if may_drop_edits():
                leave(unsaved="discard")
        elif confirmed(_KEEP_QUESTION, "Leave this case"):
            leave(unsaved="keep")
    except CaseClaimedError as error:
        if confirmed(f"{error} Open it anyway?", "Open case"):
            after_asking(cohort, partial(leave, anyway=True))
