"""A result folder's cases, most doubtful first."""

import base64
import contextlib
import functools
import math
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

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
    StoredCase,
    case_folder,
    read_failure,
)
from holistic_consistency.results.record import FAILED, NOTHING_FOUND, CaseResult, Estimate
from holistic_consistency.results.setup import Setup
from holistic_consistency.results.sharing import names_in_result, shareable, shareable_model
from holistic_consistency.results.summary import read_summary

WORKLIST = "worklist.csv"
# Of a summary. One that was worked out by other rules is worked out again.
_EDITION = 2
_ON_TOP = {FAILED: 0, NOTHING_FOUND: 1}


@dataclass(frozen=True)
class WorklistEntry:
    """One row of worklist.csv. `notes` holds the warnings, or why the case failed."""

    case: str
    status: str
    hc: float | None = None
    combined: float | None = None
    # These need a calibration, and are of the mask as scored.
    estimated_dice: float | None = None
    estimate_low: float | None = None
    estimate_high: float | None = None
    suggestion: str | None = None
    reason: str | None = None
    # The structure with the lowest combined score.
    weakest_structure: str | None = None
    weakest_hc: float | None = None
    weakest_combined: float | None = None
    hc_mc: float | None = None
    pairwise_dice: float | None = None
    soft_dice: float | None = None
    notes: str = ""
    # Set where the model records no orientation, and so saw the voxels as they were stored.
    stored_as: str | None = None
    # The model's name, and the key of its Setup. Scores compare only where the key is equal.
    setup: str | None = None
    # The calibration's name and the start of its hash.
    calibration: str | None = None

    @property
    def ranking_score(self) -> float | None:
        """The combined score, or HC in a result that has none."""
        return self.hc if self.combined is None else self.combined

    @property
    def weakest_score(self) -> float | None:
        return self.weakest_hc if self.weakest_combined is None else self.weakest_combined

    @property
    def estimate(self) -> Estimate | None:
        if self.estimated_dice is None or self.estimate_low is None or self.estimate_high is None:
            return None
        return Estimate(self.estimated_dice, self.estimate_low, self.estimate_high)

    @classmethod
    def of(cls, case: str, result: CaseResult) -> "WorklistEntry":
        weakest = next(iter(result.weakest_first), None)
        entry = cls(
            case,
            result.status,
            result.hc,
            result.scores.get("combined"),
            weakest_structure=weakest.name if weakest else None,
            weakest_hc=weakest.hc if weakest else None,
            weakest_combined=weakest.scores.get("combined") if weakest else None,
            hc_mc=result.scores.get("hc_mc"),
            pairwise_dice=result.scores.get("pairwise_dice"),
            soft_dice=result.scores.get("soft_dice"),
            notes=" ".join(result.warnings),
            stored_as=result.scan.orientation
            if result.settings.get("sees_storage_order")
            else None,
            setup=f"{result.model.name} {Setup.of(result).key}",
        )
        if (estimate := result.estimate) is None:
            return entry
        return replace(
            entry,
            estimated_dice=estimate.dice,
            estimate_low=estimate.low,
            estimate_high=estimate.high,
            suggestion=estimate.suggestion,
            reason=estimate.reason,
            notes=" ".join(dict.fromkeys((*result.warnings, *estimate.cautions))),
            calibration=f"{estimate.calibration.name} {estimate.calibration.sha256[:8]}",
        )

    @classmethod
    def failed(cls, case: str, reason: str) -> "WorklistEntry":
        return cls(case, FAILED, notes=reason)


# The case's name is its folder's.
_STORED_COLUMNS = [column.name for column in fields(WorklistEntry)][1:]


class StructureScores(NamedTuple):
    """Ranking scores, packed as doubles, NaN where absent: a million floats are slow to make."""

    names: tuple[str, ...] = ()
    packed: bytes = b""

    def get(self, name: str) -> float | None:
        if name not in self.names:
            return None
        (score,) = struct.unpack_from("<d", self.packed, 8 * self.names.index(name))
        return None if math.isnan(score) else score

    def scored(self) -> list[str]:
        pairs = zip(self.names, struct.iter_unpack("<d", self.packed), strict=True)
        return [name for name, (score,) in pairs if not math.isnan(score)]


