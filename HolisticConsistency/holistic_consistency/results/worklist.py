"""A result folder's cases, most doubtful first."""

import base64
import contextlib
import functools
import math
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import damaged, names_in, refuse_newer
from holistic_consistency.core.long_paths import reachable
from holistic_consistency.core.tables import write_table
from holistic_consistency.results.audit_file import audit_cases
from holistic_consistency.results.case import (
    CASES,
    FAILURE,
    RESULT,
    ROOM,
    Case,
    case_folder,
    read_failure,
)
from holistic_consistency.results.record import FAILED, NOTHING_FOUND, CaseResult
from holistic_consistency.results.row import COLUMNS, Row, StructureScores
from holistic_consistency.results.sharing import names_in_result, shareable, shareable_model
from holistic_consistency.results.summary import read_summary

WORKLIST = "worklist.csv"
# Of a summary. One that was worked out by other rules is worked out again.
_EDITION = 2
_ON_TOP = {FAILED: 0, NOTHING_FOUND: 1}


# The case's name is its folder's.
_STORED_COLUMNS = COLUMNS[1:]


def case_names(folder: Path) -> list[str]:
    try:
        with os.scandir(reachable(folder / CASES)) as found:
            return [item.name for item in found if item.name[0] != "." and item.is_dir()]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise StorageError(
            f"{folder} is not a result folder. Choose one that `score` wrote."
        ) from error
    except OSError as error:
        raise StorageError(
            f"{folder} can't be read ({error.strerror}). Check its permissions."
        ) from error


def read_worklist(folder: Path) -> list[Row]:
    """One case of a newer format refuses the folder: a list without it would mislead."""
    rows = (read_row(f"{folder}/{CASES}/{case}", case)[0] for case in case_names(folder))
    entries = sorted(rows, key=most_doubtful_first)
    for entry in entries:
        if entry.status == FAILED:
            refuse_newer(case_folder(folder, entry.case) / RESULT)
            refuse_newer(case_folder(folder, entry.case) / FAILURE)
    return entries


def read_row(folder: str, case: str) -> tuple[Row, list[str]]:
    """With the names of the folder's files. A case that can't be read counts as failed."""
    files: list[str] = []
    try:
        files = names_in(folder)
        if FAILURE in files and (failure := read_failure(reachable(Path(folder), ROOM))):
            return Row.failed(case, failure), files
        stored = read_summary(f"{folder}/{RESULT}")
        if not stored or stored.get("edition") != _EDITION:
            stored = _summarize(reachable(Path(folder), ROOM))
    except (StorageError, OSError) as error:
        return Row.failed(case, str(error)), files
    row = Row(case, *map(stored["entry"].get, _STORED_COLUMNS))
    row.run, row.mask_key = stored["run"], stored["mask_key"]
    row.stored_estimate = stored["estimate"]
    packed = base64.b64decode(stored["structure_scores"])
    row.structures = StructureScores(_names(stored["structures"]), packed)
    return row, files


def summary_of(result: CaseResult) -> dict[str, Any]:
    entry = Row.of(result.case, result)
    scores = [math.nan if item.hc is None else item.ranking_score for item in result.structures]
    return {
        "edition": _EDITION,
        "entry": {
            key: value for key in _STORED_COLUMNS if (value := getattr(entry, key)) is not None
        },
        "estimate": asdict(result.estimate) if result.estimate else None,
        "run": result.run,
        "mask_key": result.mask_key,
        # As one text, which all cases of a model then share in memory.
        "structures": "".join(f"{item.name}\0" for item in result.structures),
        "structure_scores": base64.b64encode(struct.pack(f"<{len(scores)}d", *scores)).decode(),
    }


def write_worklist(folder: Path, entries: Iterable[Row]) -> None:
    sample = audit_cases(folder)
    shared = shareable_entries(folder, entries)
    rows = ((*entry.cells, "yes" if entry.case in sample else "") for entry in shared)
    write_table(folder / WORKLIST, [*COLUMNS, "audit"], rows)


def shareable_entries(folder: Path, entries: Iterable[Row]) -> Iterator[Row]:
    # For each set-up, so that few results are opened.
    names: dict[str | None, list[str]] = {}
    for entry in entries:
        notes = shareable(entry.notes, [entry.case, *names.get(entry.setup, ())])
        if notes != entry.notes:
            with contextlib.suppress(StorageError):
                result = Case.open(case_folder(folder, entry.case)).result
                names[entry.setup] = names_in_result(result)
                notes = shareable(entry.notes, [entry.case, *names[entry.setup]])
        model, _, digest = (entry.setup or "").rpartition(" ")
        setup = f"{shareable_model(model)} {digest}" if model else entry.setup
        yield replace(entry, notes=notes, setup=setup)


def most_doubtful_first(entry: Row) -> tuple[int, float, str]:
    """A sort key. Failed and empty cases are the most doubtful of all."""
    on_top = _ON_TOP.get(entry.status, len(_ON_TOP))
    return on_top, entry.ranking_score or 0.0, entry.case


def ranking_basis(entries: Iterable[Row]) -> str:
    """What these cases are ordered by, to follow the word "by"."""
    lacking = {entry.combined is None for entry in entries if entry.hc is not None}
    if len(lacking) > 1:
        return "combined score, or HC where there is none"
    return "HC" if lacking == {True} else "combined score"


def cautions(entries: Sequence[Row]) -> list[str]:
    """What makes a ranking of these cases misleading."""
    found = []
    if len(orientations := sorted({entry.stored_as for entry in entries if entry.stored_as})) > 1:
        found.append(
            f"These scans are stored in several orientations ({', '.join(orientations)}) and the "
            "model records none, so some masks can be wrong whatever their score. Score them "
            "again with --orientation set to that of the training scans."
        )
    if len({entry.setup.split()[-1] for entry in entries if entry.setup}) > 1:
        found.append(
            "This folder's cases were scored with different models, members, structures, kinds "
            "of mask, settings or versions of the combined score, so their scores don't compare. "
            "Use one result folder for each."
        )
    return found


def _summarize(folder: Path) -> dict[str, Any]:
    result = Case.open(folder).result
    try:
        summary = summary_of(result)
        for name in ("hc", "combined", "estimated_dice", "estimate_low", "estimate_high"):
            if not isinstance(summary["entry"].get(name), int | float | None):
                raise TypeError(f"{name} is not a number")
        return summary
    except (TypeError, AttributeError, struct.error) as error:
        raise damaged(folder / RESULT, f"a field is wrong: {error}") from error


@functools.lru_cache(maxsize=32)
def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split("\0")[:-1])
