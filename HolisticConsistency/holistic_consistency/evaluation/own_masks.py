"""Telling a truth from masks that we made: by their export's record, or by their voxels."""

import contextlib
import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.evaluation.accuracy import shared_boxes
from holistic_consistency.evaluation.truth import TruthFolder
from holistic_consistency.exporting.manifest import CASES_TABLE, Manifest, file_sha256
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.outcome import outcome_of

# A small mask can equal an independent truth by chance, but not in more of the cases than this.
_MAX_SHARE_BY_CHANCE = 0.1


@dataclass(frozen=True)
class _Exported:
    status: str
    # cases.csv has neither.
    scan_sha256: str | None = None
    sha256: str | None = None


def exported_unaccepted(truths: TruthFolder, cases: Iterable[StoredCase]) -> list[str]:
    """The cases whose truth an export wrote with no reviewer's acceptance, and nobody changed.

    Raises InputError if an export records that a truth is another scan's.
    """
    exports: dict[Path, dict[Path, _Exported]] = {}
    found = []
    for case in cases:
        paths: list[Path] = []
        # The case fails by itself, when it is measured.
        with contextlib.suppress(InputError):
            paths = truths.masks_of(case.folder.name)
        for path in map(Path.resolve, paths):
            # A training set has its masks one level down.
            for folder in path.parents[:2]:
                if folder not in exports:
                    exports[folder] = _read_export(folder)
                if not (record := exports[folder].get(path)):
                    continue
                if record.scan_sha256 not in (None, case.result.scan.sha256):
                    raise InputError(
                        f"{path} was exported for another scan than that of {case.folder.name}, "
                        "although the names match. Give the true masks of these scans."
                    )
                if record.status != "accepted" and record.sha256 in (None, file_sha256(path)):
                    found.append(case.folder.name)
    return list(dict.fromkeys(found))


def repeats_scored_mask(case: StoredCase, mask: Mask, drawn: Sequence[Mask]) -> bool:
    """Whether a rater's truth is the scored `mask`, which nobody declared right as it stands."""
    if not any(_are_equal(mask, truth) for truth in drawn):
        return False
    declared, result = outcome_of(case).corrected, case.result
    return not (declared and declared.is_on(result.run, result.mask_key) and not declared.edited)


def beyond_chance(repeated: Sequence[str], compared: int) -> bool:
    return len(repeated) > max(1, _MAX_SHARE_BY_CHANCE * compared)


def _are_equal(mask: Mask, truth: Mask) -> bool:
    """Empty masks are all alike, which tells nothing."""
    boxes = shared_boxes([mask, truth])
    return bool(boxes) and all(
        np.array_equal(mask.cropped(box).binary(index), truth.cropped(box).binary(index))
        for index, box in boxes.items()
    )


def _read_export(folder: Path) -> dict[Path, _Exported]:
    """Empty if the folder is no export. A cases.csv with other columns is a list of scans."""
    records = {}
    with (
        contextlib.suppress(OSError, csv.Error, KeyError),
        (folder / CASES_TABLE).open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        for row in csv.DictReader(file):
            if row["file"] and "edited" in row:
                # The table guards a name that looks like a formula with an apostrophe.
                for name in (row["file"], row["file"].removeprefix("'")):
                    records[folder / name] = _Exported(row["status"])
    for case in Manifest.read(folder).cases.values():
        records[folder / case.file] = _Exported(case.status, case.scan_sha256, case.sha256)
    return records
