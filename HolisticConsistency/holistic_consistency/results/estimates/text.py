"""What is said of a case beside its HC: the estimate if there is one, and else only the rank."""

import math
from dataclasses import dataclass, field

from holistic_consistency.results import wording
from holistic_consistency.results.record import CaseResult, StructureResult


@dataclass(frozen=True)
class EstimateText:
    """All of it is text, and any part may be empty."""

    headline: str = ""
    suggestion: str = ""
    # The suggestion to colour by. There is none once the mask on show is another.
    tone: str = ""
    sentence: str = ""
    # What the interval and the suggestion mean, and whose they are.
    explanation: str = ""
    cautions: tuple[str, ...] = ()
    # For the table of structures: a column's title, and its cells by name.
    column: str = ""
    structures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StructureAgreement:
    """`agreement` is None for a structure that is absent."""

    name: str
    agreement: float | None
    volume_ml: float | None
    voxels: int


@dataclass(frozen=True)
class Agreement:
    """Of the mask as it is now. Until it is `edited`, `value` is the stored `hc`."""

    value: float | None
    edited: bool
    sentence: str
    structures: tuple[StructureAgreement, ...]


def weakest_first(
    result: CaseResult, said: EstimateText, agreement: Agreement | None
) -> list[StructureResult]:
    """All structures, by the figure that their table leads with. Those without it come last."""
    if not result.has_model:
        return [*result.weakest_first, *(one for one in result.structures if not one.voxels)]
    now = {one.name: one.agreement for one in agreement.structures} if agreement else {}

    def figure(structure: StructureResult) -> float | None:
        if agreement and agreement.edited:
            return now.get(structure.name)
        if not said.structures:
            return structure.hc
        if structure.name not in said.structures:
            return None
        return structure.estimate.dice if structure.estimate else structure.ranking_score

    def order(structure: StructureResult) -> tuple[float, bool]:
        value = figure(structure)
        return math.inf if value is None else value, structure.hc is None

    return sorted(result.structures, key=order)


def estimate_text(
    result: CaseResult,
    *,
    rank: tuple[int, int] | None = None,
    edited: bool = False,
    withheld: bool = False,
) -> EstimateText:
    """`rank` is a place and the number of cases. `edited`: the mask on show is not as scored."""
    if withheld:
        why = f" {wording.WITHHELD}" if result.estimate else ""
        return EstimateText("Audit case: correct it in full", sentence=wording.AUDIT_TASK + why)
    prefix = "Before edits: " if edited else ""
    if estimate := result.estimate:
        said = wording.describe_estimate(estimate)
        cells = {
            item.name: wording.format_estimate(item.estimate)
            for item in result.structures
            if item.estimate
        }
        sentence = wording.OF_THE_SCORED_MASK if edited else estimate.reason
        return EstimateText(
            f"{prefix}{said[0].lower()}{said[1:]}" if edited else said,
            f"{prefix}{estimate.suggestion}".capitalize(),
            "" if edited else estimate.suggestion,
            sentence,
            wording.explain_estimate(estimate),
            tuple(caution for caution in estimate.cautions if caution != sentence),
            ("Estimate before edits" if edited else wording.ESTIMATE_TITLE) * bool(cells),
            cells,
        )
    ranked = prefix + wording.describe_rank(*rank) if rank and rank[1] > 1 else ""
    if result.hc is None:
        return EstimateText("" if result.has_model else ranked)
    cells = {
        item.name: wording.format_score(score)
        for item in result.structures
        if (score := item.scores.get("combined")) is not None
    }
    return EstimateText(
        ranked,
        sentence=" ".join(filter(None, (result.estimate_note, wording.NO_ESTIMATE))),
        column="Combined" * bool(cells),
        structures=cells,
    )
