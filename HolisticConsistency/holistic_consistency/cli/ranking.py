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


def print_ranking(rows: Sequence[Row]) -> None:
    """The first twenty as a table, and what its figures mean. The cases' notes go to stderr."""
    output = console()
    calibrated = any(row.estimate for row in rows)
    table = _table(rows[:_MOST_ROWS], calibrated, stacked=False)
    if output.measure(table, options=output.options.update_width(_ENDLESS)).maximum > output.width:
        table = _table(rows[:_MOST_ROWS], calibrated, stacked=True)
    output.print(f"\nMost doubtful first, by {ranking_basis(rows)}:\n")
    output.print(table)
    if len(rows) > _MOST_ROWS:
        output.print(f"{WORKLIST} lists these and {len(rows) - _MOST_ROWS:,} more.")
    output.print()
    if any(row.hc is not None for row in rows):
        output.print(explain_ranking(rows), soft_wrap=False)
        output.print(ONLY_A_SUGGESTION if calibrated else NO_ESTIMATE, soft_wrap=False)
    _print_notes(rows)


def _table(rows: Sequence[Row], calibrated: bool, *, stacked: bool) -> Table:
    """`stacked` puts the weakest structure under its case, so that a narrow terminal fits both."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("#", justify="right")
    table.add_column("Case, and its weakest structure" if stacked else "Case", overflow="fold")
    for title in (*((ESTIMATE_TITLE, "Suggestion") if calibrated else ("Combined",)), "HC"):
        table.add_column(title, no_wrap=True)
    if not stacked:
        table.add_column("Weakest structure")
    for rank, row in enumerate(rows, start=1):
        figures = [format_score(row.combined)]
        if calibrated:
            estimate = format_estimate(row.estimate) if row.estimate else format_score(None)
            figures = [estimate, row.suggestion or ""]
        figures.append(row.status if row.hc is None else format_score(row.hc))
        weakest = f"{format_score(row.weakest_score)} {row.weakest_structure}"
        if not row.weakest_structure:
            table.add_row(str(rank), row.case, *figures)
        elif stacked:
            table.add_row(str(rank), f"{row.case}\n  {weakest}", *figures)
        else:
            table.add_row(str(rank), row.case, *figures, weakest)
    return table


def _print_notes(rows: Sequence[Row]) -> None:
    errors = console(errors=True)
    warned = defaultdict(list)
    print_failures({row.case: row.notes for row in rows if row.status == FAILED})
    for row in rows:
        if row.notes and row.status != FAILED:
            warned[row.notes].append(row.case)
    for notes, cases in list(warned.items())[:_MOST_ROWS]:
        errors.print(f"Warning, {counted(len(cases), 'case') if cases[1:] else cases[0]}: {notes}")
    if len(warned) > _MOST_ROWS:
        errors.print(f"{WORKLIST} holds more warnings.")
