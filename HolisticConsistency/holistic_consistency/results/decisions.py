"""A reviewer's decisions. Each is a new file, so none can overwrite another or the scored mask."""

import contextlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import read_seg_nrrd, write_seg_nrrd
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import DECISIONS, StoredCase
from holistic_consistency.results.files import (
    atomic_write,
    damaged,
    now,
    read_json,
    unique_name,
    write_json,
)
from holistic_consistency.results.record import from_fields

Verdict = Literal["accepted", "rejected"]
VERDICTS = ("accepted", "rejected")


@dataclass(frozen=True, eq=False)
class Edits:
    """`mask` holds every scored structure, in order, and then those that the reviewer added."""

    mask: Mask
    grid: Grid
    # For each structure that changed, the voxels that it gained plus those that it lost.
    changed_voxels: dict[str, int]
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Decision:
    """`hc` is the score that was shown, and `mask_sha256` the scored mask that was judged."""

    id: str
    case: str
    run: str
    verdict: Verdict
    edited: bool
    reviewer: str
    created: str
    seconds: float
    comment: str
    hc: float | None
    mask_sha256: str
    # The edited mask's file name, beside the decision's.
    edited_mask: str | None = None
    edited_mask_sha256: str | None = None
    changed_voxels: dict[str, int] = field(default_factory=dict)
    # Name -> the label value that it has in the edited mask.
    added_structures: dict[str, int] = field(default_factory=dict)
    # These stay in the edited mask, empty.
    removed_structures: tuple[str, ...] = ()


def write_decision(
    case: StoredCase,
    verdict: Verdict,
    *,
    reviewer: str = "",
    comment: str = "",
    seconds: float = 0.0,
    edits: Edits | None = None,
) -> Decision:
    """Store a decision, whole or not at all. A mask is stored only if voxels changed."""
    if verdict not in VERDICTS:
        raise InputError(f"The verdict must be one of {', '.join(VERDICTS)}, not {verdict!r}.")
    name = unique_name()
    mask_path = case.folder / DECISIONS / f"{name}.seg.nrrd"
    changed = edits if edits and edits.changed_voxels else None
    added = edits.mask.structures[len(case.result.structures) :] if edits else ()
    decision = Decision(
        id=name,
        case=case.result.case,
        run=case.result.run,
        verdict=verdict,
        edited=changed is not None,
        reviewer=reviewer.strip(),
        created=now(),
        seconds=round(seconds, 1),
        comment=comment,
        hc=case.result.hc,
        mask_sha256=case.result.mask_sha256,
        edited_mask=mask_path.name if changed else None,
        edited_mask_sha256=changed.mask.sha256() if changed else None,
        changed_voxels=changed.changed_voxels if changed else {},
        added_structures={structure.name: structure.value for structure in added},
        removed_structures=edits.removed if edits else (),
    )
    if changed:
        _write_checked(mask_path, changed)
    try:
        write_json(mask_path.with_name(f"{name}.json"), asdict(decision))
    except BaseException:
        with contextlib.suppress(OSError):
            mask_path.unlink()
        raise
    return decision


def read_decisions(folder: Path) -> list[Decision]:
    """Every decision on a case, on any of its runs, oldest first."""
    decisions = []
    for path in (folder / DECISIONS).glob("[!.]*.json"):
        try:
            decisions.append(from_fields(Decision, read_json(path)))
        except TypeError as error:
            raise damaged(path, f"a field is missing or wrong: {error}") from error
    return sorted(decisions, key=lambda decision: (decision.created, decision.id))


def latest_decision(case: StoredCase) -> Decision | None:
    """The newest decision on the case's present run."""
    decisions = reversed(read_decisions(case.folder))
    return next((decision for decision in decisions if decision.run == case.result.run), None)


def read_decided_mask(case: StoredCase, decision: Decision) -> tuple[Mask, Grid]:
    """The mask as the reviewer left it: the edited one, or else the scored one."""
    if decision.edited_mask is None:
        return case.read_mask()
    path = case.folder / DECISIONS / Path(decision.edited_mask).name
    added = [Structure.of_label(*entry) for entry in decision.added_structures.items()]
    mask, grid = read_seg_nrrd(path, [*case.result.structures, *added])
    if mask.sha256() != decision.edited_mask_sha256:
        raise damaged(path, "it is not the mask that the reviewer saved")
    return mask, grid


def describe_decision(decision: Decision) -> str:
    """Such as "Accepted with edits by A. Reader. Added: cyst."."""
    edits = " with edits" if decision.edited else ""
    reviewer = f" by {decision.reviewer}" if decision.reviewer else ""
    sentences = [f"{decision.verdict.capitalize()}{edits}{reviewer}"]
    if decision.added_structures:
        sentences.append(f"Added: {', '.join(decision.added_structures)}")
    if decision.removed_structures:
        sentences.append(f"Removed: {', '.join(decision.removed_structures)}")
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def _write_checked(path: Path, edits: Edits) -> None:
    with atomic_write(path) as temporary:
        write_seg_nrrd(temporary, edits.mask, edits.grid)
        # ITK can miss a disk that fills while it writes, and edits can't be computed again.
        try:
            whole = np.array_equal(read_with_itk(temporary).voxels, edits.mask.layers)
        except InputError:
            whole = False
        if not whole:
            raise OSError("the file came back incomplete")
