"""Accept, edit or reject."""

from collections.abc import Callable
from time import monotonic

import qt

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.decisions import Verdict, describe_decision
from holistic_consistency.results.outcome import describe_outcome
from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.wording import AUDIT_TASK, DECLARATION
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.scan_autosave import ScanAutosave
from HolisticConsistencyLib.cases import after_asking
from HolisticConsistencyLib.editor import Editor
from HolisticConsistencyLib.previews import settle
from HolisticConsistencyLib.section import Section, may_drop_edits
from HolisticConsistencyLib.widgets import (
    INFORMATION,
    WARNING,
    Choice,
    button,
    notice,
    plain_label,
    row,
    show_text,
)


class DecisionSection(Section):
    """`on_editor` is called whenever this section opens or closes the editor."""

    def __init__(
        self,
        cohort: CohortReview,
        autosave: ScanAutosave,
        editor: Editor,
        on_editor: Callable[[], None],
    ) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._autosave = autosave
        self._on_editor = on_editor
        self._structure: str | None = None
        # The second half of a double click must not judge what has only just come up.
        self.pause_seconds = 0.4
        self._paused_until = 0.0
        self.editor = editor
        self.scope = Choice(lambda name: self.attempt(self._limit_to, name))
        self.scope.widget.setToolTip("What your decision covers.")
        self.comment = qt.QLineEdit()
        self.comment.setPlaceholderText("Comment (optional)")
        self.accept = button("Accept", "Save it, with your edits if any.")
        self.edit = button("Edit", "Correct a copy of the mask in the Segment Editor.")
        self.reject = button("Reject", "Save it as rejected.")
        self.discard = button("Discard edits", "Drop the edits that are not part of a decision.")
        self.discard.setSizePolicy(qt.QSizePolicy.Fixed, qt.QSizePolicy.Fixed)
        self.take_back = button("Take back the last decision", "Its edits come back, unsaved.")
        self.take_new = button("Take the new run's mask", "It counts once you accept it.")
        self.stored = plain_label()
        self.unsaved = plain_label()
        self._edit_row = row(self.unsaved, self.discard)
        self.saved = notice(INFORMATION)
        self.dispute = notice(WARNING)
        self.not_autosaved = notice(WARNING)
        self.settle = qt.QCheckBox("Settle it: my decision overrules the others")
        self.in_full = qt.QCheckBox(DECLARATION)
        self.in_full.setToolTip(AUDIT_TASK)
        for widget in (self.accept, self.edit, self.reject):
            widget.setMinimumHeight(32)
        self.add(
            self.in_full,
            row(self.accept, self.edit, self.reject, even=True),
            row(self.scope.widget, self.comment, even=True),
            self.problem,
            self.stored,
            self.not_autosaved,
            self.dispute,
            self.settle,
            self.saved,
            self._edit_row,
            self.take_new,
            self.take_back,
        )

        self.accept.clicked.connect(self.handler(self._decide, "accepted"))
        self.reject.clicked.connect(self.handler(self._decide, "rejected"))
        self.edit.clicked.connect(self.handler(self._toggle_editor))
        self.discard.clicked.connect(self.handler(self._discard))
        take = self.workbench.take_scored_mask
        self.take_new.clicked.connect(self.handler(self.replacing_edits, take))
        self.take_back.clicked.connect(self.handler(self._take_back))
        self.comment.textChanged.connect(lambda text: cohort.set_comment(text))
        self.comment.returnPressed.connect(lambda: self.comment.clearFocus())

    def show_result(self, result: CaseResult) -> None:
        self._structure = None
        self.comment.setText(self._cohort.comment)
        self.settle.setChecked(False)
        self.in_full.setChecked(False)

    def refresh(self) -> None:
        cohort, result = self._cohort, self.workbench.result
        verdicts = cohort.structure_verdicts
        titles: dict[str | None, str] = {None: "Decide on the whole case"}
        listed = list(result.weakest_first) if result else []
        # One that a new run doesn't find may have to be decided again.
        rejected = cohort.rejected_structures
        listed += [one for one in result.structures if one.name in rejected] if result else []
        for name in (structure.name for structure in listed):
            titles[name] = f"{name} ({verdicts[name]})" if name in verdicts else f"Only {name}"
        self.scope.show(titles, self._structure)
        self.stored.setText(cohort.what_accept_stores(self._structure))
        state = self.workbench.state
        self.take_new.setVisible(state is not None and state.is_from_earlier_run)
        self.take_back.setVisible(cohort.can_take_back)
        if cohort.case and self.comment.text != cohort.comment:
            self.comment.setText(cohort.comment)
        self.in_full.setVisible(cohort.is_audit_case)
        self.edit.setText("Close editor" if self.editor.is_open else "Edit")
        unsaved = self.workbench.may_have_unsaved_edits
        self._edit_row.setVisible(self.editor.is_open or unsaved)
        draft = " A draft is autosaved." if unsaved and self._autosave.autosaved else ""
        self.unsaved.setText(f"Edits are not saved until you decide.{draft}")
        show_text(self.not_autosaved, self._autosave.problem)

        outcome = cohort.outcome
        disputed = outcome is not None and outcome.status == "disputed"
        show_text(self.dispute, describe_outcome(outcome) if outcome and disputed else None)
        self.settle.setVisible(disputed)
        # An earlier decision would seem to cover the new edits.
        show_text(self.saved, None if unsaved or disputed else self._standing())

    def _standing(self) -> str | None:
        if (outcome := self._cohort.outcome) is not None:
            untouched = outcome.status == "unreviewed" and not outcome.unreadable
            return None if untouched else describe_outcome(outcome)
        if (decision := self.workbench.decision) is None:
            return None
        comment = f"\nComment: {decision.comment}" if decision.comment else ""
        return f"{describe_decision(decision)}{comment}\nSaved in {self.workbench.folder}"

    def _limit_to(self, structure: str | None) -> None:
        self._structure = structure
        if structure is not None:
            self.workbench.jump_to(structure)

    def _toggle_editor(self) -> None:
        if self.editor.is_open:
            self.editor.close()
        else:
            self.editor.open()
        self._on_editor()

    def _discard(self) -> None:
        if not self.workbench.has_unsaved_edits or may_drop_edits():
            self.editor.discard_previews()
            self.editor.detach()
            self.workbench.discard_edits()

    def _take_back(self) -> None:
        self.editor.close()
        self._on_editor()
        after_asking(self._cohort, self._cohort.take_back)

    def _decide(self, verdict: Verdict) -> None:
        cohort, structure, comment = self._cohort, self._structure, self.comment.text.strip()
        if monotonic() < self._paused_until:
            return
        if not cohort.reviewer:
            raise InputError("Give your name under Reviewer first. It is stored with the decision.")
        if not settle(self.editor.previews):
            return
        if cohort.case is None:
            self.workbench.decide(
                verdict, reviewer=cohort.reviewer, comment=comment, structure=structure
            )
        else:
            cohort.decide(
                verdict,
                structure=structure,
                comment=comment,
                settle=self.settle.checked,
                corrected_in_full=self.in_full.checked,
            )
        # A new case has reset it by now.
        if self._structure is not None:
            self._structure = next(iter(cohort.undecided_structures), None)
        self.comment.setText(cohort.comment)
        self.comment.clearFocus()
        self.settle.setChecked(False)
        self.in_full.setChecked(False)
        self.editor.close()
        self._on_editor()
        if cohort.case is not None:
            self._paused_until = monotonic() + self.pause_seconds
