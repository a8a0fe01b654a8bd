"""Reviewing a result folder: who reviews, which folder, case after case, and its audit sample."""

import contextlib
import getpass
from functools import partial
from pathlib import Path

import ctk
import qt

from holistic_consistency.core.errors import InputError
from holistic_consistency.review.audit_progress import DRAW_QUESTION
from holistic_consistency.review.session import ReviewSession
from HolisticConsistencyLib.keys import with_key
from HolisticConsistencyLib.preferences import remember_path, store, stored
from HolisticConsistencyLib.section import Section, asking
from HolisticConsistencyLib.widgets import (
    INFORMATION,
    WARNING,
    arrow,
    button,
    form,
    notice,
    path_edit,
    plain_label,
    row,
    show_text,
)


class ReviewerSection(Section):
    """The name is remembered. At first it is the user's login."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(session)
        session.set_reviewer(stored("Reviewer") or _login_name())
        self.name = qt.QLineEdit(session.reviewer)
        self.name.setPlaceholderText("Your name")
        self.add(form(("Reviewer:", self.name, "Stored with each decision. Colleagues see it.")))
        self.name.editingFinished.connect(lambda: self.take_name())
        self.name.returnPressed.connect(lambda: self.name.clearFocus())

    def take_name(self) -> None:
        """On macOS, a click on a button does not end the editing of a line."""
        if self.name.text != self.session.reviewer:
            self.attempt(self._rename)

    def _rename(self) -> None:
        try:
            self.session.set_reviewer(self.name.text)
            store("Reviewer", self.session.reviewer)
        finally:
            self.name.setText(self.session.reviewer)


class FolderSection(Section):
    """It also asks where the scans are, if they have moved."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(session)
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
        self.warnings = notice(WARNING)
        folder = form(("Folder:", row(self.path, self.open), "A result folder."))
        self.add(folder, self.hint, self.problem, self._scans, self.warnings)
        self.open.clicked.connect(self.handler(self._open))
        self.find_scans.clicked.connect(self.handler(self._find_scans))

    def refresh(self) -> None:
        self.hint.setVisible(self.session.worklist.folder is None)
        self._scans.setVisible(self.session.worklist.needs_scans)
        show_text(self.warnings, "\n".join(self.session.worklist.warnings))

    def _open(self) -> None:
        folder = _chosen_path(self.path, "the result folder")
        asking(partial(self.session.worklist.open_folder, folder, resume=True))

    def _find_scans(self) -> None:
        self.session.worklist.set_scans(
            _chosen_path(self.scans_path, "the folder that holds the scans")
        )


class CaseSection(Section):
    """Progress, the way to the next case and back, and the worklist's notice."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(session)
        self.progress = qt.QProgressBar()
        self.previous = arrow(qt.Qt.LeftArrow, "Previous case")
        self.next = button("", "Open the next case that is waiting and that no colleague has open.")
        self.note = notice(INFORMATION)
        self.reopen = button("Open the new result", "Unsaved edits are kept as a draft.")
        self._steps = row(self.progress, self.previous, self.next)
        self.add(self._steps, self.note, self.reopen)
        self.previous.clicked.connect(self.handler(asking, session.worklist.previous_case))
        self.next.clicked.connect(self.handler(asking, session.worklist.go_on))
        self.reopen.clicked.connect(self.handler(session.worklist.reopen))

    def refresh(self) -> None:
        worklist = self.session.worklist
        self._steps.setVisible(worklist.folder is not None)
        self.widget.setVisible(bool(worklist.folder or worklist.notice or self.problem.text))
        self.progress.setValue(int(100 * worklist.progress.fraction))
        self.progress.setFormat(worklist.progress.text)
        self.previous.setEnabled(worklist.has_previous)
        self.next.setEnabled(worklist.folder is not None)
        self.next.setText(with_key("Next case" if worklist.case else "Resume", "next_case"))
        show_text(self.note, worklist.notice)
        self.reopen.setVisible(worklist.rescored)


class AuditSection(Section):
    """The folder's audit sample, and the calibration that comes of it."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(session, "Audit sample")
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
        audit = self.session.worklist.audit
        self.widget.setVisible(audit is not None and self.session.worklist.has_scores)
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
        asking(self.session.worklist.draw_audit, self.size.value)

    def _apply(self) -> None:
        self.session.worklist.apply_calibration(
            _chosen_path(self.calibration, "a calibration's file")
        )


def _chosen_path(edit: ctk.ctkPathLineEdit, what: str) -> Path:
    if not (path := edit.currentPath.strip()):
        raise InputError(f"Choose {what} first.")
    return Path(path).expanduser().absolute()


def _login_name() -> str:
    # The user then types a name.
    with contextlib.suppress(ImportError, KeyError, OSError):
        return getpass.getuser()
    return ""
