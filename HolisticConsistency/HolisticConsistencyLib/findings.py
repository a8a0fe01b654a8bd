"""What may be wrong and where, and the ready-made corrections of the current finding."""

import qt

from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.display import ListedFinding
from holistic_consistency.review.session import ReviewSession
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.keys import with_key
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import (
    NO_COLOR,
    SERIOUS_COLOR,
    Choice,
    arrow,
    button,
    column,
    fit_rows,
    plain_label,
    plain_tip,
    row,
    set_cell,
    swatch,
    table_of,
)

_MOST_ROWS = 3


class FindingSection(Section):
    """`more` holds the list and the versions, to be placed under the decision."""

    def __init__(self, session: ReviewSession, editor: Editor) -> None:
        super().__init__(session)
        findings, corrections = session.findings, session.corrections
        self._editor = editor
        self._listed: list[ListedFinding] | None = None
        self._current: int | None = None
        self.line = plain_label()
        # Two lines' room, so that the buttons stay under the mouse.
        self.line.setMinimumHeight(2 * self.line.fontMetrics().height() + 2)
        self.previous = arrow(qt.Qt.LeftArrow, "Previous finding")
        self.next = button(
            with_key("Next finding", "next_finding"), "Move all views to the next finding."
        )
        self.dismiss = button("", "A dismissed finding is passed over, for your colleagues too.")
        self.fix = button("", "")
        self.apply_fix = button("Apply", "Draw what is previewed into the mask.")
        self.table = table = table_of(("Findings, most serious first", ""), left_aligned=2)
        table.setColumnWidth(1, round(4.5 * table.fontMetrics().height()))
        # Two lines hold most sentences.
        table.setWordWrap(True)
        table.verticalHeader().setDefaultSectionSize(2 * table.fontMetrics().height() + 5)
        self.versions = Choice(lambda version: self.attempt(corrections.preview, version))
        self.versions.widget.setToolTip("Shows one version of this place as an outline.")
        self.change = plain_label()
        self.previous_version = arrow(qt.Qt.LeftArrow, "Previous version")
        self.next_version = arrow(qt.Qt.RightArrow, "Next version")
        self.adopt = button("Adopt this version", "Draw it into the mask, in this box only.")
        self.undo = button("Undo", "Undo the last fix, adoption or stroke.")
        # Apply is not where Fix was, so that a double click can't skip the preview.
        self._steps = row(
            self.fix, self.apply_fix, self.dismiss, self.previous, self.next, stretched=self.next
        )
        self._versions = column(
            row(self.versions.widget, self.previous_version, self.next_version), self.change
        )
        self.add(self._steps, self.line)
        self.more = column(table, self._versions, row(self.adopt, self.undo))

        for widget, action in (
            (self.previous, findings.previous),
            (self.next, findings.next),
            (self.dismiss, self._switch_dismissal),
            (self.fix, self._switch_preview),
            (self.apply_fix, corrections.apply_fix),
            (self.previous_version, corrections.previous_version),
            (self.next_version, corrections.next_version),
            (self.adopt, corrections.adopt),
            (self.undo, editor.undo),
        ):
            widget.clicked.connect(self.handler(action))
        # The second is for the Enter key.
        for signal in (table.cellClicked, table.cellActivated):
            signal.connect(lambda line: self.attempt(findings.go_to, line + 1))

    def show_result(self, result: CaseResult) -> None:
        self._listed = self._current = None

    def refresh(self) -> None:
        findings, corrections = self.session.findings, self.session.corrections
        listed, current, previews = findings.listed, findings.current, corrections.is_fix_on_show
        self.line.setText(f"Preview. {corrections.change}." if previews else findings.line)
        self._steps.setVisible(bool(listed))
        for widget in (self.previous, self.next):
            widget.setEnabled(not all(one.dismissed for one in listed))
        self.dismiss.setText("Bring back" if current and current.dismissed else "Dismiss")
        self.dismiss.setEnabled(current is not None)
        self.dismiss.setVisible(not previews)
        self.fix.setText("Cancel" if previews else "Fix\N{HORIZONTAL ELLIPSIS}")
        self.fix.setToolTip(plain_tip(f"{corrections.fix}. You see a preview first."))
        self.fix.setVisible(previews or corrections.fix is not None)
        self.apply_fix.setVisible(previews)
        self._show_list(listed, current.number if current else None)
        self._show_versions()
        self.undo.setEnabled(self._editor.is_attached)

    def _show_list(self, listed: list[ListedFinding], current: int | None) -> None:
        table = self.table
        table.setVisible(bool(listed))
        if listed != self._listed:
            self._listed = listed
            table.setRowCount(len(listed))
            fit_rows(table, min(len(listed), _MOST_ROWS))
            for line, one in enumerate(listed):
                sentence = set_cell(table, line, 0, one.finding.text)
                is_urgent = one.finding.is_serious and not one.dismissed
                sentence.setIcon(swatch(SERIOUS_COLOR if is_urgent else NO_COLOR))
                sentence.setToolTip(plain_tip(one.finding.text))
                set_cell(table, line, 1, "".join(one.marks[-1:]))
        table.clearSelection()
        if current:
            for index in (0, 1):
                table.item(current - 1, index).setSelected(True)
            if current != self._current:
                table.scrollToItem(table.item(current - 1, 0))
        self._current = current

    def _show_versions(self) -> None:
        corrections = self.session.corrections
        versions, version = corrections.versions, corrections.version
        self.versions.show(
            {None: "Look at the members' versions"} | {each.id: each.name for each in versions},
            version.id if version else None,
            colors={each.id: each.color for each in versions},
        )
        for widget in (self._versions, self.adopt):
            widget.setVisible(bool(versions))
        self.change.setText(corrections.change if version else "The arrows step through them.")
        self.adopt.setEnabled(version is not None)

    def _switch_dismissal(self) -> None:
        if current := self.session.findings.current:
            self.session.findings.set_dismissed(current.number, not current.dismissed)

    def _switch_preview(self) -> None:
        corrections = self.session.corrections
        if corrections.is_fix_on_show:
            corrections.preview(None)
        else:
            corrections.preview_fix()
