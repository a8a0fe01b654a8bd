"""Autosaved edits. Each opening of a case writes its own file, so none overwrites another's."""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import (
    FORMAT,
    atomic_write,
    damaged,
    make_shared_folder,
    names_in,
    now,
    read_json,
    write_json,
)
from holistic_consistency.core.records import from_fields
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.arrays import UNREADABLE, read_arrays
from holistic_consistency.results.decisions import (
    Decision,
    is_by,
    read_decisions,
    reviewer_file_name,
)
from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.runs import DRAFTS
from holistic_consistency.results.segments import DrawnSegment, patches_in
from holistic_consistency.review import journal
from holistic_consistency.scoring.run_lengths import RunLengths

# Of a draft with no voxels of its own, which a version that knows no journal would take as empty.
_STEPS_ONLY = 2


@dataclass(frozen=True, eq=False)
class DraftLayer:
    """A label map whose first voxel lies at `start` of the scan's grid, and its segments by ID."""

    labels: np.ndarray
    start: Sequence[int]
    segments: dict[str, Structure]


@dataclass(frozen=True)
class DraftOffer:
    """`text` says what was found, and what restoring it would do."""

    path: Path
    text: str
    can_restore: bool
    # The time that had been spent on it.
    seconds: float = 0.0
    # Whether it is known what the edits started from: `base`'s mask, or else the scored one.
    has_base: bool = False
    base: Decision | None = None


def draft_path(case_folder: Path, reviewer: str, name: str) -> Path:
    """`name` tells one opening's file from another's. Names sort by time."""
    return case_folder / DRAFTS / f"{reviewer_file_name(reviewer)}-{name}.npz"


def drafts_of(reviewer: str, file_names: Iterable[str]) -> list[str]:
    """Those of the names in a case's drafts folder that hold this reviewer's edits."""
    return [name for name in file_names if name.startswith(f"{reviewer_file_name(reviewer)}-")]


def write_draft(
    path: Path,
    result: CaseResult,
    layers: Sequence[DraftLayer] | None,
    *,
    reviewer: str,
    seconds: float,
    base: Decision | None = None,
) -> str:
    """Returns what its journal's steps follow. With no `layers`, they start from `base`'s mask.

    Runs of equal labels are stored: finding them is many times quicker than compressing.
    """
    writing = secrets.token_hex(8)
    arrays: dict[str, Any] = {}
    for number, layer in enumerate(layers or ()):
        arrays[f"lengths{number}"], arrays[f"labels{number}"] = _runs(layer.labels)
    about = {
        "reviewer": reviewer,
        "saved": now(),
        "seconds": round(seconds, 1),
        "run": result.run,
        "mask_key": result.mask_key,
        "scan_sha256": result.scan.sha256,
        "decision": base.id if base else None,
        "writing": writing,
        "layers": [
            {
                "shape": layer.labels.shape,
                "start": list(layer.start),
                "segments": {key: asdict(item) for key, item in layer.segments.items()},
            }
            for layer in layers or ()
        ],
    }
    make_shared_folder(path.parent)
    number = _STEPS_ONLY if layers is None else FORMAT
    with atomic_write(path) as temporary:
        np.savez(temporary, format=number, about=np.bytes_(json.dumps(about).encode()), **arrays)
    busy_files.discard(journal.journal_path(path))
    return writing


def discard_draft(path: Path) -> None:
    """With its journal. It is no error if they stay."""
    busy_files.discard(path)
    busy_files.discard(journal.journal_path(path))


def read_comment(case_folder: Path, reviewer: str) -> str:
    """What the reviewer had typed, with no decision to store it."""
    try:
        return str(read_json(_comment_path(case_folder, reviewer)).get("comment", ""))
    except StorageError:
        # Most cases have no such file.
        return ""


