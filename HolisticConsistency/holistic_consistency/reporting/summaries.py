"""worklist.csv and report.html, which sum up all the cases of a result folder."""

from pathlib import Path

from holistic_consistency import busy_files
from holistic_consistency.errors import StorageError
from holistic_consistency.reporting.cohort_report import REPORT, write_report
from holistic_consistency.results.worklist import (
    WORKLIST,
    WorklistEntry,
    read_worklist,
    write_worklist,
)

_TRIES = 3


def write_summaries(folder: Path) -> list[WorklistEntry]:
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


def _write(folder: Path) -> list[WorklistEntry]:
    entries = read_worklist(folder)
    write_worklist(folder, entries)
    write_report(folder, entries)
    return entries
