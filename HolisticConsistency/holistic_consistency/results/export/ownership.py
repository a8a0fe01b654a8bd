"""Whether a result folder wrote a case's exported files, and nobody has changed them since."""

import contextlib
import hashlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from holistic_consistency.core.errors import HolisticConsistencyError, StorageError
from holistic_consistency.core.files import read_json, write_json
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.mask_files import read_mask
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.structure import Structure, named_like
from holistic_consistency.results.decisions import read_decided_mask, read_decisions, was_made_in
from holistic_consistency.results.export.folder import Entry, Manifest, file_sha256
from holistic_consistency.results.export.selection import Candidate
from holistic_consistency.results.runs import runs_of
from holistic_consistency.results.scans import scan_sha256

_ID_FILE = "id.json"


def results_id(results: Path) -> str:
    """It moves with the folder. One that can't be written to is known by its place."""
    path = results / _ID_FILE
    if not path.exists():
        try:
            write_json(path, {"id": secrets.token_hex(8)})
        except StorageError:
            return hashlib.sha256(os.fsencode(results.resolve())).hexdigest()[:16]
    return str(read_json(path, "remove it").get("id"))


def why_kept(folder: Path, manifest: Manifest, item: Candidate, own_id: str) -> str:
    """Why the case's earlier files must stay as they are. Empty if they need not."""
    if item.name in manifest.unhashed:
        return "The folder holds an earlier file of this case that may have been changed."
    if not (entry := manifest.cases.get(item.name)):
        return ""
    if not _is_ours(entry, item, own_id):
        return "The folder holds a case of this name from another result folder."
    if any(file_sha256(folder / name) not in (own, None) for name, own in entry.hashes.items()):
        return "A file of this case was changed after it was exported."
    return ""


def recognised(
    folder: Path, names: Sequence[str], item: Candidate, known: Sequence[Structure]
) -> Entry | None:
    """For files with no recorded hash: an entry, if the case itself holds the same voxels.

    `known` are the structures with the values that they were exported with.
    """
    images = sorted(name for name in names if name.startswith("imagesTr/"))
    masks = [name for name in names if name not in images]
    # What can't be read is not recognised, so the file is kept and the case says why.
    with contextlib.suppress(HolisticConsistencyError):
        case, mask, grid = item.read()
        scan = case.result.scan.sha256
        channels = (one for name in images for one in read_image(folder / name).voxels)
        if len(masks) != 1 or (images and scan_sha256(channels, grid) != scan):
            return None
        for version, edited in _versions(mask, item):
            if _holds(folder / masks[0], version, grid, known):
                hashes = {name: file_sha256(folder / name) or "" for name in names}
                # The entry is about to be replaced. Until then it claims no review.
                own = hashes.pop(masks[0])
                return Entry(masks[0], "unreviewed", edited, scan, own, images=hashes)
    return None


def _is_ours(entry: Entry, item: Candidate, own_id: str) -> bool:
    """A copy of a result folder has the same ID, but not the decisions that were made since."""
    if entry.decision is None:
        return entry.results_id == own_id
    return was_made_in(item.folder, entry.decision)


def _versions(present: Mask, item: Candidate) -> Iterator[tuple[Mask, bool]]:
    """The masks that the case may have been exported with, and whether they were edited."""
    yield present, bool(item.decision and item.decision.edited)
    runs = runs_of(item.folder)
    for run in runs:
        # A mask that can't be read proves nothing, and another may still match.
        with contextlib.suppress(HolisticConsistencyError):
            yield run.read_mask()[0], False
    for decision in read_decisions(item.folder):
        if decision.edited:
            # Likewise.
            with contextlib.suppress(HolisticConsistencyError):
                yield read_decided_mask(runs[0], decision)[0], True


def _holds(path: Path, mask: Mask, grid: Grid, known: Sequence[Structure]) -> bool:
    matches = [named_like(structure.name, known) for structure in mask.structures]
    structures = [match for match in matches if match]
    if len(structures) < len(matches):
        return False
    try:
        found, warnings = read_mask(path, grid, structures, known=structures)
    except HolisticConsistencyError:
        # It counts as changed, and so is kept.
        return False
    same = (np.array_equal(found.binary(n), mask.binary(n)) for n in range(len(structures)))
    return not warnings and all(same)
