"""Who reviews, and which result folder."""

import contextlib
import getpass
from functools import partial
from pathlib import Path

import ctk
import qt

from holistic_consistency.core.errors import InputError
from holistic_consistency.review.scene.cohort_cases import Unsaved
from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.cases import after_asking
from HolisticConsistencyLib.preferences import remember_path, store, stored
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import (
    WARNING,
    button,
    form,
    notice,
    path_edit,
    plain_label,
    row,
    show_text,
)


class ReviewerSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        cohort.set_reviewer(stored("Reviewer") or _login_name())
        self.name = qt.QLineEdit(cohort.reviewer)
        self.name.setPlaceholderText("Your name")
        self.add(form(("Reviewer:", self.name, "Stored with each decision. Colleagues see it.")))
        self.name.editingFinished.connect(lambda: self.take_name())
        self.name.returnPressed.connect(lambda: self.name.clearFocus())

    def take_name(self) -> None:
        """On macOS, a click on a button does not end the editing of a line."""
        if self.name.text != self._cohort.reviewer:
            self.attempt(self._rename)

    def _rename(self) -> None:
        try:
            self._cohort.set_reviewer(self.name.text)
            store("Reviewer", self._cohort.reviewer)
        finally:
            self.name.setText(self._cohort.reviewer)


class FolderSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self.path = path_edit(ctk.ctkPathLineEdit.Dirs)
        remember_path("ReviewFolder", self.path)
        self.open = button("Open", "List its cases, and go on where you stopped.")
        self.hint = plain_label(
            "Choose a folder that 'holistic-consistency score' or this panel wrote. "
            "Its cases are listed most doubtful first."
        )
        self.scans_path = path_edit(ctk.ctkPathLineEdit.Dirs)
        self.find_scans = button("Look there", "Search this folder and those inside it.")
        self._scans = form(
            ("Where are the scans?", row(self.scans_path, self.find_scans), "They have moved.")
        )
        self.cautions = notice(WARNING)
        folder = form(("Folder:", row(self.path, self.open), "A folder of results."))
        self.add(folder, self.hint, self.problem, self._scans, self.cautions)
        self.open.clicked.connect(self.handler(self._open))
        self.find_scans.clicked.connect(self.handler(self._find_scans))

    def refresh(self) -> None:
        self.hint.setVisible(self._cohort.folder is None)
        self._scans.setVisible(self._cohort.needs_scans)
        show_text(self.cautions, "\n".join(self._cohort.cautions))

    def _open(self) -> None:
        folder = chosen_path(self.path, "the result folder")
        after_asking(self._cohort, partial(self._open_and_resume, folder))

    def _open_and_resume(self, folder: Path, unsaved: Unsaved = "ask") -> None:
        self._cohort.open_folder(folder, unsaved=unsaved)
        self._cohort.resume(unsaved=unsaved)

    def _find_scans(self) -> None:
        self._cohort.set_scans(chosen_path(self.scans_path, "the folder that holds the scans"))


def chosen_path(edit: ctk.ctkPathLineEdit, what: str) -> Path:
    if not (path := edit.currentPath.strip()):
        raise InputError(f"Choose {what} first.")
    return Path(path).expanduser().absolute()


def _login_name() -> str:
    with contextlib.suppress(ImportError, KeyError, OSError):
        return getpass.getuser()
    return ""
