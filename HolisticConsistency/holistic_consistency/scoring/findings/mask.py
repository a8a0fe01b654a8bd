"""The findings that need only the mask and the scan."""

from collections.abc import Iterable

import numpy as np

from holistic_consistency.images.grid import Box, Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.anatomy import Anatomy
from holistic_consistency.scoring.findings.finding import Finding, Measures, most_serious_first
from holistic_consistency.scoring.findings.survey import Survey


def check_mask(
    mask: Mask,
    grid: Grid,
    scan: np.ndarray | None,
    anatomy: Anatomy,
    *,
    region: Box,
    has_spacing: bool,
) -> tuple[list[Finding], list[Measures | None]]:
    """The findings, most serious first, and each structure's measures, or None if it is empty.

    `mask` and `scan`, the first channel, fill `grid`. Nothing outside `region` counts.
    """
    survey = Survey(mask, grid, scan, anatomy, region, has_spacing)
    measures = [survey.measures(one) if one else None for one in survey.each]
    if not survey.drawn:
        return [
            Finding(kind="empty", structure=None, text="The mask is empty.", severity=0.9)
        ], measures
    return [], measures


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding for each fault, most serious first."""
    kept: list[Finding] = []
    for one in most_serious_first(findings):
        rivals = (other.slices for other in kept if other.structure == one.structure)
        if not any(box and one.slices and sets.meet(box, one.slices) for box in rivals):
            kept.append(one)
    return tuple(kept)
