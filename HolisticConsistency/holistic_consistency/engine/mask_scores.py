"""From an ensemble's prediction to the scores and heatmaps of one mask."""

import math
from dataclasses import asdict, dataclass
from itertools import compress

import numpy as np

from holistic_consistency.engine.predict.ensemble import Confidence, Prediction
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.record import StructureResult
from holistic_consistency.scoring import heatmaps
from holistic_consistency.scoring.consistency import Consistency, Overlap, hc_among, hc_core, hc_mc
from holistic_consistency.scoring.other_scores import adjacent_dice, combined_score, pairwise_dice
from holistic_consistency.scoring.run_lengths import MaskRunLengths, RunLengths, shared_starts


@dataclass(frozen=True, eq=False)
class MaskScores:
    """Each of `scores` has a value for each structure, or is None where it doesn't apply.

    `sizes` are in voxels, and `disagreement` is the 8-bit heatmap of votes.
    """

    core: Consistency
    sizes: np.ndarray
    scores: dict[str, np.ndarray | None]
    disagreement: np.ndarray
    confidence: Confidence

    def case_scores(self) -> dict[str, float | None]:
        """Each score's mean over the scored structures: result.json's `scores`."""
        return {
            name: None if values is None else self.core.case_mean(values)
            for name, values in self.scores.items()
        }

    def structure_results(
        self, mask: Mask, prediction: Prediction, voxel_ml: float | None
    ) -> tuple[StructureResult, ...]:
        """result.json's `structures`. `voxel_ml` is None for a scan with no spacing."""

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


def score_mask(mask: Mask, prediction: Prediction) -> MaskScores:
    """Every score and both heatmaps. The mask must be on the prediction's grid."""
    members, label_maps = prediction.members, prediction.member_labels
    # Overlaps are counted on run lengths, not voxel by voxel.
    run_lengths = MaskRunLengths.of(mask)
    overlap = run_lengths.overlap(label_maps)
    core = hc_core(overlap, members, min_voxels=prediction.min_voxels)
    is_model = [member.kind == "model" for member in members]
    models = list(compress(label_maps, is_model))
    first_heads = [
        labels
        for member, labels in zip(members, label_maps, strict=True)
        if member.model == members[0].model and member.kind in ("model", "sub-model")
    ]
    # Before the heatmaps exist, since dropout runs take as much memory as the first.
    dropout_scores = _dropout_scores(run_lengths, prediction, core)
    confidence, flips = prediction.confidence(mask, overlap.mask), prediction.flip_labels
    structures = mask.structures
    # result.json stores each under this name, and `evaluate` judges it, with its title from
    # SCORE_TITLES. Higher must mean better.
    scores = {
        "combined": combined_score(core.structure_hc, confidence.levels),
        "hc_core": core.structure_hc,
        "hc_sub_models": hc_among(core, overlap, [not flag for flag in is_model]),
        "hc_models": hc_among(core, overlap, is_model),
        **dropout_scores,
        "pairwise_dice": pairwise_dice(models, structures) if len(models) > 1 else None,
        "layer_ensembles": adjacent_dice(first_heads, structures) if len(first_heads) > 1 else None,
        "flip_dice": run_lengths.overlap(flips).dice.mean(axis=0) if flips else None,
        "soft_dice": confidence.soft_dice,
        "entropy": None if confidence.entropy is None else -confidence.entropy,
    }
    disagreement = _disagreement(run_lengths, label_maps, core)
    return MaskScores(core, overlap.mask, scores, disagreement, confidence)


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
            pairwise_dice(first_model, mask.structures) if len(first_model) > 1 else None
        ),
    }
