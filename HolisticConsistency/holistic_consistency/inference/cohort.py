"""Scoring many cases into one result folder."""

from collections.abc import Sequence
from pathlib import Path

from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.inference.case_names import with_distinct_names
from holistic_consistency.inference.progress import Progress, part_of
from holistic_consistency.inference.scorer import Scorer
from holistic_consistency.inference.settings import CaseInput
from holistic_consistency.reporting.cohort_report import write_report
from holistic_consistency.results.case import CASES
from holistic_consistency.results.files import explained_write_errors
from holistic_consistency.results.worklist import WorklistEntry, read_worklist, write_worklist


def score_cohort(
    scorer: Scorer,
    cases: Sequence[CaseInput],
    out: Path,
    progress: Progress,
    *,
    debug: bool = False,
) -> list[WorklistEntry]:
    """These cases, most doubtful first. One bad case stops no other, unless `debug` is set."""
    with explained_write_errors(out):
        (out / CASES).mkdir(parents=True, exist_ok=True)
    cases = with_distinct_names(cases, out)
    failures = {}
    try:
        for index, case in enumerate(cases):
            share = part_of(
                progress, index / len(cases), (index + 1) / len(cases), f"{case.name}: "
            )
            try:
                scorer.score(case, out, share)
            except HolisticConsistencyError as error:
                if debug:
                    raise
                failures[case.name] = WorklistEntry.failed(case.name, str(error))
    finally:
        entries = write_summaries(out)
    # A failure counts even where the disk refused to record it.
    scored = {case.name for case in cases} - set(failures)
    return [*failures.values(), *(entry for entry in entries if entry.case in scored)]


def write_summaries(out: Path) -> list[WorklistEntry]:
    """Rebuild worklist.csv and report.html from all the folder's cases."""
    entries = read_worklist(out)
    write_worklist(out, entries)
    write_report(out, entries)
    return entries