class CaseSummary(NamedTuple):
    """What a list needs of a case."""

    entry: WorklistEntry
    run: str = ""
    mask_key: str = ""
    structures: StructureScores = StructureScores()
    # As JSON, for `case_estimate`. Few are ever needed whole.
    estimate: dict[str, Any] | None = None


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


def read_worklist(folder: Path) -> list[WorklistEntry]:
    """One case of a newer format refuses the folder: a list without it would mislead."""
    summaries = (read_case_summary(f"{folder}/{CASES}/{case}", case) for case in case_names(folder))
    entries = sorted((summary.entry for summary, _ in summaries), key=most_doubtful_first)
    for entry in entries:
        if entry.status == FAILED:
            refuse_newer(case_folder(folder, entry.case) / RESULT)
            refuse_newer(case_folder(folder, entry.case) / FAILURE)
    return entries


def read_case_summary(folder: str, case: str) -> tuple[CaseSummary, list[str]]:
    """With the names of the folder's files. A case that can't be read counts as failed."""
    files: list[str] = []
    try:
        files = names_in(folder)
        if FAILURE in files and (failure := read_failure(reachable(Path(folder), ROOM))):
            return CaseSummary(WorklistEntry.failed(case, failure)), files
        stored = read_summary(f"{folder}/{RESULT}")
        if not stored or stored.get("edition") != _EDITION:
            stored = _summarize(reachable(Path(folder), ROOM))
    except (StorageError, OSError) as error:
        return CaseSummary(WorklistEntry.failed(case, str(error))), files
    entry = WorklistEntry(case, *map(stored["entry"].get, _STORED_COLUMNS))
    packed = base64.b64decode(stored["structure_scores"])
    scores = StructureScores(_names(stored["structures"]), packed)
    return CaseSummary(entry, stored["run"], stored["mask_key"], scores, stored["estimate"]), files


def summary_of(result: CaseResult) -> dict[str, Any]:
    entry = WorklistEntry.of(result.case, result)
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


def write_worklist(folder: Path, entries: Iterable[WorklistEntry]) -> None:
    columns = [column.name for column in fields(WorklistEntry)]
    sample = audit_cases(folder)
    shared = shareable_entries(folder, entries)
    rows = ((*astuple(entry), "yes" if entry.case in sample else "") for entry in shared)
    write_table(folder / WORKLIST, [*columns, "audit"], rows)


def shareable_entries(folder: Path, entries: Iterable[WorklistEntry]) -> Iterator[WorklistEntry]:
    # For each set-up, so that few results are opened.
    names: dict[str | None, list[str]] = {}
    for entry in entries:
        notes = shareable(entry.notes, [entry.case, *names.get(entry.setup, ())])
        if notes != entry.notes:
            with contextlib.suppress(StorageError):
                result = StoredCase.open(case_folder(folder, entry.case)).result
                names[entry.setup] = names_in_result(result)
                notes = shareable(entry.notes, [entry.case, *names[entry.setup]])
        model, _, digest = (entry.setup or "").rpartition(" ")
        setup = f"{shareable_model(model)} {digest}" if model else entry.setup
        yield replace(entry, notes=notes, setup=setup)


def most_doubtful_first(entry: WorklistEntry) -> tuple[int, float, str]:
    """A sort key. Failed and empty cases are the most doubtful of all."""
    on_top = _ON_TOP.get(entry.status, len(_ON_TOP))
    return on_top, entry.ranking_score or 0.0, entry.case


def ranking_basis(entries: Iterable[WorklistEntry]) -> str:
    """What these cases are ordered by, to follow the word "by"."""
    lacking = {entry.combined is None for entry in entries if entry.hc is not None}
    if len(lacking) > 1:
        return "combined score, or HC where there is none"
    return "HC" if lacking == {True} else "combined score"


def cautions(entries: Sequence[WorklistEntry]) -> list[str]:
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
    result = StoredCase.open(folder).result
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
