"""The worklist as a reviewer sees it: its rows, their order and filters, and the progress made."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from holistic_consistency.errors import InputError
from holistic_consistency.results.outcome import REVIEW_TITLES, Outcome, ReviewStatus
from holistic_consistency.results.record import FAILED, NOTHING_FOUND, SCORED
from holistic_consistency.results.worklist import StructureScores, WorklistEntry

Order = Literal["score", "structure", "status", "name"]
ORDER_TITLES: dict[Order, str] = {
    "score": "Score",
    "structure": "Weakest structure",
    "status": "Status",
    "name": "Name",
}
TO_REVIEW = "to review"
# What `Query.status` can be, besides None.
STATUS_TITLES: dict[str, str] = {
    TO_REVIEW: "To review",
    FAILED: "Failed",
    NOTHING_FOUND: "Nothing found",
    **{str(status): title for status, title in REVIEW_TITLES.items()},
}
_UNDECIDED = ("unreviewed", "earlier mask", "partly reviewed")
_ON_TOP = {FAILED: 0, NOTHING_FOUND: 1}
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

    @property
    def case(self) -> str:
        return self.entry.case

    @property
    def can_open(self) -> bool:
        return self.entry.status != FAILED

    @property
    def to_review(self) -> bool:
        return self.can_open and self.outcome.status in _UNDECIDED

    @property
    def status_text(self) -> str:
        """For one status column, such as "Nothing found, accepted" or "Unreviewed, open by Ada"."""
        parts = [] if self.entry.status == SCORED else [self.entry.status]
        if self.can_open and not (parts and self.outcome.status == "unreviewed"):
            parts.append(REVIEW_TITLES[self.outcome.status].lower())
        parts += [f"open by {self.claimed_by}"] * bool(self.claimed_by)
        parts += ["autosaved edits"] * self.has_draft
        parts += ["damaged decision"] * bool(self.outcome.unreadable)
        text = ", ".join(parts)
        return text[:1].upper() + text[1:]

    def hc_of(self, structure: str | None) -> float | None:
        """That structure's score, or with None the weakest one's."""
        return self.structures.get(structure) if structure else self.entry.weakest_hc


@dataclass(frozen=True)
class Query:
    """Which rows are listed, and in what order. Change one with `dataclasses.replace`."""

    order: Order = "score"
    descending: bool = False
    # A key of STATUS_TITLES.
    status: str | None = None
    # Only cases that have this structure. The order "structure" and `max_hc` then use its score.
    structure: str | None = None
    # Only scores up to this. A case with no score passes.
    max_hc: float | None = None
    # Part of the case's name, in any letter case.
    text: str = ""

    def __post_init__(self) -> None:
        if self.order not in ORDER_TITLES:
            raise InputError(f"Sort by one of {', '.join(ORDER_TITLES)}, not {self.order!r}.")
        if self.status is not None and self.status not in STATUS_TITLES:
            raise InputError(f"Filter by one of {', '.join(STATUS_TITLES)}, not {self.status!r}.")

    def admits(self, row: Row) -> bool:
        hc = row.hc_of(self.structure) if self.structure else row.entry.hc
        return (
            (self.status is None or _has_status(row, self.status))
            and (not self.structure or hc is not None)
            and (self.max_hc is None or hc is None or hc <= self.max_hc)
            and self.text.strip().casefold() in row.case.casefold()
        )

    def sorted(self, rows: Iterable[Row]) -> list[Row]:
        """Failed and empty cases are the most doubtful of all."""

        def by(score: float | None, row: Row) -> tuple[int, float, str]:
            return _ON_TOP.get(row.entry.status, 2), 2.0 if score is None else score, row.case

        keys: dict[Order, Callable[[Row], Any]] = {
            "score": lambda row: by(row.entry.hc, row),
            "structure": lambda row: by(row.hc_of(self.structure), row),
            "status": lambda row: (
                row.can_open,
                _STATUS_RANK[row.outcome.status],
                by(row.entry.hc, row),
            ),
            "name": lambda row: (row.case.casefold(), row.case),
        }
        return sorted(rows, key=keys[self.order], reverse=self.descending)


@dataclass(frozen=True)
class Tally:
    """Progress through a folder. Failed cases can't be reviewed, so `total` leaves them out."""

    counts: dict[ReviewStatus, int]
    failed: int = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Tally":
        rows = list(rows)
        counts = Counter(row.outcome.status for row in rows if row.can_open)
        return cls({status: counts[status] for status in REVIEW_TITLES}, len(rows) - counts.total())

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
    return status == row.entry.status or (row.can_open and status == row.outcome.status)