def write_comment(case_folder: Path, reviewer: str, comment: str) -> None:
    """An empty comment removes its file. Raises StorageError."""
    path = _comment_path(case_folder, reviewer)
    if comment:
        make_shared_folder(path.parent)
        write_json(path, {"comment": comment})
    else:
        busy_files.discard(path)


def read_draft(path: Path, base: Callable[[], list[DrawnSegment]] = list) -> list[DrawnSegment]:
    """Every segment, on the scan's grid. Raises StorageError if the file is damaged or newer.

    `base` gives the mask that the edits started from, for a draft that holds only its steps.
    """
    drawn: list[DrawnSegment] = []
    try:
        arrays = read_arrays(path, newest=_STEPS_ONLY)
        about = _about(arrays)
        for number, layer in enumerate(about["layers"]):
            labels = np.repeat(arrays[f"labels{number}"], arrays[f"lengths{number}"])
            structures = [from_fields(Structure, item) for item in layer["segments"].values()]
            values = [structure.value for structure in structures]
            patches = patches_in(labels.reshape(layer["shape"]), values, layer["start"])
            drawn += map(DrawnSegment, layer["segments"], structures, patches)
    except UNREADABLE as error:
        raise damaged(path, error, "discard it") from error
    steps = journal.read(path, about["writing"]) if "writing" in about else []
    return journal.replay(base() if about["is_steps_only"] else drawn, steps)


def find_drafts(case_folder: Path, result: CaseResult, reviewer: str) -> list[DraftOffer]:
    """This reviewer's, newest first."""
    try:
        names = drafts_of(reviewer, names_in(case_folder / DRAFTS))
    except StorageError as error:
        return [DraftOffer(case_folder / DRAFTS, str(error), can_restore=False)]
    return [_offer(case_folder / DRAFTS / name, result) for name in sorted(names, reverse=True)]


def _offer(path: Path, result: CaseResult) -> DraftOffer:
    try:
        about = _about(read_arrays(path, "format", "about", newest=_STEPS_ONLY))
        saved = datetime.fromisoformat(about["saved"]).astimezone()
        same_scan = about["scan_sha256"] == result.scan.sha256
        same_mask, seconds = about["mask_key"] == result.mask_key, float(about["seconds"])
    except StorageError as error:
        return DraftOffer(path, str(error), can_restore=False)
    except UNREADABLE as error:
        return DraftOffer(path, str(damaged(path, error, "discard it")), can_restore=False)
    text = f"Your edits of {saved:%Y-%m-%d %H:%M} were autosaved, and are in no decision."
    if not same_scan:
        text += (
            f" They were made on another scan, so they can't be restored here. They are in {path}."
        )
    elif not same_mask and about["is_steps_only"]:
        text += " The case has since been scored again. Restoring them draws them on its new mask."
    elif not same_mask:
        text += (
            " The case has since been scored again, with another mask. Restoring them replaces "
            "all of the new mask with the earlier one as you edited it."
        )
    decisions = read_decisions(path.parents[1])
    if "decision" not in about:
        # Format 1 didn't record it. The case opened with the reviewer's own latest, if any.
        before = [one for one in decisions if one.created <= about["saved"]]
        own = [one for one in before if is_by(one, str(about.get("reviewer")))]
        about["decision"] = (own or before)[-1].id if before else None
    base = next((one for one in decisions if one.id == about["decision"]), None)
    has_base = bool(base) or (same_mask and about["decision"] is None)
    return DraftOffer(path, text, same_scan, seconds, has_base, base)


def _comment_path(case_folder: Path, reviewer: str) -> Path:
    return case_folder / DRAFTS / f"comment-{reviewer_file_name(reviewer)}.json"


def _about(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    is_steps_only = int(arrays["format"]) == _STEPS_ONLY
    return json.loads(arrays["about"].item()) | {"is_steps_only": is_steps_only}


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not labels.size:
        return np.zeros(0, np.uint32), np.zeros(0, labels.dtype)
    runs = RunLengths.of(labels)
    return runs.lengths.astype(np.uint32), runs.values
