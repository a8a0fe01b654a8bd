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
from holistic_consistency.results.estimates.text import appraise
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


def write_report(folder: Path, entries: Sequence[Row]) -> None:
    write_page(
        folder / REPORT,
        "cohort.html",
        title=folder.resolve().name,
        entries=entries,
        warnings=folder_warnings(folder, entries),
        basis=ranking_basis(entries),
        scores_explained=explain_ranking(entries),
        suggestions=Counter(entry.suggestion for entry in entries if entry.suggestion),
        explanation=_explanation(folder, entries),
        appraise=appraise,
        audit=audit_cases(folder),
        statuses=Counter(entry.status for entry in entries),
        cases=_cases(folder, entries),
        ramp=", ".join(hex_of(color) for color in ramp(np.linspace(0, 1, 9))),
        wording=wording,
        sharing=sharing,
        format_size=format_size,
    )


def folder_warnings(folder: Path, entries: Sequence[Row]) -> list[str]:
    """What makes the ranking or the estimates of these, all the folder's cases, misleading."""
    return cautions(entries) + cohort_cautions(folder)


def explain_ranking(entries: Sequence[Row]) -> str:
    """What the scores in a list of these cases mean."""
    hc = f"HC, from 0 to 1, is how closely the models agree with a mask. {wording.NOT_A_DICE}"
    if all(entry.combined is None for entry in entries):
        return hc
    return f"{hc} {wording.COMBINED_EXPLAINED} It is the figure beside the weakest structure."


def _explanation(folder: Path, entries: Sequence[Row]) -> str:
    """What the estimates mean, or how to get some."""
    for entry in (entry for entry in entries if entry.estimate):
        with contextlib.suppress(StorageError):
            return appraise(Case.open(case_folder(folder, entry.case)).result).explanation
    return wording.NO_ESTIMATE


def _cases(folder: Path, entries: Sequence[Row]) -> Iterator[tuple[Row, CaseResult | None, str]]:
    """One at a time, so that memory doesn't grow with the cohort."""
    for entry in entries:
        case = case_folder(folder, entry.case)
        try:
            result = Case.open(case).result
        except StorageError:
            yield entry, None, ""
            continue
        picture = (case / PICTURE).read_bytes() if (case / PICTURE).exists() else b""
        yield entry, result, base64.b64encode(picture).decode()


_TRIES = 3


def write_summaries(folder: Path) -> list[Row]:
    for _ in range(_TRIES - 1):
        try:
            return _write(folder)
        except StorageError as error:
            # Another process has just tidied up, or replaced a case's picture.
            if not isinstance(error.__cause__, FileNotFoundError):
                raise
    return _write(folder)


def tidy_summaries(folder: Path) -> None:
    """Remove the unfinished ones that a killed process left."""
    for name in (WORKLIST, REPORT):
        for path in folder.glob(f".{'[0-9a-f]' * 8}.{name}"):
            busy_files.discard(path)


def _write(folder: Path) -> list[Row]:
    entries = read_worklist(folder)
    write_worklist(folder, entries)
    write_report(folder, entries)
    return entries
