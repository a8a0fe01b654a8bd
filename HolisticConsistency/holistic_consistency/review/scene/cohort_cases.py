"""Listing a result folder, and going from case to case without losing edits."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.decisions import Decision, read_decisions
from holistic_consistency.results.outcome import Outcome, outcome_of
from holistic_consistency.results.row import Row
from holistic_consistency.results.scans import ScanFinder, ScanMissingError
from holistic_consistency.review import background
from holistic_consistency.review.audit_progress import AuditProgress
from holistic_consistency.review.query import AUDIT_SAMPLE, Query, Tally
from holistic_consistency.review.scene.autosave import Autosave
from holistic_consistency.review.scene.changes import Changes
from holistic_consistency.review.scene.workbench import UnsavedEditsError, Workbench
from holistic_consistency.review.shared_list import SharedList

# What leaving a case does with unsaved edits: raise UnsavedEditsError so that the front end can
# ask, keep them as a draft for later, or discard them.
Unsaved = Literal["ask", "keep", "discard"]


class CaseClaimedError(HolisticConsistencyError):
    """A colleague has the case open. Ask the user, then open it with `anyway`."""


class CohortCases:
    """The part of `CohortReview` that decides nothing."""

    def __init__(self, workbench: Workbench, *, reviewer: str = "") -> None:
        self.workbench = workbench
        self._changes = Changes()
        self.on_change = self._changes.listeners
        self._lacks_scan: str | None = None
        self._reviewer = " ".join(reviewer.split())
        self._list: SharedList | None = None
        self._scans = ScanFinder()
        self._open: Autosave | None = None
        self._history: list[Decision] = []
        self._outcome: Outcome | None = None
        # The IDs of the decisions that the mask on show has taken into account.
        self._known: set[str] = set()
        self._rejected: tuple[object, list[str]] = None, []
        self._last_seen: Decision | None = None
        self._message: str | None = None
        workbench.on_change.append(self._follow_workbench)
        workbench.before_leaving.append(self._on_leaving)

    @property
    def reviewer(self) -> str:
        return self._reviewer

    def set_reviewer(self, name: str) -> None:
        """Call it when the name is complete, not on each key. Opening a case needs one."""
        name = " ".join(name.split())
        if self._open and not name:
            raise InputError("A case is open, so your name can't be empty.")
        if name == self._reviewer:
            return
        with self._changes:
            self._reviewer = name
            if self._open:
                self._open.set_reviewer(name)
            if self._list:
                self._list.set_reviewer(name)

    def open_folder(
        self, folder: Path, *, scans: Path | None = None, unsaved: Unsaved = "ask"
    ) -> None:
        """List a result folder, with the reviewer's last query. `resume` then opens a case."""
        with self._changes:
            finder = ScanFinder(scans)
            listed = SharedList(Path(folder).expanduser().absolute(), self._reviewer)
            try:
                self.close_folder(unsaved=unsaved)
            except BaseException:
                listed.close()
                raise
            self._list, self._scans = listed, finder

    def close_folder(self, *, unsaved: Unsaved = "ask") -> None:
        with self._changes:
            if self._open:
                self._leave(unsaved)
            if self._list:
                self._list.close()
            self._list, self._message, self._lacks_scan = None, None, None
            self.workbench.read_ahead(None)

    def set_scans(self, folder: Path) -> None:
        """Also look for scans in and under this folder, and retry the case that lacked its own."""
        with self._changes:
            self._scans = ScanFinder(folder)
            if self._lacks_scan:
                self.open_case(self._lacks_scan)

    @property
    def needs_scans(self) -> bool:
        """Whether the last case's scan was not found. Ask for a folder, and call `set_scans`."""
        return self._lacks_scan is not None

    @property
    def folder(self) -> Path | None:
        return self._list.folder if self._list else None

    @property
    def rows(self) -> tuple[Row, ...]:
        """Sorted and filtered. It stays the very same tuple until a row changes."""
        return self._list.rows if self._list else ()

    @property
    def query(self) -> Query:
        return self._list.query if self._list else Query()

    def set_query(self, query: Query) -> None:
        with self._changes:
            self._listed.set_query(query)

    @property
    def structures(self) -> tuple[str, ...]:
        """The choices for `Query.structure`."""
        return self._list.structures if self._list else ()

    @property
    def progress(self) -> Tally:
        """Of the whole folder, whatever the filter."""
        return self._list.tally if self._list else Tally.of([])

    @property
    def cautions(self) -> list[str]:
        """What makes this folder's ranking misleading."""
        return self._list.cautions if self._list else []

    @property
    def order_text(self) -> str:
        """What `rows` are ordered by, such as "most doubtful first, by combined score"."""
        return self._list.order_text if self._list else ""

    @property
    def has_estimates(self) -> bool:
        """Whether `Row.figure` is an estimated Dice, and not a combined score."""
        return self._list is not None and self._list.has_estimates

    @property
    def audit(self) -> AuditProgress | None:
        """None only if no folder is open."""
        return self._list.audit if self._list else None

    def draw_audit(self, size: int) -> None:
        """Draw the folder's audit sample or enlarge it, and list it alone. Ask first."""
        with self._changes:
            self._listed.draw_audit(size)
            self._listed.set_query(Query(status=AUDIT_SAMPLE))

    def refresh(self) -> None:
        """Read the whole folder again. `tick` does so too, a little at a time."""
        with self._changes:
            self._listed.refresh()
            self._reread()

    @property
    def case(self) -> str | None:
        """The name of the open case."""
        return self._open.state.folder.name if self._open else None

    @property
    def row(self) -> Row | None:
        """The open case's row, even if the filter hides it."""
        return self._list.get(self.case) if self._list and self.case else None

    def open_case(self, case: str, *, unsaved: Unsaved = "ask", anyway: bool = False) -> None:
        """Raises CaseClaimedError unless `anyway`, and for a failed case, the reason."""
        with self._changes, self.workbench.as_one_change:
            self._check_name()
            row = self._listed.reread(case)
            if not row.can_open:
                raise InputError(f"{case} has no result to review. {row.notes}")
            if row.claimed_by and not anyway:
                raise CaseClaimedError(f"{row.claimed_by} has {case} open.")
            self._leave(unsaved)
            self._listed.claim(case)
            self._show(case)

    def resume(self, *, unsaved: Unsaved = "ask") -> bool:
        """Open the case where this reviewer stopped, or the first to review. False if none."""
        return self._open_first(self._listed.to_resume(), unsaved)

    def next_case(self, *, unsaved: Unsaved = "ask") -> bool:
        """Open the next listed case that is to review and free. False if there is none.

        Under a filter for decided cases, such as "disputed", it goes through those instead.
        """
        return self._open_first(self._listed.upcoming(but=self.case), unsaved)

    @property
    def has_previous(self) -> bool:
        return bool(self._list and self._list.previous(self.case))

    def previous_case(self, *, unsaved: Unsaved = "ask", anyway: bool = False) -> bool:
        """Go back through the cases that were open, decided or not. False at the first."""
        case = self._listed.previous(self.case)
        if case:
            with self._changes:
                self.open_case(case, unsaved=unsaved, anyway=anyway)
                self._listed.went_back()
        return bool(case)

    def close(self) -> None:
        """On exit, before the workbench's: unsaved edits become a draft, and the claim ends."""
        self.on_change.clear()
        self._on_leaving()
        self.close_folder()
        with contextlib.suppress(ValueError):
            self.workbench.before_leaving.remove(self._on_leaving)
            self.workbench.on_change.remove(self._follow_workbench)

    @property
    def _listed(self) -> SharedList:
        if self._list is None:
            raise InputError("No result folder is open. Choose one that `score` wrote.")
        return self._list

    def _check_name(self) -> None:
        if not self._reviewer:
            raise InputError("Give your name first, so that colleagues see who has a case open.")

    def _open_first(self, cases: Iterable[str], unsaved: Unsaved) -> bool:
        with self._changes, self.workbench.as_one_change:
            self._check_name()
            for case in cases:
                self._leave(unsaved)
                # Claimed first and checked again, as a colleague may be doing the same.
                if self._listed.claim(case):
                    self._show(case)
                    return True
                self._listed.claim(None)
            self._message = "No other listed case is waiting for review."
            return False

    def _leave(self, unsaved: Unsaved) -> None:
        if unsaved == "keep" and self.workbench.has_unsaved_edits:
            if self._open is None:
                raise UnsavedEditsError(
                    "These edits are not on a case of this folder. Accept, reject or discard them."
                )
            self._open.set_aside()
        self.workbench.close_case(discard=unsaved == "discard")

    def _show(self, case: str) -> None:
        listed = self._listed
        self._message, self._lacks_scan, listed.cursor = None, None, case
        try:
            folder = case_folder(listed.folder, case)
            self.workbench.open_case(folder, scans=self._scans, reviewer=self._reviewer)
        except BaseException as error:
            self._lacks_scan = case if isinstance(error, ScanMissingError) else None
            listed.claim(None)
            raise
        self._open = Autosave(self.workbench, self._reviewer)
        listed.visit(case)
        self._reread()
        self._known = {decision.id for decision in self._history}
        background.rest()

    def _read_ahead(self) -> None:
        """The case on show has the processor to itself until its hot spots are there."""
        opened = self.workbench.opened
        if self._open and self._list and opened and opened.live.done():
            case = self._list.likely_next(but=self.case)
            folder = case_folder(self._list.folder, case) if case else None
            self.workbench.read_ahead(folder, self._scans)

    def _reread(self) -> None:
        if self._open and self._list:
            folder = self._open.state.folder
            self._history, self._last_seen = read_decisions(folder), self.workbench.decision
            self._outcome = outcome_of(Case(folder, self._open.state.result))
            with contextlib.suppress(HolisticConsistencyError):
                row, state = self._list.reread(folder.name), self._open.state
                if row.cells != Row.of(row.case, state.result).cells:
                    state.take_estimate()

    def _on_leaving(self) -> None:
        """However the result leaves: for the next case, a new run, or with its scene."""
        left, self._open, self._history = self._open, None, []
        if left and self._list:
            left.finish()
            self._message = left.problem
            self._list.claim(None)
            with contextlib.suppress(HolisticConsistencyError):
                self._list.reread(left.state.folder.name)

    def _follow_workbench(self) -> None:
        with self._changes:
            if self._open:
                self._open.follow()
                if self.workbench.decision != self._last_seen:
                    self._reread()
