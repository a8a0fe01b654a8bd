"""Autosave for a result that was not opened from a folder. CohortReview covers those."""

from collections.abc import Callable

from holistic_consistency.review.scene.autosave import Autosave
from holistic_consistency.review.scene.cohort_review import CohortReview


class ScanAutosave:
    """Its drafts are offered back when the results folder is opened for review."""

    def __init__(self, cohort: CohortReview) -> None:
        self.on_change: list[Callable[[], None]] = []
        self._cohort = cohort
        self._autosave: Autosave | None = None
        self._reviewer = ""
        cohort.workbench.before_leaving.append(self.finish)
        cohort.workbench.on_change.append(self._follow)

    @property
    def problem(self) -> str | None:
        return self._autosave.problem if self._autosave else None

    @property
    def autosaved(self) -> bool:
        """Whether a crash now would lose no edit, wherever the result came from."""
        if self._cohort.case is not None:
            return self._cohort.autosaved
        return self._autosave is not None and self._autosave.is_current

    def tick(self) -> None:
        cohort = self._cohort
        if cohort.case is not None or cohort.workbench.result is None:
            return
        before = (self.problem, self.autosaved)
        if self._autosave is None:
            self._autosave = Autosave(cohort.workbench, cohort.reviewer)
        elif self._reviewer != cohort.reviewer:
            self._autosave.set_reviewer(cohort.reviewer)
        self._reviewer = cohort.reviewer
        self._autosave.tick()
        if before != (self.problem, self.autosaved):
            for listener in self.on_change:
                listener()

    def finish(self) -> None:
        autosave, self._autosave = self._autosave, None
        if autosave:
            autosave.finish()

    def _follow(self) -> None:
        if self._autosave:
            self._autosave.follow()
