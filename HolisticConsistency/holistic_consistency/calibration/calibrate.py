"""From a result folder and its labels to a calibration file, and from that file to estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from holistic_consistency.calibration.fitting import fit_curve, too_few
from holistic_consistency.calibration.labelled import LabelledCase, Labels, from_audit, from_truth
from holistic_consistency.calibration.survey import survey
from holistic_consistency.calibration.threshold import Search, find_threshold
from holistic_consistency.errors import HolisticConsistencyError, InputError
from holistic_consistency.estimation.calibration import Calibration, write_calibration
from holistic_consistency.estimation.curve import Curve
from holistic_consistency.estimation.folder import apply_calibration, finished_cases
from holistic_consistency.estimation.guarantee import Need
from holistic_consistency.estimation.suggestion import objection, with_estimates
from holistic_consistency.inference.progress import Progress
from holistic_consistency.reporting.cohort_report import write_report
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.files import now, read_json
from holistic_consistency.results.record import LIKELY_FINE
from holistic_consistency.results.setup import GIVEN, Setup
from holistic_consistency.results.wording import counted
from holistic_consistency.results.worklist import WorklistEntry, case_names
from holistic_consistency.version import VERSION


@dataclass(frozen=True)
class Fit:
    calibration: Calibration
    search: Search
    labels: Labels
    # The share of the labelled cases that the file calls likely fine.
    spared: float
    # How many of them no score could make likely fine.
    objected: int


def fit_calibration(
    folder: Path,
    path: Path,
    *,
    truth: Path | None,
    audit: bool,
    need: Need,
    settle: bool,
    mask_source: str | None,
    name: str | None,
    progress: Progress,
) -> Fit:
    """Fit to the masks in `truth` or to the corrected audit sample, and write the file `path`."""
    if (truth is not None) == audit:
        raise InputError("Give either --truth FOLDER or --audit, to say where the labels are.")
    _check_destination(path)
    stored = list(finished_cases(folder))
    setup = _common_setup(folder, stored, mask_source)
    if truth is None:
        labels = from_audit(stored, folder, progress)
    else:
        labels = from_truth(stored, truth, progress)
        if failed := sorted(set(case_names(folder)) - {case.folder.name for case in stored}):
            labels.left_out["No result"] = failed
    cases = labels.cases
    _check_enough(folder, labels)

    scores = np.array([case.result.scores.get("combined") for case in cases], float)
    dice, subjects = [case.dice for case in cases], [case.subject for case in cases]
    curve, seen = fit_curve(scores, dice, subjects), survey(cases)
    objected = [objection(case.result, seen) is not None for case in cases]
    # A share of failures can hide plainly bad cases among many good ones. This keeps them out.
    knots, values = np.transpose(curve.dice)
    floor = float(np.interp(need.min_dice, values, knots))
    search = find_threshold(np.where(objected, np.nan, scores), dice, subjects, need, floor=floor)
    calibration = Calibration(
        name=name or f"{setup.model}, {counted(curve.cases, 'case')}",
        created=now(),
        version=VERSION,
        labels="audit" if audit else "truth folder",
        setup=setup,
        need=need,
        guarantee=search.guarantee or (search.promise if settle else None),
        case=curve,
        structures={n: own for n in setup.structures if (own := _structure_curve(cases, n))},
        seen=seen,
    )
    write_calibration(path, calibration)
    estimates = [with_estimates(case.result, calibration).estimate for case in cases]
    spared = fmean(bool(item and item.suggestion == LIKELY_FINE) for item in estimates)
    return Fit(calibration, search, labels, spared, sum(objected))


def estimate_folder(
    folder: Path, calibration: str | Path, mask_source: str | None
) -> list[WorklistEntry]:
    """Give an already scored folder its estimates, or with "none" remove them. No network runs."""
    entries = apply_calibration(folder, calibration, mask_source=mask_source)
    write_report(folder, entries)
    return entries


def _check_destination(path: Path) -> None:
    try:
        is_free = not path.exists() or "setup" in read_json(path)
    except HolisticConsistencyError:
        is_free = False
    if not is_free:
        raise InputError(
            f"{path} exists and is not a calibration that can be replaced. Give a new file's name, "
            "such as calibration.json."
        )


def _common_setup(folder: Path, cases: Sequence[StoredCase], mask_source: str | None) -> Setup:
    if not cases:
        raise InputError(f"{folder} holds no scored case. Score some scans into it first.")
    setups = {Setup.of(case.result, mask_source): case.folder.name for case in reversed(cases)}
    setup = Setup.of(cases[0].result, mask_source)
    for other, name in setups.items():
        if differences := setup.differences(other, setups[setup], name):
            raise InputError(
                f"{folder} mixes set-ups, whose scores don't compare. Its cases differ in "
                f"{differences}. Score all cases alike, into one folder."
            )
    if setup.combined_recipe is None:
        raise InputError(f"The cases of {folder} have no combined score. Score them again.")
    if setup.masks == GIVEN and not (setup.mask_source or "").strip():
        raise InputError(
            f"The masks of {folder} were given, and a calibration holds only for masks of the same "
            'origin. Name what made them, such as --mask-source "Vendor A 2.1".'
        )
    if mask_source and setup.mask_source != mask_source:
        origin = f'from "{setup.mask_source}"' if setup.mask_source else "the model's own"
        raise InputError(f"The masks of {folder} are {origin}. Leave out --mask-source.")
    return setup


def _check_enough(folder: Path, labels: Labels) -> None:
    scored = [case for case in labels.cases if case.result.scores.get("combined") is not None]
    if lack := too_few(len(scored), len({case.subject for case in scored})):
        counts = {reason: len(names) for reason, names in labels.left_out.items()}
        counts["Empty mask"] = len(labels.cases) - len(scored)
        if labels.failed:
            counts[f"Unreadable ({next(iter(labels.failed.values()))})"] = len(labels.failed)
        reasons = "".join(f" Left out, {n}: {reason}." for reason, n in counts.items() if n)
        raise InputError(f"{folder} has too few cases. {lack}{reasons}")


def _structure_curve(cases: Sequence[LabelledCase], name: str) -> Curve | None:
    rows = [
        (score, case.structures[name], case.subject)
        for case in cases
        for item in case.result.structures
        if item.name == name and item.voxels and (score := item.scores.get("combined")) is not None
    ]
    if too_few(len(rows), len({subject for *_, subject in rows})):
        return None
    return fit_curve(*zip(*rows, strict=True))
