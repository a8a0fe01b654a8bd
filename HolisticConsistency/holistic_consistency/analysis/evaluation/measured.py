"""One case against its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from holistic_consistency.analysis.evaluation.accuracy import (
    accuracy_by_structure,
    consensus_of,
    ged,
    ncc,
)
from holistic_consistency.analysis.evaluation.truth import read_truths, repeats_scored_mask
from holistic_consistency.analysis.evaluation.wrong_voxels import (
    BINS,
    WrongVoxels,
    ace,
    binned,
    boundary_ece,
    ece,
    find_wrong_voxels,
)
from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import Case
from holistic_consistency.results.record import NOTHING_FOUND, CaseResult, Estimate, StructureResult

HC = "hc"
COMBINED = "combined"
ESTIMATED = "estimated_dice"
VOLUME = "predicted_volume"
# Multiples of other scores, which rank alike.
_RESCALED = ("hc_sum", "hc_mc_sum")
_TRAINED_ON = "The model was trained on a case named"


@dataclass(frozen=True, kw_only=True)
class Measured:
    dice: float
    nsd: float
    scores: dict[str, float | None]
    estimate: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class MeasuredCase(Measured):
    """`dice` and `nsd` are means over `structures`: those in the truth or the mask."""

    case: str
    run: str = ""
    subject: str | None = None
    source: str | None = None
    empty: bool = False
    trained_on: bool = False
    truth_is_mask: bool = False
    raters: int = 1
    structures: dict[str, Measured] = field(default_factory=dict)
    ace: float | None = None
    ece: float | None = None
    boundary_ece: float | None = None
    ncc: float | None = None
    ged: float | None = None
    wrong_voxels: WrongVoxels | None = None
    # Why there are no `wrong_voxels`.
    damage: str | None = None
    warnings: tuple[str, ...] = ()


def measure_case(
    stored: Case, truths: Sequence[Path], *, tolerance: float, consensus: str
) -> tuple[MeasuredCase | None, np.ndarray]:
    """With its `calibration.binned` voxels. None if the truth and the mask are both empty."""
    result = stored.result
    whole, grid = stored.read_mask()
    drawn, warnings = read_truths(result, truths, grid)
    mask = whole.cropped(result.box)
    truth = consensus_of(drawn, consensus)
    accuracy = accuracy_by_structure(mask, truth, grid.spacing, tolerance)
    bins = np.zeros((3, BINS))
    if not accuracy:
        return None, bins
    structures = {
        own.name: Measured(
            dice=accuracy[n][0],
            nsd=accuracy[n][1],
            scores=_scores(own, [own]),
            estimate=own.estimate,
        )
        for n, own in enumerate(result.structures)
        if n in accuracy
    }
    case = MeasuredCase(
        case=stored.folder.name,
        run=result.run,
        subject=result.subject,
        source=result.source,
        dice=fmean(one.dice for one in structures.values()),
        nsd=fmean(one.nsd for one in structures.values()),
        scores=_scores(result, result.structures),
        estimate=result.estimate,
        empty=result.status == NOTHING_FOUND,
        trained_on=any(warning.startswith(_TRAINED_ON) for warning in result.warnings),
        structures=structures,
        truth_is_mask=repeats_scored_mask(stored, mask, drawn),
        raters=len(drawn),
        warnings=tuple(warnings),
    )
    try:
        case = replace(case, wrong_voxels=find_wrong_voxels(stored, truth))
    except (StorageError, InputError) as error:
        case = replace(case, damage=str(error))
    if (confidence := stored.read_confidence("confidence")) is not None:
        confidence, labels = confidence[result.box], mask.to_labels()
        references = [one.to_labels() for one in drawn]
        tables = [binned(confidence, labels == one) for one in references]
        bins = np.mean(tables, axis=0)
        case = replace(
            case,
            ace=fmean(map(ace, tables)),
            ece=fmean(map(ece, tables)),
            boundary_ece=boundary_ece(confidence, labels, references),
        )
    return _with_agreement(case, stored, whole, drawn) if len(drawn) > 1 else case, bins


def _with_agreement(
    case: MeasuredCase, stored: Case, whole: Mask, drawn: Sequence[Mask]
) -> MeasuredCase:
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
    scored: CaseResult | StructureResult, parts: Sequence[StructureResult]
) -> dict[str, float | None]:
    others: Mapping[str, float | None] = scored.scores
    volume = sum(part.voxels if part.volume_ml is None else part.volume_ml for part in parts)
    kept = {name: value for name, value in others.items() if name not in (HC, *_RESCALED)}
    if scored.estimate:
        kept[ESTIMATED] = scored.estimate.dice
    return {HC: scored.hc, **kept, VOLUME: volume}
