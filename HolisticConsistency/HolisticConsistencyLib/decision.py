"""Accept, edit or reject."""

from collections.abc import Callable

import qt

from holistic_consistency.results.decisions import Decision, Verdict, describe_decision
from holistic_consistency.results.record import CaseResult
from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.section import Section, may_drop_edits
from HolisticConsistencyLib.widgets import INFORMATION, button, notice, plain_label, row, show_text


class DecisionSection(Section):
    """`on_editor` is told whenever the editor opens (True) or closes (False)."""

    def __init__(self, workbench: Workbench, on_editor: Callable[[bool], None]) -> None:
        super().__init__(workbench, "Your decision")
        self._on_editor = on_editor
        self.comment = qt.QLineEdit()
        self.comment.setPlaceholderText("Comment (optional)")
        self.accept = button("Accept", "Save the mask as accepted, with your edits if any.")
        self.edit = button("Edit", "Correct a copy of the mask in the Segment Editor.")
        self.reject = button("Reject", "Save the mask as rejected.")
        self.discard = button("Discard edits", "Drop the edits that are not saved.")
        self._edit_row = row(plain_label("Edits are not saved until you decide."), self.discard)
        # Comparing voxels is too slow for every refresh, so it is done as the editor closes.
        self._unsaved = False
        self.discard.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        self.saved = notice(INFORMATION)
        self.editor = Editor()
        for widget in (self.accept, self.edit, self.reject):
            widget.setMinimumHeight(30)
        # What went wrong belongs by the buttons, not under the long editor.
        buttons = row(self.accept, self.edit, self.reject)
        self.add(
            self.comment, buttons, self.problem, self.saved, self._edit_row, self.editor.widget
        )

        self.accept.clicked.connect(self.handler(self._decide, "accepted"))
        self.reject.clicked.connect(self.handler(self._decide, "rejected"))
        self.edit.clicked.connect(self.handler(self._toggle_editor))
        self.discard.clicked.connect(self.handler(self._discard))

    def show_result(self, result: CaseResult) -> None:
        self.close_editor()
        self._unsaved = self.workbench.edit_node is not None and self.workbench.has_unsaved_edits
        self.comment.setText("")

    def refresh(self) -> None:
        workbench = self.workbench
        if workbench.edit_node is None or workbench.volume_node is None:
            self.close_editor()
        self.edit.setText("Close editor" if self.editor.is_open else "Edit")
        unsaved = self._unsaved and workbench.edit_node is not None
        editing = self.editor.is_open or unsaved
        self._edit_row.setVisible(editing)
        # An earlier decision would seem to cover the new edits.
        decision = None if editing else workbench.decision
        show_text(self.saved, self._describe(decision) if decision else None)

    def close_editor(self) -> None:
        if self.editor.is_open:
            self.editor.close()
            self._on_editor(False)
            self._unsaved = self.workbench.has_unsaved_edits
            self.refresh()

    def _toggle_editor(self) -> None:
        result = self.workbench.result
        if self.editor.is_open or result is None:
            self.close_editor()
            return
        self.editor.open(
            self.workbench.begin_editing(),
            self.workbench.volume_node,
            overlapping=any(len(structure.labels) > 1 for structure in result.structures),
        )
        self._on_editor(True)

    def _discard(self) -> None:
        if not self.workbench.has_unsaved_edits or may_drop_edits():
            self.close_editor()
            self.workbench.discard_edits()
            self._unsaved = False

    def _decide(self, verdict: Verdict) -> None:
        self.workbench.decide(verdict, comment=self.comment.text.strip())
        self.close_editor()
        self._unsaved = False

    def _describe(self, decision: Decision) -> str:
        comment = f"\nComment: {decision.comment}" if decision.comment else ""
        return f"{describe_decision(decision)}{comment}\nSaved in {self.workbench.folder}"
