"""HC for label maps from any pipeline."""

from collections.abc import Sequence

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.mask import MAX_LABEL, Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring.consistency import hc_core
from holistic_consistency.scoring.member import MODEL_WEIGHT, SUB_MODEL_WEIGHT, Member
from holistic_consistency.scoring.overlap import count_overlap


def score_arrays(
    mask: np.ndarray, *, models: Sequence[np.ndarray], sub_models: Sequence[np.ndarray] = ()
) -> tuple[float | None, dict[int, float]]:
    """HC_core of a mask, from 0 to 1, and of each label that any of the arrays holds.

    All are integer label maps of one shape, with 0 as background. An empty mask scores None.
    """
    others = [np.asarray(labels) for labels in (*models, *sub_models)]
    mask = np.asarray(mask)
    if len(others) < 2:
        raise InputError(f"HC needs two or more models and sub-models, not {len(others)}.")
    for labels in (mask, *others):
        if labels.shape != mask.shape:
            raise InputError(
                f"All label maps must have the shape {mask.shape}, not {labels.shape}."
            )
        if labels.dtype.kind not in "iub" or labels.min() < 0 or labels.max() > MAX_LABEL:
            raise InputError(f"Label maps must hold integers from 0 to {MAX_LABEL}.")
    values = sorted({int(value) for labels in (mask, *others) for value in np.unique(labels)} - {0})
    if not values:
        return None, {}
    structures = [Structure.of_label(str(value), value) for value in values]
    members = [Member(n, 0, "model", MODEL_WEIGHT) for n in range(len(models))]
    members += [Member(0, n + 1, "sub-model", SUB_MODEL_WEIGHT) for n in range(len(sub_models))]
    overlap = count_overlap(
        Mask.from_labels(mask.astype(np.uint16), structures),
        (labels.astype(np.uint16) for labels in others),
    )
    core = hc_core(overlap, members, min_voxels=0)
    return core.hc, dict(zip(values, core.structure_hc.tolist(), strict=True))
