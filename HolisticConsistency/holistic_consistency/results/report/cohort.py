"""worklist.csv and report.html, which show all of a result folder's cases, most doubtful first."""

import base64
import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import StorageError
from holistic_consistency.results import sharing, wording
from holistic_consistency.results.audit_file import audit_cases
from holistic_consistency.results.case import PICTURE, Case, case_folder
from holistic_consistency.results.estimates.coverage import cohort_cautions
from holistic_consistency.results.estimates.text import estimate_text
from holistic_consistency.results.overlays import hex_of, ramp
from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.report import placeholder
from holistic_consistency.results.report.pages import write_page
from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import format_size
from holistic_consistency.results.worklist import (
    WORKLIST,
    cautions,
    ranking_basis,
    read_worklist,
    write_worklist,
)

REPORT = placeholder.REPORT

_TRIES = 3


def write_summaries(folder: Path) -> list[Row]:
    """Write both from the cases that the folder holds now, and return their rows."""
    for _ in range(_TRIES - 1):
        try:
            return _write(folder)
        except StorageError as error:
            # Another process has just tidied up, or replaced a case's picture.
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
    return _write(folder)


def write_report(folder: Path, rows: Sequence[Row]) -> None:
    """Of `rows`, which are all the folder's cases in the worklist's order."""
    write_page(
        folder / REPORT,
        "cohort.html",
        title=folder.resolve().name,
        rows=rows,
        warnings=folder_warnings(folder, rows),
        basis=ranking_basis(rows),
        scores_explained=explain_ranking(rows),
        suggestions=Counter(row.suggestion for row in rows if row.suggestion),
        explanation=_explanation(folder, rows),
        estimate_text=estimate_text,
        audit=audit_cases(folder),
        statuses=Counter(row.status for row in rows),
        cases=_cases(folder, rows),
        ramp=", ".join(hex_of(color) for color in ramp(np.linspace(0, 1, 9))),
        wording=wording,
        sharing=sharing,
        format_size=format_size,
    )


def folder_warnings(folder: Path, rows: Sequence[Row]) -> list[str]:
    """What makes the ranking or the estimates of these, all the folder's cases, misleading."""
    return cautions(rows) + cohort_cautions(folder)


def explain_ranking(rows: Sequence[Row]) -> str:
    """What the scores in a list of these cases mean."""
    hc = f"HC, from 0 to 1, is how closely the models agree with a mask. {wording.NOT_A_DICE}"
    if all(row.combined is None for row in rows):
        return hc
    return f"{hc} {wording.COMBINED_EXPLAINED} It is the figure beside the weakest structure."


def tidy_summaries(folder: Path) -> None:
    """Remove the unfinished ones that a killed process left."""
    for name in (WORKLIST, REPORT):
        for path in folder.glob(f".{'[0-9a-f]' * 8}.{name}"):
            busy_files.discard(path)


def _explanation(folder: Path, rows: Sequence[Row]) -> str:
    """What the estimates mean, or how to get some."""
    for row in (row for row in rows if row.estimate):
        # Any other case with an estimate will do as well.
        with contextlib.suppress(StorageError):
            return estimate_text(Case.open(case_folder(folder, row.case)).result).explanation
    return wording.NO_ESTIMATE


def _cases(folder: Path, rows: Sequence[Row]) -> Iterator[tuple[Row, CaseResult | None, str]]:
    """One at a time, so that memory doesn't grow with the cohort."""
    for row in rows:
        case = case_folder(folder, row.case)
        try:
            result = Case.open(case).result
        except StorageError:
            # A failed case. Its row has the reason.
            yield row, None, ""
            continue
        picture = (case / PICTURE).read_bytes() if (case / PICTURE).exists() else b""
        yield row, result, base64.b64encode(picture).decode()


def _write(folder: Path) -> list[Row]:
    rows = read_worklist(folder)
    write_worklist(folder, rows)
    write_report(folder, rows)
    return rows
