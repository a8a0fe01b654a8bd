"""A result folder's cases, most doubtful first."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from holistic_consistency.errors import StorageError
from holistic_consistency.results.case import CASES, StoredCase, read_failure
from holistic_consistency.results.record import FAILED, NOTHING_FOUND, CaseResult
from holistic_consistency.results.tables import write_table

WORKLIST = "worklist.csv"


@dataclass(frozen=True)
class WorklistEntry:
    """One row of worklist.csv. `notes` holds the warnings, or why the case failed."""

    case: str
    status: str
    hc: float | None = None
    weakest_structure: str | None = None
    weakest_hc: float | None = None
    hc_mc: float | None = None
    pairwise_dice: float | None = None
    soft_dice: float | None = None
    notes: str = ""
    # Set where the model records no orientation, and so saw the voxels as they were stored.
    stored_as: str | None = None
    # Scores compare only where this is equal: it stands for model, members, structures and target.
    setup: str | None = None

    @classmethod
    def of(cls, case: str, result: CaseResult) -> "WorklistEntry":
        weakest = next(iter(result.weakest_first), None)
        return cls(
            case,
            result.status,
            result.hc,
            weakest.name if weakest else None,
            weakest.hc if weakest else None,
            hc_mc=result.scores.get("hc_mc"),
            pairwise_dice=result.scores.get("pairwise_dice"),
            soft_dice=result.scores.get("soft_dice"),
            notes=" ".join(result.warnings),
            stored_as=None if result.settings.get("orientation") else result.scan.orientation,
            setup=_setup_of(result),
        )

    @classmethod
    def failed(cls, case: str, reason: str) -> "WorklistEntry":
        return cls(case, FAILED, notes=reason)


def read_worklist(folder: Path) -> list[WorklistEntry]:
    if not (folder / CASES).is_dir():
        raise StorageError(f"{folder} is not a result folder. Choose one that `score` wrote.")
    entries = [_entry(case) for case in (folder / CASES).glob("[!.]*") if case.is_dir()]
    return sorted(entries, key=_most_doubtful_first)


def write_worklist(folder: Path, entries: Iterable[WorklistEntry]) -> None:
    columns = [column.name for column in fields(WorklistEntry)]
    write_table(folder / WORKLIST, columns, (astuple(entry) for entry in entries))


def cautions(entries: Sequence[WorklistEntry]) -> list[str]:
    """What makes a ranking of these cases misleading."""
    found = []
    if len(orientations := sorted({entry.stored_as for entry in entries if entry.stored_as})) > 1:
        found.append(
            f"These scans are stored in several orientations ({', '.join(orientations)}) and the "
            "model records none, so some masks can be wrong whatever their score. Score them "
            "again with --orientation set to that of the training scans."
        )
    if len({entry.setup for entry in entries if entry.setup}) > 1:
        found.append(
            "This folder's cases were scored with different models, members, structures or kinds "
            "of mask, so their scores don't compare. Use one result folder for each."
        )
    return found


def _setup_of(result: CaseResult) -> str:
    members = [(member.id, member.kind) for member in result.members]
    structures = [structure.value for structure in result.structures]
    setup = repr((result.model.sha256, members, structures, result.target))
    return f"{result.model.name} {zlib.crc32(setup.encode()):08x}"


def _entry(folder: Path) -> WorklistEntry:
    try:
        if failure := read_failure(folder):
            return WorklistEntry.failed(folder.name, failure)
        return WorklistEntry.of(folder.name, StoredCase.open(folder).result)
    except StorageError as error:
        return WorklistEntry.failed(folder.name, str(error))


def _most_doubtful_first(entry: WorklistEntry) -> tuple[int, float, str]:
    return {FAILED: 0, NOTHING_FOUND: 1}.get(entry.status, 2), entry.hc or 0.0, entry.case
