"""Evaluating a result folder: evaluation.json and evaluation.html."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from holistic_consistency import busy_files
from holistic_consistency.errors import HolisticConsistencyError, InputError
from holistic_consistency.estimation.folder import finished_cases
from holistic_consistency.estimation.guarantee import Need
from holistic_consistency.evaluation.bootstrap import SEED
from holistic_consistency.evaluation.calibration import BINS
from holistic_consistency.evaluation.cautions import case_cautions
from holistic_consistency.evaluation.groups import summarize
from holistic_consistency.evaluation.measured import Measured, MeasuredCase, measure_case
from holistic_consistency.evaluation.own_masks import beyond_chance, exported_unaccepted
from holistic_consistency.evaluation.pointing import auroc
from holistic_consistency.evaluation.report import REPORT, write_report
from holistic_consistency.evaluation.truth import TruthFolder
from holistic_consistency.evaluation.wrong_voxels import HEATMAPS
from holistic_consistency.inference.progress import Progress, part_of
from holistic_consistency.results.case import StoredCase, case_folder
from holistic_consistency.results.files import explained_write_errors, now, write_json
from holistic_consistency.results.record import FAILED
from holistic_consistency.results.setup import listed
from holistic_consistency.results.sharing import FILE, place_digest, shareable
from holistic_consistency.results.worklist import WorklistEntry, cautions, read_worklist
from holistic_consistency.version import VERSION

EVALUATION = "evaluation.json"


@dataclass
class _Cohort:
    cases: list[MeasuredCase] = field(default_factory=list)
    bins: np.ndarray = field(default_factory=lambda: np.zeros((3, BINS)))
    failed: dict[str, str] = field(default_factory=dict)
    no_truth: list[str] = field(default_factory=list)
    both_empty: list[str] = field(default_factory=list)
    # Pictures that state no spacing.
    in_pixels: int = 0


def evaluate_folder(
    folder: Path, truth: Path, *, tolerance: float, consensus: str, need: Need, progress: Progress
) -> dict[str, Any]:
    """Returns "warnings" and "left_out" in full. The files, being for sharing, name no file."""
    entries = sorted(read_worklist(folder), key=lambda entry: entry.case)
    if not entries:
        raise InputError(f"{folder} holds no case. Score some scans into it first.")
    truths = TruthFolder(truth, [entry.case for entry in entries])
    unaccepted = exported_unaccepted(truths, finished_cases(folder))
    # From here on a failure must not leave the earlier evaluation on show.
    for name in (EVALUATION, REPORT):
        with explained_write_errors(folder / name):
            busy_files.remove(folder / name)
    cohort = _measure(folder, entries, truths, tolerance, consensus, part_of(progress, 0, 0.85))
    if not cohort.cases:
        cause = next(iter(cohort.failed.values()), "Masks and truths are empty. Add other cases.")
        raise InputError(f"No case of {folder} could be compared with {truth}. {cause}")

    own = _own_masks(cohort.cases, unaccepted)
    progress(0.85, "Resampling")
    content = {
        "created": now(),
        "version": VERSION,
        "settings": {
            "truth": place_digest(truth.resolve()),
            "tolerance": tolerance,
            "consensus": consensus,
            "seed": SEED,
        },
        "own_masks": own,
        "warnings": [*cautions(entries), *_warnings(cohort, truths, own)],
        "left_out": {
            "failed": cohort.failed,
            "no_truth": cohort.no_truth,
            "both_empty": cohort.both_empty,
            "no_result": truths.unused,
        },
        **summarize(cohort.cases, need.min_dice),
        "reliability": [
            {"voxels": round(voxels), "confidence": sure / voxels, "accuracy": right / voxels}
            for voxels, sure, right in cohort.bins.T.tolist()
            if voxels
        ],
        "cases": [_as_json(case) for case in cohort.cases],
    }
    in_full = {key: content[key] for key in ("warnings", "left_out")}
    _make_shareable(content, [entry.case for entry in entries])
    write_json(folder / EVALUATION, content)
    progress(0.95, "Drawing the report")
    unit = {0: "mm", len(cohort.cases): "pixels"}.get(cohort.in_pixels, "mm or pixels")
    write_report(folder, content, cohort.cases, truths, unit=unit)
    progress(1.0, "Done")
    return in_full


def _make_shareable(content: dict[str, Any], cases: list[str]) -> None:
    structures = {name for case in content["cases"] for name in case["structures"]}
    names, left_out = [*cases, *structures], content["left_out"]
    content["warnings"] = [shareable(warning, names) for warning in content["warnings"]]
    content["left_out"] = left_out | {
        "failed": {
            case: shareable(cause, [case, *structures])
            for case, cause in left_out["failed"].items()
        },
        # These are files' names, and no case's.
        "no_result": [FILE] * len(left_out["no_result"]),
    }
    for case in content["cases"]:
        case["warnings"] = [shareable(w, [case["case"], *structures]) for w in case["warnings"]]


def _measure(
    folder: Path,
    entries: list[WorklistEntry],
    truths: TruthFolder,
    tolerance: float,
    consensus: str,
    progress: Progress,
) -> _Cohort:
    cohort = _Cohort()
    for number, entry in enumerate(entries):
        progress(number / len(entries), entry.case)
        if entry.status == FAILED:
            cohort.failed[entry.case] = entry.notes
            continue
        try:
            if not (paths := truths.masks_of(entry.case)):
                cohort.no_truth.append(entry.case)
                continue
            stored = StoredCase.open(case_folder(folder, entry.case))
            case, bins = measure_case(stored, paths, tolerance=tolerance, consensus=consensus)
        except HolisticConsistencyError as error:
            cohort.failed[entry.case] = str(error)
            continue
        if case is None:
            cohort.both_empty.append(entry.case)
            continue
        cohort.cases.append(case)
        cohort.bins += bins
        cohort.in_pixels += not stored.result.scan.has_spacing
    return cohort


def _own_masks(cases: list[MeasuredCase], unaccepted: list[str]) -> list[str]:
    repeated = [case.case for case in cases if case.truth_is_mask]
    own = {*unaccepted, *(repeated if beyond_chance(repeated, len(cases)) else ())}
    return [case.case for case in cases if case.case in own]


def _warnings(cohort: _Cohort, truths: TruthFolder, own: list[str]) -> Iterator[str]:
    if own:
        yield (
            f"The truth of {len(own)} of the cases is an automatic mask: {listed(own)}. So every "
            "Dice here is agreement with those masks, and says nothing of accuracy."
        )
    yield from case_cautions(cohort.cases)
    if truths.passed_over:
        yield (
            f"These subfolders of the truth hold no mask named like a case, so they count as no "
            f"rater: {listed(truths.passed_over)}."
        )
    if cohort.both_empty:
        yield (
            f"The masks that are rightly empty ({len(cohort.both_empty)}) head the worklist, and "
            "the gain from reviewing does not count the time that they take."
        )
    if cohort.in_pixels:
        yield (
            f"The scan states no spacing in {cohort.in_pixels} of the cases, so there NSD's "
            "tolerance and the volume are in pixels."
        )


def _as_json(case: MeasuredCase) -> dict[str, Any]:
    row = {"case": case.case, **_plain(case), "warnings": [*case.warnings]}
    row["structures"] = {name: _plain(measured) for name, measured in case.structures.items()}
    del row["damage"], row["truth_is_mask"]
    if wrong := case.wrong_voxels:
        areas = [None if math.isnan(area) else area for area in auroc(wrong.histograms).tolist()]
        row["wrong_voxels"] = {
            "count": wrong.count,
            "auroc": dict(zip(HEATMAPS, areas, strict=True)),
            "hot_spots": wrong.hot_spots and asdict(wrong.hot_spots),
        }
    return row


def _plain(measured: Measured) -> dict[str, Any]:
    if not (estimate := measured.estimate):
        return dict(vars(measured))
    keys = [key for key in ("dice", "low", "high", "suggestion") if hasattr(estimate, key)]
    return vars(measured) | {"estimate": {key: getattr(estimate, key) for key in keys}}
