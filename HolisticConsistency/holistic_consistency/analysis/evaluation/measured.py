"""What `evaluate` measures of one case. The fields are those of a case in evaluation.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from holistic_consistency.analysis.accuracy import accuracy_by_structure
from holistic_consistency.analysis.evaluation.finding_hits import Hit, judge_findings, thick_errors
from holistic_consistency.analysis.evaluation.uncertainty import (
    BINS,
    ace,
    binned,
    boundary_ece,
    ece,
    ged,
    ncc,
)
from holistic_consistency.analysis.evaluation.wrong_voxels import (
    WrongVoxels,
    count_wrong_voxels,
    differing,
)
from holistic_consistency.analysis.truth import CaseTruth, was_trained_on
from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.results.record import NOTHING_FOUND, CaseResult, Estimate, StructureResult
from holistic_consistency.scoring.findings.finding import Finding
from holistic_consistency.scoring.findings.order import rank_score

ORDER = "rank_score"
HC = "hc"
COMBINED = "combined"
ESTIMATED = "estimated_dice"
VOLUME = "predicted_volume"
# Multiples of other scores, which rank alike.
_RESCALED = ("hc_sum", "hc_mc_sum")


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A structure's true Dice and NSD, from 0 to 1, and the scores that should predict them."""

    dice: float
    nsd: float
    scores: dict[str, float | None]
    estimate: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class CaseMeasurement(Measurement):
    """`dice` and `nsd` are means over `structures`: those in the truth or the mask."""

    case: str
    run: str = ""
    subject: str | None = None
    source: str | None = None
    empty: bool = False
    trained_on: bool = False
    truth_is_mask: bool = False
    raters: int = 1
    structures: dict[str, Measurement] = field(default_factory=dict)
    ace: float | None = None
    ece: float | None = None
    boundary_ece: float | None = None
    ncc: float | None = None
    ged: float | None = None
    wrong_voxels: WrongVoxels | None = None
    # Most serious first. None if they could not be found.
    findings: tuple[Hit, ...] | None = None
    # Why there are no `wrong_voxels`, in a result of a model.
    damage: str | None = None
    warnings: tuple[str, ...] = ()


def measure_case(found: CaseTruth, tolerance: float) -> tuple[CaseMeasurement | None, np.ndarray]:
    """With its `uncertainty.binned` voxels. None if the truth and the mask are both empty."""
    stored, mask, drawn, result = found.case, found.mask, found.drawn, found.case.result
    accuracy = accuracy_by_structure(mask, found.truth, found.grid.spacing, tolerance)
    bins = np.zeros((3, BINS))
    if not accuracy:
        return None, bins
    findings = result.findings or ()
    structures = {
        own.name: Measurement(
            dice=accuracy[n][0],
            nsd=accuracy[n][1],
            scores=_scores(own, [own], [f for f in findings if f.structure == own.name], result),
            estimate=own.estimate,
        )
        for n, own in enumerate(result.structures)
        if n in accuracy
    }
    case = CaseMeasurement(
        case=stored.folder.name,
        run=result.run,
        subject=result.subject,
        source=result.source,
        dice=fmean(one.dice for one in structures.values()),
        nsd=fmean(one.nsd for one in structures.values()),
        scores=_scores(result, result.structures, findings, result),
        estimate=result.estimate,
        empty=result.status == NOTHING_FOUND,
        trained_on=was_trained_on(result),
        structures=structures,
        truth_is_mask=found.repeats_scored_mask(),
        raters=len(drawn),
        warnings=tuple(found.warnings),
    )
    wrong = differing(mask, found.truth)
    if result.findings is not None:
        case = replace(case, findings=_hits(found, findings, wrong))
    if not result.has_model:
        return case, bins
    try:
        case = replace(case, wrong_voxels=count_wrong_voxels(found, wrong))
    except (StorageError, InputError) as error:
        case = replace(case, damage=str(error))
    if (confidence := stored.read_confidence("confidence")) is not None:
        confidence, labels = confidence[result.box], mask.to_labels()
        truths = [one.to_labels() for one in drawn]
        tables = [binned(confidence, labels == one) for one in truths]
        bins = np.mean(tables, axis=0)
        case = replace(
            case,
            ace=fmean(map(ace, tables)),
            ece=fmean(map(ece, tables)),
            boundary_ece=boundary_ece(confidence, labels, truths),
        )
    return _with_agreement(case, found) if len(drawn) > 1 else case, bins


def _hits(found: CaseTruth, findings: Sequence[Finding], wrong: np.ndarray) -> tuple[Hit, ...]:
    result = found.case.result
    bounds = zip(result.box, found.whole.shape, strict=True)
    region = tuple(slice(*part.indices(size)[:2]) for part, size in bounds)
    thick, seed = thick_errors(wrong, found.grid.spacing), int(result.mask_sha256[:8], 16)
    return judge_findings(findings, found.mask, thick, region, seed)


def _with_agreement(case: CaseMeasurement, found: CaseTruth) -> CaseMeasurement:
    stored, whole, drawn = found.case, found.whole, found.drawn
    box, base = stored.result.box, whole.to_labels()
    models = [
        whole.arranged_alike(stored.read_member(member).applied_to(base)[box])
        for member in stored.result.members
        if member.kind == "model"
    ]
    entropy = stored.read_confidence("entropy")
    labels = [one.to_labels() for one in drawn]
    return replace(
        case,
        ged=ged(drawn, models) if models else None,
        ncc=None if entropy is None else ncc(entropy[box], labels),
    )


def _scores(
    scored: CaseResult | StructureResult,
    parts: Sequence[StructureResult],
    findings: Sequence[Finding],
    result: CaseResult,
) -> dict[str, float | None]:
    others: Mapping[str, float | None] = scored.scores
    volume = sum(part.voxels if part.volume_ml is None else part.volume_ml for part in parts)
    kept = {name: value for name, value in others.items() if name not in (HC, *_RESCALED)}
    if scored.estimate:
        kept[ESTIMATED] = scored.estimate.dice
    if not result.has_model:
        return {ORDER: rank_score({}, findings), VOLUME: volume}
    # What the models gave no score, such as an empty mask, is as doubtful as any.
    order = None if scored.hc is None else rank_score({**others, HC: scored.hc}, findings)
    return {ORDER: order, HC: scored.hc, **kept, VOLUME: volume}
