"""The worklist as a reviewer sees it: its rows, their order and filters, and the progress made."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.outcome import REVIEW_TITLES, Outcome, ReviewStatus
from holistic_consistency.results.record import FAILED, NOTHING_FOUND, SCORED
from holistic_consistency.results.wording import COMBINED_TITLE, describe_estimate, format_score
from holistic_consistency.results.worklist import (
    StructureScores,
    WorklistEntry,
    most_doubtful_first,
)

Order = Literal["score", "structure", "status", "name"]
ORDER_TITLES: dict[Order, str] = {
    "score": COMBINED_TITLE,
    "structure": "Weakest structure",
    "status": "Status",
    "name": "Name",
}
TO_REVIEW = "to review"
AUDIT_SAMPLE = "audit"
# What `Query.status` can be, besides None.
STATUS_TITLES: dict[str, str] = {
    TO_REVIEW: "To review",
    AUDIT_SAMPLE: "Audit sample",
    FAILED: "Failed",
    NOTHING_FOUND: "Nothing found",
    **{str(status): title for status, title in REVIEW_TITLES.items()},
}
_UNDECIDED = ("unreviewed", "earlier mask", "partly reviewed")
_STATUS_RANK = {status: rank for rank, status in enumerate(REVIEW_TITLES)}


@dataclass(frozen=True)
class Row:
    """`entry` has the scores, and in `notes` the warnings or why the case failed."""

    entry: WorklistEntry
    outcome: Outcome
    structures: StructureScores
    # A colleague who has the case open.
    claimed_by: str | None = None
    # Whether this reviewer has autosaved edits waiting in it.
    has_draft: bool = False
    # Its place in the audit sample, in the order drawn.
    audit: int | None = None
    # Whether a run is there to show. A failed one leaves the last, if someone had worked on it.
    has_run: bool = False

    @property
    def case(self) -> str:
        return self.entry.case

    @property
    def can_open(self) -> bool:
        return self.entry.status != FAILED or self.has_run

    @property
    def to_review(self) -> bool:
        return self.can_open and self.outcome.status in _UNDECIDED

    @property
    def to_correct(self) -> bool:
        """An audit case that isn't done. Its estimate would anchor the reviewer: don't show it."""
        return self.audit is not None and self.can_open and not self.outcome.corrected

    @property
    def figure(self) -> str:
        """The estimated Dice, or else the combined score, from which the estimate follows."""
        entry = self.entry
        if self.to_correct and (entry.calibration or entry.combined is not None):
            return "withheld"
        return format_score(entry.estimated_dice if entry.calibration else entry.combined)

    @property
    def suggestion(self) -> str:
        return "" if self.to_correct else self.entry.suggestion or ""

    @property
    def details(self) -> str:
        """All that the list knows of the case, in lines."""
        entry = self.entry
        lines = [self.case, self.status_text]
        if not self.to_correct:
            if estimate := entry.estimate:
                lines += [f"{describe_estimate(estimate)}, as scored: {entry.suggestion}"]
                lines += [entry.reason or ""]
            if entry.combined is not None:
                lines.append(f"{COMBINED_TITLE} {format_score(entry.combined)}")
        if entry.weakest_structure:
            lines.append(f"Weakest: {entry.weakest_structure}, {self.structure_figure(None)}")
        # A calibration's cautions can quote the score. The warnings show once the case is open.
        if not (self.to_correct and entry.calibration):
            lines.append(entry.notes)
        return "\n".join(filter(None, lines))

    @property
    def status_text(self) -> str:
        """For one status column, such as "Nothing found, accepted" or "Unreviewed, open by Ada"."""
        parts = [] if self.entry.status == SCORED else [self.entry.status]
        if self.can_open and not (parts and self.outcome.status == "unreviewed"):
            parts.append(REVIEW_TITLES[self.outcome.status].lower())
        if self.audit is not None:
            # First, where a narrow column still shows it.
            parts.insert(0, "audited" if self.outcome.corrected else "to audit")
        parts += [f"open by {self.claimed_by}"] * bool(self.claimed_by)
        parts += ["autosaved edits"] * self.has_draft
        parts += ["damaged decision"] * bool(self.outcome.unreadable)
        text = ", ".join(parts)
        return text[:1].upper() + text[1:]

    def score_of(self, structure: str | None) -> float | None:
        """That structure's ranking score, or with None the weakest one's."""
        return self.structures.get(structure) if structure else self.entry.weakest_score

    def structure_figure(self, structure: str | None) -> str:
        return format_score(None if self.to_correct else self.score_of(structure))


@dataclass(frozen=True)
class Query:
    """Which rows are listed, and in what order. Change one with `dataclasses.replace`."""

    order: Order = "score"
    descending: bool = False
    # A key of STATUS_TITLES.
    status: str | None = None
    # Only cases that have this structure. The order "structure" and `max_score` then use its score.
    structure: str | None = None
    # Only ranking scores up to this. A case with no score passes.
    max_score: float | None = None
    # Part of the case's name, in any letter case.
    text: str = ""

    def __post_init__(self) -> None:
        if self.order not in ORDER_TITLES:
            raise InputError(f"Sort by one of {', '.join(ORDER_TITLES)}, not {self.order!r}.")
        if self.status is not None and self.status not in STATUS_TITLES:
            raise InputError(f"Filter by one of {', '.join(STATUS_TITLES)}, not {self.status!r}.")

    def admits(self, row: Row) -> bool:
        score = row.score_of(self.structure) if self.structure else row.entry.ranking_score
        return (
            (self.status is None or _has_status(row, self.status))
            and (not self.structure or score is not None)
            and (self.max_score is None or score is None or score <= self.max_score)
            and self.text.strip().casefold() in row.case.casefold()
        )

    def sorted(self, rows: Iterable[Row]) -> list[Row]:
        """Failed and empty cases are the most doubtful of all."""

        def by_structure(row: Row) -> tuple[int, float, str]:
            score = row.score_of(self.structure)
            return most_doubtful_first(row.entry)[0], 2.0 if score is None else score, row.case

        keys: dict[Order, Callable[[Row], Any]] = {
            "score": lambda row: most_doubtful_first(row.entry),
            "structure": by_structure,
            "status": lambda row: (
                row.can_open,
                _STATUS_RANK[row.outcome.status],
                most_doubtful_first(row.entry),
            ),
            "name": lambda row: (row.case.casefold(), row.case),
        }
        if self._is_as_drawn:
            return sorted(rows, key=lambda row: row.audit or 0, reverse=self.descending)
        return sorted(rows, key=keys[self.order], reverse=self.descending)

    def describe_order(self, basis: str) -> str:
        """Such as "most doubtful first, by combined score". `basis` is `ranking_basis`."""
        reverse = ", reversed" * self.descending
        if self._is_as_drawn:
            return f"in the order drawn{reverse}"
        if self.order in ("status", "name"):
            return f"by {self.order}{reverse}"
        first = f"{'least' if self.descending else 'most'} doubtful first"
        if self.order == "score":
            return f"{first}, by {basis}"
        return f"{first}, by {basis} of {self.structure or 'the weakest structure'}"

    @property
    def _is_as_drawn(self) -> bool:
        """Listed worst first, the audit sample would tell what is withheld."""
        return self.status == AUDIT_SAMPLE and self.order == "score"


@dataclass(frozen=True)
class Tally:
    """Progress through a folder. `total` leaves out the failed cases that have nothing to show."""

    counts: dict[ReviewStatus, int]
    failed: int = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Tally":
        rows = list(rows)
        counts = Counter(row.outcome.status for row in rows if row.can_open)
        failed = sum(row.entry.status == FAILED for row in rows)
        return cls({status: counts[status] for status in REVIEW_TITLES}, failed)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def done(self) -> int:
        return self.counts["accepted"] + self.counts["rejected"]

    @property
    def fraction(self) -> float:
        return self.done / self.total if self.total else 0.0

    @property
    def text(self) -> str:
        """Such as "12 of 200 reviewed, 1 disputed, 2 failed"."""
        others = {"disputed": self.counts["disputed"], FAILED: self.failed}
        parts = [f"{count:,} {word}" for word, count in others.items() if count]
        return ", ".join([f"{self.done:,} of {self.total:,} reviewed", *parts])


def _has_status(row: Row, status: str) -> bool:
    if status == TO_REVIEW:
        return row.to_review
    if status == AUDIT_SAMPLE:
        return row.audit is not None
    return status == row.entry.status or (row.can_open and status == row.outcome.status)
