"""Applying a calibration to a result: the estimates, the suggestion and its reason."""

from dataclasses import asdict, replace

from holistic_consistency.estimation.calibration import Calibration
from holistic_consistency.estimation.curve import COVERAGE
from holistic_consistency.estimation.seen import WARNED, Seen
from holistic_consistency.results.record import (
    CHECK,
    LIKELY_FINE,
    LIKELY_WRONG,
    CaseEstimate,
    CaseResult,
    Estimate,
    StructureResult,
)
from holistic_consistency.results.setup import GIVEN, listed

# A structure is very weak below this combined score, or this far below its case's.
_WEAK_SCORE, _WEAK_GAP = 0.5, 0.25


def with_estimates(result: CaseResult, calibration: Calibration | None) -> CaseResult:
    """The caller has checked that the calibration fits. None takes the estimates away."""
    structures = tuple(
        replace(item, estimate=_of_structure(item, calibration) if calibration else None)
        for item in result.structures
    )
    result = replace(result, structures=structures, estimate_note=None)
    return replace(result, estimate=_of_case(result, calibration) if calibration else None)


def objection(result: CaseResult, seen: Seen) -> str | None:
    """Why no score could make this case likely fine.

    It needs no labels, so the safe threshold is tested on just the cases that pass it.
    """
    score = result.scores.get("combined")
    if score is None:
        return "The mask is empty, so its Dice is 0 if the scan holds anything to find."
    # The model's own mask ends with the region, whose size is checked if the scan has a spacing.
    if result.region and (result.target == GIVEN or not result.scan.has_spacing):
        return "Only a region of interest was scored. The estimate says nothing of the rest."
    scored = [item for item in result.structures if item.hc is not None]
    if lost := [item.name for item in scored if not item.voxels]:
        return f"The mask lacks {listed(lost)}, which some members see."
    least = max(_WEAK_SCORE, score - _WEAK_GAP)
    if weak := [item.name for item in scored if (item.scores.get("combined") or 0) < least]:
        return f"The combined score of {listed(weak)} is very low."
    return WARNED if seen.is_warned(result) else None


def _of_structure(structure: StructureResult, calibration: Calibration) -> Estimate | None:
    curve = calibration.structures.get(structure.name)
    if curve is None or structure.hc is None:
        return None
    return curve.estimate(structure.scores.get("combined") if structure.voxels else None)


def _of_case(result: CaseResult, calibration: Calibration) -> CaseEstimate:
    score, min_dice = result.scores.get("combined"), calibration.need.min_dice
    estimate, guarantee = calibration.case.estimate(score), calibration.guarantee
    cautions = tuple(calibration.seen.cautions(result))
    objected = objection(result, calibration.seen)
    passes = bool(guarantee and not objected and (score or 0) >= guarantee.threshold)
    wrong = [s.name for s in result.structures if s.estimate and s.estimate.high < min_dice]

    suggestion = CHECK
    if estimate.high < min_dice:
        suggestion, reason = LIKELY_WRONG, f"The whole interval lies below a Dice of {min_dice:g}."
    elif objected:
        reason = objected
    elif wrong:
        reason = f"The whole interval of {listed(wrong)} lies below a Dice of {min_dice:g}."
    elif cautions:
        reason = cautions[0]
    elif guarantee and passes:
        suggestion = LIKELY_FINE
        reason = f"It passes the safe threshold: {guarantee.claim(min_dice)}."
    elif guarantee:
        reason = "Its combined score is below the safe threshold."
    elif estimate.low < min_dice:
        reason = f"The interval reaches below a Dice of {min_dice:g}."
    else:
        reason = "This calibration has no safe threshold, so it calls no case likely fine."
    return CaseEstimate(
        **asdict(estimate),
        suggestion=suggestion,
        reason=reason,
        coverage=COVERAGE,
        calibration=calibration.record,
        cautions=cautions,
        percentile=round(calibration.seen.percentile(score or 0.0), 4),
        held_back=passes and suggestion != LIKELY_FINE,
    )
