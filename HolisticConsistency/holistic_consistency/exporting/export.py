"""Exporting a result folder's reviewed masks."""

from collections.abc import Callable, Collection
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

from holistic_consistency.errors import HolisticConsistencyError, InputError
from holistic_consistency.exporting.decision_log import write_decision_log
from holistic_consistency.exporting.destination import Destination, file_sha256
from holistic_consistency.exporting.formats import (
    DATASET,
    FORMATS,
    ReviewedCase,
    write_dataset_json,
)
from holistic_consistency.exporting.numbering import Numbering
from holistic_consistency.exporting.selection import Candidate, candidates_in
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.record import FAILED
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.results.sharing import shareable
from holistic_consistency.results.tables import write_table

CASES_TABLE = "cases.csv"
DECISION_LOG = "decisions.csv"


@dataclass(frozen=True)
class ExportedCase:
    """One row of cases.csv. `file` is None if the case was left out, or has an `error`."""

    case: str
    status: str
    file: str | None = None
    edited: bool = False
    notes: str = ""
    error: str = ""


def export_folder(
    results: Path,
    folder: Path,
    *,
    format: str,
    include: Collection[str],
    scans: Path | None,
    progress: Callable[[float, str], None],
) -> list[ExportedCase]:
    """Write the accepted masks, and those of the groups to `include`, into `folder`."""
    layout, finder = FORMATS[format], ScanFinder(scans)
    candidates = candidates_in(results, include, whole_only=layout.is_training_set)
    chosen = [item for item in candidates if item.group in ("accepted", *include)]
    numbering = Numbering((item.structures for item in chosen), consecutive=layout.is_training_set)
    channels = StoredCase.open(chosen[0].folder).result.scan.channels if chosen else ()
    files = {item.name: layout.files(item.name, len(channels)) for item in chosen}
    written = [CASES_TABLE, DECISION_LOG, *[DATASET] * layout.is_training_set]
    planned = written + [name for names in files.values() for name in names]
    destination = Destination(folder, planned, numbering.structures)
    cases: dict[str, dict[str, object]] = {}

    def export_one(item: Candidate) -> ExportedCase:
        if item.error or item.name not in files:
            return ExportedCase(item.name, item.group, notes=item.note, error=item.error)
        try:
            stored, mask, grid = item.read()
            if layout.is_training_set and stored.result.scan.channels != channels:
                raise InputError(f"Its channels are not those of {chosen[0].name}.")
            case = ReviewedCase(stored, numbering.renumbered(mask), grid, finder, item.decision)
            layout.write([folder / name for name in files[item.name]], case)
        except HolisticConsistencyError as error:
            return ExportedCase(item.name, item.group, notes=item.note, error=str(error))
        written.extend(files[item.name])
        edited = bool(item.decision and item.decision.edited)
        cases[item.name] = {
            "file": files[item.name][0],
            "status": item.group,
            "edited": edited,
            "scan_sha256": stored.result.scan.sha256,
            "sha256": file_sha256(folder / files[item.name][0]),
        }
        return ExportedCase(item.name, item.group, files[item.name][0], edited, item.note)

    rows = []
    for index, item in enumerate(candidates):
        progress(index / len(candidates), item.name)
        rows.append(export_one(item))
    if layout.is_training_set:
        write_dataset_json(folder, numbering.structures, channels, sum(bool(r.file) for r in rows))
    write_decision_log(folder / DECISION_LOG, (item.folder for item in candidates))
    shared = (astuple(_shareable(row, item)) for row, item in zip(rows, candidates, strict=True))
    write_table(folder / CASES_TABLE, [f.name for f in fields(ExportedCase)], shared)
    destination.keep_only(written, cases)
    return rows


def _shareable(row: ExportedCase, item: Candidate) -> ExportedCase:
    """Only a failed case's note is a stored message. The others' name structures and reviewers."""
    names = [row.case, *(structure.name for structure in item.structures)]
    notes = shareable(row.notes, names) if row.status == FAILED else row.notes
    return replace(row, notes=notes, error=shareable(row.error, names))
