"""The ranked cases, for the terminal."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from holistic_consistency.api import ScoredCase
from holistic_consistency.cli.terminal import console, print_failures, print_warnings
from holistic_consistency.results.record import FAILED
from holistic_consistency.results.report.cohort import REPORT, explain_ranking
from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import (
    ESTIMATE_TITLE,
    NO_ESTIMATE,
    ONLY_A_SUGGESTION,
    counted,
    format_estimate,
    format_score,
)
from holistic_consistency.results.worklist import WORKLIST, ranking_basis

_MOST_ROWS = 20
_ENDLESS = 10_000


def print_scored(cases: Sequence[ScoredCase], warnings: Sequence[str], folder: Path) -> None:
    """What `score` and `estimate` end with: the ranking, the folder's warnings and its report."""
    print_ranking([Row(**vars(case)) for case in cases])
    print_warnings(warnings)
    console().print(f"Report: {(folder / REPORT).resolve()}")


def print_ranking(entries: Sequence[Row]) -> None:
    """The first twenty as a table, and what its figures mean. The cases' notes go to stderr."""
    output = console()
    calibrated = any(entry.estimate for entry in entries)
    table = _table(entries[:_MOST_ROWS], calibrated, stacked=False)
    if output.measure(table, options=output.options.update_width(_ENDLESS)).maximum > output.width:
        table = _table(entries[:_MOST_ROWS], calibrated, stacked=True)
    output.print(f"\nMost doubtful first, by {ranking_basis(entries)}:\n")
    output.print(table)
    if len(entries) > _MOST_ROWS:
        output.print(f"{WORKLIST} lists these and {len(entries) - _MOST_ROWS:,} more.")
    output.print()
    if any(entry.hc is not None for entry in entries):
        output.print(explain_ranking(entries), soft_wrap=False)
        output.print(ONLY_A_SUGGESTION if calibrated else NO_ESTIMATE, soft_wrap=False)
    _print_notes(entries)


def _table(entries: Sequence[Row], calibrated: bool, *, stacked: bool) -> Table:
    """`stacked` puts the weakest structure under its case, so that a narrow terminal fits both."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("#", justify="right")
    table.add_column("Case, and its weakest structure" if stacked else "Case", overflow="fold")
    for title in (*((ESTIMATE_TITLE, "Suggestion") if calibrated else ("Combined",)), "HC"):
        table.add_column(title, no_wrap=True)
    if not stacked:
        table.add_column("Weakest structure")
    for rank, entry in enumerate(entries, start=1):
        figures = [format_score(entry.combined)]
        if calibrated:
            estimate = format_estimate(entry.estimate) if entry.estimate else format_score(None)
            figures = [estimate, entry.suggestion or ""]
        figures.append(entry.status if entry.hc is None else format_score(entry.hc))
        weakest = f"{format_score(entry.weakest_score)} {entry.weakest_structure}"
        if not entry.weakest_structure:
            table.add_row(str(rank), entry.case, *figures)
        elif stacked:
            table.add_row(str(rank), f"{entry.case}\n  {weakest}", *figures)
        else:
            table.add_row(str(rank), entry.case, *figures, weakest)
    return table


def _print_notes(entries: Sequence[Row]) -> None:
    errors = console(errors=True)
    warned = defaultdict(list)
    print_failures({entry.case: entry.notes for entry in entries if entry.status == FAILED})
    for entry in entries:
        if entry.notes and entry.status != FAILED:
            warned[entry.notes].append(entry.case)
    for notes, cases in list(warned.items())[:_MOST_ROWS]:
        errors.print(f"Warning, {counted(len(cases), 'case') if cases[1:] else cases[0]}: {notes}")
    if len(warned) > _MOST_ROWS:
        errors.print(f"{WORKLIST} holds more warnings.")
