"""Measuring each training case, so that a model can be planned without holding them all."""

from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import bounding_box
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.training.dataset import LabelledCase

_INTENSITY_SAMPLES = 10_000


@dataclass(frozen=True, eq=False)
class CaseSurvey:
    """`shape` is that of the scan's nonzero part. It and `spacing` follow the network's axes."""

    case: LabelledCase
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    # Of the whole scan, in millimetres.
    field_of_view: tuple[float, ...]
    label_values: frozenset[int]
    # A sample of the labelled voxels, indexed [channel, sample].
    intensities: np.ndarray


def survey_case(case: LabelledCase, orientation: str) -> CaseSurvey:
    scan, labels = case.read()
    reordering = Reordering.to_orientation(scan.grid, orientation)
    voxels, labels = reordering.apply(scan.voxels), reordering.apply(labels)
    crop = bounding_box(np.asarray(voxels.any(axis=0))) or (slice(None),) * 3
    inside = labels > 0
    intensities = voxels[:, inside]
    if inside.any():
        picks = np.random.default_rng(0).integers(intensities.shape[1], size=_INTENSITY_SAMPLES)
        intensities = intensities[:, picks]
    spacing = reordering.apply_to_grid(scan.grid).spacing
    return CaseSurvey(
        case,
        labels[crop].shape,
        spacing,
        tuple(np.multiply(labels.shape, spacing).tolist()),
        frozenset(np.unique(labels[inside]).tolist()),
        intensities.astype(np.float32),
    )
