"""Parts of a structure whose Hounsfield units are those of another tissue."""

import math

import numpy as np

from holistic_consistency.images.grid import bounding_box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.drawn import Drawn
from holistic_consistency.scoring.findings.finding import Finding
from holistic_consistency.scoring.findings.survey import Survey, ramp

_AIR_BELOW, _FAT_BELOW, _SOFT_BELOW = -400, -30, 130
# Anything thinner may be noise, a small vessel, or a rim of mixed voxels.
_THICK_MM = 7
_ANY_BUT_AIR = ((_AIR_BELOW, math.inf),)


def wrong_tissue(survey: Survey) -> list[Finding]:
    """Nothing unless the scan is a CT in Hounsfield units. One finding if most don't fit it."""
    if survey.scan is None or not survey.is_ct:
        return []
    # A CT that was clipped to a window tells nothing about what lay outside it.
    lowest = survey.scan_sample.min()
    found, shares = [], []
    for one in survey.drawn:
        if not (ranges := _ranges(survey, one)) or (lowest > -500 > ranges[0][0]):
            continue
        values = survey.scan[one.strided]
        inside = one.sample
        wrong = inside & np.isfinite(values)
        for low, high in ranges:
            wrong &= (values < low) | (values > high)
        share = float(wrong[inside].mean()) if inside.any() else 0.0
        # Most bones and bowel fit anywhere, so they tell nothing about whose mask it is.
        if one.expected and len(ranges) == 1 and (ranges[0][0] > -100 or ranges[0][1] < 0):
            shares.append(share)
        parts = _wrong_part(survey, one, wrong, values, share), _rind(survey, one, wrong, values)
        found += sorted(filter(None, parts), key=lambda finding: -finding.severity)[:1]
    misfits = sum(share > 0.2 for share in shares)
    if misfits >= max(3, 0.4 * len(shares)):
        text = (
            f"The mask doesn't fit the scan: {misfits} of {len(shares)} structures lie on the "
            "wrong tissue. It may be of another scan, or shifted or flipped."
        )
        return [Finding(kind="misfit", structure=None, text=text, severity=0.95)]
    return found


def _ranges(survey: Survey, one: Drawn) -> tuple[tuple[float, float], ...]:
    values = survey.values(one)
    if not len(values):
        return ()
    low, middle, high = np.percentile(values, [16, 50, 84])
    if not one.expected:
        return _ANY_BUT_AIR if low > _FAT_BELOW else ()
    ranges = one.expected.hu
    if len(ranges) == 1 and ranges[0][0] > -100 and ranges[0][1] <= 1000 and middle > ranges[0][0]:
        # The range must allow for contrast, which hides bone. This scan shows how much there is.
        spread = min(middle - low, high - middle)
        return ((ranges[0][0], min(ranges[0][1], max(middle + 100, middle + 5 * spread, 130))),)
    return ranges


def _wrong_part(
    survey: Survey, one: Drawn, wrong: np.ndarray, values: np.ndarray, share: float
) -> Finding | None:
    from scipy import ndimage

    cell_ml = survey.grid.voxel_ml * math.prod(one.step)
    if (cells := bounding_box(wrong)) is None or np.count_nonzero(wrong) * cell_ml < 0.5:
        return None
    if share > 0.6:
        text = f"{share:.0%} of it is {_tissue(values[wrong])}."
        severity = ramp(one.voxels * survey.grid.voxel_ml, (0.5, 0.4), (3, 0.8))
        return survey.about(one, "intensity", text, severity)
    size = np.maximum(np.round(_THICK_MM / (survey.spacing * one.step)), 1).astype(int) | 1
    size[survey.spacing * one.step > _THICK_MM / 1.5] = 1
    wrong = wrong[cells]
    core = ndimage.uniform_filter(wrong.astype(np.float32), size, mode="constant") > 0.8
    if not core.any():
        return None
    labels, _ = ndimage.label(ndimage.maximum_filter(core, size + 2) & wrong)
    sizes = np.bincount(labels[labels > 0])
    part, ml = labels == sizes.argmax(), sizes.max() * cell_ml
    # A large organ has larger vessels, cysts and rims.
    weight = ml / max(1, math.sqrt(one.voxels * survey.grid.voxel_ml / 100))
    if weight < 1:
        return None
    severity = ramp(weight, (1, 0.3), (4, 0.55), (20, 0.8)) * (1 if one.expected else 0.5)
    tissue, tight = _tissue(values[cells][part]), bounding_box(part) or ()
    pairs = zip(tight, cells, strict=True)
    cells = tuple(slice(a.start + b.start, a.stop + b.start) for a, b in pairs)
    voxels = one.voxels_of(part[tight], cells)
    text = f"{survey.amount(int(voxels.sum()))} of it is {tissue}."
    return survey.at(one, "intensity", text, severity, voxels, one.box_of(cells))


def _rind(survey: Survey, one: Drawn, wrong: np.ndarray, values: np.ndarray) -> Finding | None:
    """A thin leak all round. Noise would lie in its middle as well."""
    from scipy import ndimage

    cells, inside = int(wrong.sum()), one.sample
    ml, share = cells * survey.grid.voxel_ml * math.prod(one.step), cells / max(inside.sum(), 1)
    if not one.expected or len(one.expected.hu) != 1 or ml < 20 or share < 0.05:
        return None
    middle = ndimage.minimum_filter(inside, 5)
    # A lung's mask ends in the chest wall's mixed voxels.
    if not middle.any() or wrong[middle].mean() > share / 10 or one.expected.hu[0][1] < 0:
        return None
    voxels = one.voxels_of(wrong, sets.whole(wrong.shape))
    amount = survey.amount(int(voxels.sum()))
    text = f"{amount} along its surface is {_tissue(values[wrong])}."
    return survey.at(
        one, "intensity", text, ramp(share, (0.05, 0.4), (0.15, 0.65)), voxels, one.box
    )


def _tissue(values: np.ndarray) -> str:
    hu = float(np.median(values))
    names = ("air", "fat", "soft tissue", "bone or contrast")
    name = names[int(np.searchsorted([_AIR_BELOW, _FAT_BELOW, _SOFT_BELOW], hu))]
    return f"as dense as {name} ({hu:.0f} HU)"
