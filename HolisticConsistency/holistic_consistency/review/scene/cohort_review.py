"""All that a front end can do with a result folder: list, open, decide and move on."""

from pathlib import Path

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.results.audit import why_not_corrected
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.decisions import Decision, Verdict, is_by
from holistic_consistency.results.estimates.applying import apply_calibration
from holistic_consistency.results.estimates.text import EstimateText, appraise
from holistic_consistency.results.outcome import Outcome, rejections_by, that_count
from holistic_consistency.results.record import FAILED
from holistic_consistency.review.deciding import what_accept_stores
from holistic_consistency.review.drafts import DraftOffer
from holistic_consistency.review.scene.autosave import Autosave
from holistic_consistency.review.scene.cohort_cases import CohortCases, Unsaved

TICK_SECONDS = 0.5


class CohortReview(CohortCases):
    """A result folder, reviewed on a workbench. Call `tick` every TICK_SECONDS.

    An action that can't be done raises a HolisticConsistencyError, to be shown as it is. Every
    function in `on_change` is called after any change, the workbench's included. The properties
    read no files.
    """

    @property
    def notice(self) -> str | None:
        """What the reviewer should know now: a failing autosave, a colleague, the list's end."""
        notices = [self._message, self._list.problem if self._list else None]
        if self._open:
            notices.append(self._open.problem)
            if (row := self.row) and row.claimed_by:
                notices.append(f"{row.claimed_by} has this case open too.")
            if row and row.can_open and row.status == FAILED:
                notices.append(f"The latest run failed, so this is the one before. {row.notes}")
            if self.rescored:
                notices.append(
                    "This case has been scored again, or removed, so this is its earlier result. "
                    "Reopen it: unsaved edits are kept as a draft."
                )
        return " ".join(filter(None, notices)) or None

    @property
    def appraisal(self) -> EstimateText:
        """What to say of the result on show beside its HC, even if it is of no open folder."""
        bench, row = self.workbench, self.row
        if bench.result is None:
            return EstimateText()
        return appraise(
            bench.result,
            rank=self._listed.rank(row) if row and not self.rescored else None,
            edited=bench.may_differ_from_scored,
            withheld=bool(row and row.to_correct),
        )

    @property
    def is_audit_case(self) -> bool:
        """Whether to offer the declaration "corrected in full". Never tick it for the user."""
        return self.row is not None and self.row.audit is not None

    def apply_calibration(self, calibration: Path) -> None:
        """Give every case its estimate. The open case stays open, with its edits."""
        folder = self._listed.folder
        with self._changes:
            try:
                apply_calibration(folder, calibration)
            finally:
                self.refresh()
            self._message = (
                "Every case has its estimate. For a report.html that shows them, run "
                '"holistic-consistency estimate".'
            )

    @property
    def rescored(self) -> bool:
        """Whether the folder no longer holds the run on show. Offer `reopen`."""
        state = self._open.state if self._open else None
        return state is not None and not self._listed.holds(state.folder.name, state.result.run)

    def reopen(self) -> None:
        """Show the open case's new result. Unsaved edits are kept, and come back as `draft`."""
        self.open_case(self._opened.state.folder.name, unsaved="keep", anyway=True)

    def decide(
        self,
        verdict: Verdict,
        *,
        structure: str | None = None,
        comment: str = "",
        advance: bool = True,
        settle: bool = False,
        corrected_in_full: bool = False,
    ) -> Decision:
        """Store a decision on the case or on one structure, with any edits, and move on.

        A structure's decision goes to the next undecided structure, and the last to the next case.
        `settle` ends a dispute: it overrules the colleagues' decisions in `history`. If this
        returns, the decision is stored; trouble with the next case appears in `notice`. An audit
        case that is accepted and still doesn't count as corrected in full stays open.
        """
        with self._changes:
            opened = self._opened
            result = opened.state.result
            if settle and structure is not None:
                raise InputError("Only a decision on the whole case can settle a dispute.")
            others = [item.id for item in self._history if not is_by(item, self._reviewer)]
            was_complete = not self.undecided_structures
            try:
                self._catch_up_with_other_windows()
                decision = self.workbench.decide(
                    verdict,
                    reviewer=self._reviewer,
                    comment=comment,
                    structure=structure,
                    overrules=others if settle else (),
                    corrected_in_full=corrected_in_full,
                    estimate_withheld=bool(self.row and self.row.to_correct),
                )
            except HolisticConsistencyError:
                if self._open is opened:
                    opened.save_if_needed()
                raise
            finally:
                self._reread()
            self._message, opened.comment = None, ""
            opened.save_comment()
            self._known.add(decision.id)
            # The scene can be closed while a decision is being stored.
            if self._open is not opened:
                return decision
            row = self.row
            if row and row.to_correct and (verdict, structure) == ("accepted", None):
                self._message = (
                    "Your decision is stored, but does not count for the audit yet. "
                    f"{why_not_corrected(row.outcome)}"
                )
                return decision
            left = self.undecided_structures
            try:
                if advance and structure is not None and left:
                    self.workbench.jump_to(left[0])
                elif advance and (structure is None or not was_complete):
                    self.next_case()
            except HolisticConsistencyError as error:
                self._message = f"The decision on {result.case} is stored. {error}"
            if row and row.to_correct and (verdict, structure) == ("rejected", None):
                pending = f"{result.case} is rejected, but the audit still needs it corrected."
                self._message = " ".join(filter(None, (pending, self._message)))
            if corrected_in_full and self._listed.audit.is_complete:
                self._message = self._listed.audit.next_step
            return decision

    def what_accept_stores(self, structure: str | None) -> str:
        """The sentence for beside the button, even if the result on show is of no open folder."""
        if (state := self.workbench.state) is None:
            return ""
        counting = that_count(self._history, self.outcome or Outcome())
        own = [item for item in counting if is_by(item, self._reviewer)]
        names = {one.name for one in state.result.weakest_first}
        waiting = set(names)
        for item in own:
            if item.structure is None:
                waiting = set(names) if item.verdict == "rejected" else set()
            waiting -= {item.structure}
        return what_accept_stores(
            state.result,
            self.rejected_structures,
            structure,
            len(waiting - {structure}),
            is_shared=len(own) < len(counting),
        )

    @property
    def rejected_structures(self) -> list[str]:
        """By this reviewer, on any run. It reads files only after a change."""
        if (state := self.workbench.state) is None:
            return []
        key = (state, state.decision, self._reviewer, self._history)
        if self._rejected[0] != key:
            case = Case(state.folder, state.result)
            self._rejected = key, list(rejections_by(case, self._reviewer))
        return self._rejected[1]

    @property
    def comment(self) -> str:
        """What is typed for the next decision. It stays with the open case until then."""
        return self._open.comment if self._open else ""

    def set_comment(self, text: str) -> None:
        if self._open:
            self._open.comment = text

    @property
    def can_take_back(self) -> bool:
        last = self.workbench.last_decided
        if last is None or not is_by(last[1], self._reviewer):
            return False
        is_listed = self.folder is not None and last[0] == case_folder(self.folder, last[0].name)
        return is_listed or last[0] == self.workbench.folder

    def take_back(self, *, unsaved: Unsaved = "ask") -> None:
        """Withdraw the last decision made here. Its case opens, with its edits and comment."""
        if not (self.can_take_back and (last := self.workbench.last_decided)):
            raise InputError("You have made no decision here that could be taken back.")
        folder, decision = last
        with self._changes:
            if folder != self.workbench.folder:
                self.open_case(folder.name, unsaved=unsaved, anyway=True)
            self.workbench.take_back(decision)
            self._reread()
            self.set_comment(self.comment or decision.comment)
            if self._open:
                self._open.save_if_needed()

    @property
    def outcome(self) -> Outcome | None:
        """What the open case's decisions add up to. See `describe_outcome`."""
        return self._outcome if self._open else None

    @property
    def history(self) -> list[Decision]:
        """All decisions on the open case, newest first. `outcome.earlier` don't count."""
        return self._history[::-1]

    @property
    def structure_verdicts(self) -> dict[str, Verdict]:
        """This reviewer's standing verdicts on single structures of the mask on show."""
        if not (outcome := self.outcome):
            return {}
        own = [item for item in that_count(self._history, outcome) if is_by(item, self._reviewer)]
        return {item.structure: item.verdict for item in own if item.structure}

    @property
    def undecided_structures(self) -> list[str]:
        """Weakest first."""
        scored = self._open.state.result.weakest_first if self._open else []
        decided = self.structure_verdicts
        return [structure.name for structure in scored if structure.name not in decided]

    def show_decision(self, decision: Decision) -> None:
        """Put the mask of a decision in `history` on show. Raises UnsavedEditsError."""
        self.workbench.build_on(decision)

    @property
    def draft(self) -> DraftOffer | None:
        """Autosaved edits that this reviewer left in the open case. Show its `text`, and ask."""
        return self._open.offer if self._open else None

    def restore_draft(self) -> None:
        """They become unsaved edits again. Raises UnsavedEditsError if there are others."""
        with self._changes:
            self._opened.restore()
            self._reread()

    def discard_draft(self) -> None:
        with self._changes:
            self._opened.discard_offer()
            self._reread()

    @property
    def autosaved(self) -> bool:
        """Whether a crash now would lose no edit."""
        return self._open is None or self._open.is_current

    def tick(self) -> None:
        """Autosave, renew the claim, follow colleagues and read ahead. It never raises."""
        before = (self.notice, self.autosaved)
        self.workbench.poll()
        if self._open:
            self._open.tick()
        changed = self._list is not None and self._list.tick()
        if changed:
            self._reread()
        self._read_ahead()
        if changed or before != (self.notice, self.autosaved):
            self._changes.notify()

    def _catch_up_with_other_windows(self) -> None:
        """A reviewer can't dispute their own word, so the older window would replace it unseen."""
        listed = {item.id for item in self._history}
        self._reread()
        own = [item for item in self._history if is_by(item, self._reviewer)]
        if any(item.structure and item.id not in listed for item in own):
            raise InputError(
                "You have just decided on a structure of this case in another window. Check what "
                "Accept stores, and decide again."
            )
        if not own or own[-1].id in self._known:
            return
        shown, result = self.workbench.decision, self._opened.state.result
        hashes = {one.edited_mask_sha256 if one else None for one in (own[-1], shown)}
        if len(hashes) > 1 and own[-1].is_on(result.run, result.mask_key):
            self.workbench.move_edits_onto(own[-1])
            self._known.add(own[-1].id)
            raise InputError(
                "You have decided on this case in another window. Its edits are now on screen, "
                "together with these. Check the mask, and decide again."
            )

    @property
    def _opened(self) -> Autosave:
        if self._open is None:
            raise InputError("No case is open. Choose one from the worklist.")
        return self._open
