"""From an ensemble's prediction to the scores and heatmaps of one mask."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress

import numpy as np

from holistic_consistency.engine.predict.ensemble import Confidence, Prediction
from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.arrays import Difference
from holistic_consistency.results.record import StructureResult
from holistic_consistency.scoring import heatmaps, other_scores
from holistic_consistency.scoring.consistency import Consistency, Overlap, hc_among, hc_core, hc_mc
from holistic_consistency.scoring.other_scores import combined_score
from holistic_consistency.scoring.run_lengths import MaskRunLengths, RunLengths, shared_starts


@dataclass(frozen=True, eq=False)
class MaskScores:
    """Each of `scores` has a value for each structure, or is None where it doesn't apply."""

    core: Consistency
    sizes: np.ndarray
    scores: dict[str, np.ndarray | None]
    disagreement: np.ndarray
    confidence: Confidence

    def case_scores(self) -> dict[str, float | None]:
        return {
            name: None if values is None else self.core.case_mean(values)
            for name, values in self.scores.items()
        }

    def structure_results(
        self, mask: Mask, prediction: Prediction, voxel_ml: float | None
    ) -> tuple[StructureResult, ...]:
        def value(values: np.ndarray | None, index: int) -> float | None:
            if values is None or not self.core.scored[index] or math.isnan(values[index]):
                return None
            return float(values[index])

        results = []
        for index, (structure, size) in enumerate(zip(mask.structures, self.sizes, strict=True)):
            weights = zip(prediction.members, self.core.weights[:, index], strict=True)
            results.append(
                StructureResult(
                    **asdict(structure),
                    hc=value(self.core.structure_hc, index),
                    hc_sum=value(self.core.sums, index),
                    volume_ml=voxel_ml and float(size * voxel_ml),
                    voxels=int(size),
                    scores={name: value(values, index) for name, values in self.scores.items()},
                    left_out=tuple(m.id for m, w in weights if not w and self.core.scored[index]),
                )
            )
        return tuple(results)


def assess(mask: Mask, prediction: Prediction) -> MaskScores:
    members, label_maps, runs = (
        prediction.members,
        prediction.member_labels,
        MaskRunLengths.of(mask),
    )
    overlap = runs.overlap(label_maps)
    core = hc_core(overlap, members, min_voxels=prediction.min_voxels)
    is_model = [member.kind == "model" for member in members]
    models = list(compress(label_maps, is_model))
    first_heads = [
        labels
        for member, labels in zip(members, label_maps, strict=True)
        if member.model == members[0].model and member.kind in ("model", "sub-model")
    ]
    # Before the heatmaps exist, since these runs take as much memory as the first.
    dropout_scores = _dropout_scores(runs, prediction, core)
    confidence, flips = prediction.confidence(mask, overlap.mask), prediction.flip_labels
    scores = {
        "combined": combined_score(core.structure_hc, confidence.levels),
        "hc_core": core.structure_hc,
        "hc_sub_models": hc_among(core, overlap, [not flag for flag in is_model]),
        "hc_models": hc_among(core, overlap, is_model),
        **dropout_scores,
        "pairwise_dice": other_scores.pairwise_dice(models, mask.structures)
        if models[1:]
        else None,
        "layer_ensembles": (
            other_scores.adjacent_dice(first_heads, mask.structures) if first_heads[1:] else None
        ),
        "flip_dice": runs.overlap(flips).dice.mean(axis=0) if flips else None,
        "soft_dice": confidence.soft_dice,
        "entropy": None if confidence.entropy is None else -confidence.entropy,
    }
    return MaskScores(core, overlap.mask, scores, _disagreement(runs, label_maps, core), confidence)


def _disagreement(mask: MaskRunLengths, members: list[RunLengths], core: Consistency) -> np.ndarray:
    starts = shared_starts([mask.layers, *members])
    votes = (labels.cut_at(starts).values for labels in members)
    return RunLengths(
        starts, heatmaps.disagreement(mask.cut_at(starts), votes, core), mask.layers.shape
    ).dense()


def _dropout_scores(
    mask: MaskRunLengths, prediction: Prediction, core: Consistency
) -> dict[str, np.ndarray | None]:
    runs: list[Overlap] = []
    # The paper's MC dropout baseline compares two passes of one model.
    first_model: list[RunLengths] = []
    if prediction.members[-1].kind == "dropout":
        # The members are dropout runs already, so HC_mc would be no second score.
        first_model = prediction.member_labels[1:3]
    else:
        for label_maps in prediction.dropout_labels():
            runs.append(mask.overlap(label_maps))
            first_model = [*first_model, label_maps[0]][:2]
    summed = hc_mc(core, runs) if runs else None
    return {
        "hc_mc": summed.structure_hc if summed else None,
        "hc_mc_sum": summed.sums if summed else None,
        "mc_dropout": (
            other_scores.pairwise_dice(first_model, mask.structures) if first_model[1:] else None
        ),
    }


@dataclass(frozen=True, eq=False)
class Differences:
    """Made as they are written: all at once, those of a whole body would take gigabytes."""

    base: np.ndarray
    members: Sequence[RunLengths]
    box: Box

    def __iter__(self) -> Iterator[Difference]:
        for labels in self.members:
            yield Difference.between(self.base, pasted(labels.dense(), self.base, self.box))


def mask_of(
    labels: RunLengths, structures: Sequence[Structure], background: np.ndarray, box: Box
) -> Mask:
    """On the whole grid, from a map of the box."""
    mask = Mask.from_labels(labels.values, structures)
    layers = replace(labels, values=mask.layers).dense()
    if labels.shape != background.shape:
        layers = np.stack([pasted(layer, background, box) for layer in layers])
    return replace(mask, layers=layers)


def pasted(part: np.ndarray, outside: np.ndarray, box: Box) -> np.ndarray:
    if part.shape == outside.shape:
        return part
    whole = outside.astype(np.promote_types(outside.dtype, part.dtype))
    whole[box] = part
    return whole
