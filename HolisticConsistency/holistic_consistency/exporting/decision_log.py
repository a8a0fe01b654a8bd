"""Every decision in a result folder, as a table."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from holistic_consistency.errors import StorageError
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.results.record import CaseEstimate
from holistic_consistency.results.tables import write_table

_COLUMNS = (
    *("case", "structure", "verdict", "reviewer", "created", "seconds", "comment", "hc"),
    *("estimated_dice", "estimate_low", "estimate_high", "suggestion", "calibration"),
    "corrected_in_full",
    *("voxels_changed", "voxels_changed_by_structure", "on_present_mask", "run", "id"),
)


def write_decision_log(
    path: Path, case_folders: Iterable[Path], earlier: Iterable[Mapping[str, str]] = ()
) -> None:
    """The `earlier` rows are kept, unless their decisions are among these."""
    rows = [row for folder in case_folders for row in _rows(folder)]
    listed = {row[_COLUMNS.index("id")] for row in rows}
    kept = (row for row in earlier if row.get("id") and row["id"] not in listed)
    write_table(path, _COLUMNS, [*(tuple(map(row.get, _COLUMNS)) for row in kept), *rows])


def _rows(folder: Path) -> Iterator[tuple[object, ...]]:
    try:
        result = StoredCase.open(folder).result
    except StorageError:
        result = None
    for decision in read_decisions(folder):
        changed = decision.changed_voxels
        yield (
            folder.name,
            decision.structure,
            decision.verdict,
            decision.reviewer,
            decision.created,
            decision.seconds,
            decision.comment,
            decision.hc,
            *_estimate_cells(decision.estimate),
            "yes" if decision.corrected_in_full else "no",
            sum(changed.values()),
            "; ".join(f"{name}: {count}" for name, count in changed.items()),
            "yes" if result and decision.is_on(result.run, result.mask_key) else "no",
            decision.run,
            decision.id,
        )


def _estimate_cells(shown: CaseEstimate | None) -> tuple[object, ...]:
    if shown is None:
        return (None,) * 5
    return shown.dice, shown.low, shown.high, shown.suggestion, shown.calibration.name
