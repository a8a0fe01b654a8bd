"""From an ensemble's prediction to the scores and heatmaps of one mask."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from holistic_consistency.images.mask import Mask
from holistic_consistency.inference.ensemble import Prediction
from holistic_consistency.results.record import StructureResult
from holistic_consistency.scoring import baselines, heatmaps
from holistic_consistency.scoring.consistency import Consistency, hc_core, hc_mc
from holistic_consistency.scoring.overlap import count_overlap


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each of `scores` has a value for each structure, or is None where it doesn't apply."""

    core: Consistency
    scores: dict[str, np.ndarray | None]
    disagreement: np.ndarray
    doubt: np.ndarray

    def case_scores(self) -> dict[str, float | None]:
        return {
            name: None if values is None else self.core.case_mean(values)
            for name, values in self.scores.items()
        }

    def structure_results(
        self, mask: Mask, prediction: Prediction, voxel_ml: float | None
    ) -> tuple[StructureResult, ...]:
        def value(values: np.ndarray | None, index: int) -> float | None:
            absent = math.isnan(self.core.sums[index])
            return None if values is None or absent else float(values[index])

        results = []
        for index, (structure, size) in enumerate(zip(mask.structures, mask.sizes(), strict=True)):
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


def assess(mask: Mask, prediction: Prediction, dropout_runs: int) -> Assessment:
    members, label_maps = prediction.members, prediction.member_labels
    core = hc_core(count_overlap(mask, label_maps), members, min_voxels=prediction.min_voxels)
    with_dropout = None
    # Where the members are dropout runs already, there is no second score to give.
    if dropout_runs and members[-1].kind != "dropout":
        runs = [count_overlap(mask, prediction.dropout_labels(n)) for n in range(dropout_runs)]
        with_dropout = hc_mc(core, runs)
    models = [labels for m, labels in zip(members, label_maps, strict=True) if m.kind == "model"]
    scores = {
        "hc_core": core.structure_hc,
        "hc_mc": with_dropout.structure_hc if with_dropout else None,
        "hc_mc_sum": with_dropout.sums if with_dropout else None,
        "pairwise_dice": baselines.pairwise_dice(models, mask.structures) if models[1:] else None,
        "soft_dice": prediction.soft_dice(mask),
    }
    return Assessment(
        core,
        scores,
        heatmaps.disagreement(mask, label_maps, core),
        prediction.doubt(mask),
    )
