"""Warnings for what agreement can't show, because all members can be wrong together."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.models.channel import Channel
from holistic_consistency.models.model import TrainingData
from holistic_consistency.results.segments import NOTHING, Patch, segments_of

# "Far" from the training data, as a factor along any axis. Fine voxels are only averaged, so they
# count when they suggest a wrong unit.
_COARSER, _FINER, _OTHER_FIELD_OF_VIEW = 3.5, 8, 3
_MIN_SHARE_IN_RANGE = 0.002
# Air in a CT is -1000, and no MRI magnitude is below 0.
_CT_AIR = -500
_SIDES_APART_MM = 5
# No CT or MRI of a person has voxels outside this range, or is longer than this.
_BODY_SPACING_MM, _LONGEST_BODY_SCAN_MM = (0.1, 30), 2500
_SIDES = {"left": "left", "l": "left", "lt": "left", "right": "right", "r": "right", "rt": "right"}


def intensity_warnings(scan: Image, channels: Sequence[Channel]) -> Iterator[str]:
    """For each channel whose range in training is known, and is unlike the scan's."""
    for voxels, channel in zip(scan.voxels, channels, strict=False):
        if channel.low is None or channel.high is None:
            continue
        sample = voxels[tuple(slice(None, None, 1 + size // 128) for size in voxels.shape)]
        low, high = float(voxels.min()), float(voxels.max())
        ranges = (
            f"Its {channel.name} values run from {low:.4g} to {high:.4g}, and the structures that "
            f"the model learned lay from {channel.low:.4g} to {channel.high:.4g}."
        )
        if channel.normalization == "ct" and low >= 0 and (channel.low < 0 or high <= 255):
            yield f"The scan doesn't seem to be in Hounsfield units. {ranges}"
        elif channel.normalization in ("ct", "none"):
            if ((sample >= channel.low) & (sample <= channel.high)).mean() < _MIN_SHARE_IN_RANGE:
                yield f"The scan's intensities are far from the training scans'. {ranges}"
        elif channel.low >= 0 and (sample < _CT_AIR).mean() > 0.01:
            yield f"The scan looks like a CT in going below 0. Training scans didn't. {ranges}"


def geometry_warnings(grid: Grid, training: TrainingData) -> Iterator[str]:
    """Axes are compared in order of size, so that the storage order doesn't matter."""
    axes = [axis for axis, size in enumerate(grid.shape) if size > 1]
    spacing = np.array(grid.spacing)[axes]
    for what, ours, theirs, (smaller, larger) in (
        ("spacing", spacing, training.spacing, (_FINER, _COARSER)),
        (
            "field of view",
            spacing * np.array(grid.shape)[axes],
            training.field_of_view,
            (_OTHER_FIELD_OF_VIEW,) * 2,
        ),
    ):
        if theirs and len(theirs) == len(ours):
            ratios = np.sort(ours) / np.sort(theirs)
            if ratios.max() > larger or ratios.min() < 1 / smaller:
                yield (
                    f"The {what}, {_by(ours)} mm, is far from that of the training scans, "
                    f"{_by(theirs)} mm."
                )


def body_scan_warnings(grid: Grid) -> Iterator[str]:
    """For a model of the human body whose files don't describe its training scans."""
    spacing, (finest, coarsest) = np.array(grid.spacing), _BODY_SPACING_MM
    extent = spacing * grid.shape
    if spacing.min() < finest or spacing.max() > coarsest or extent.max() > _LONGEST_BODY_SCAN_MM:
        yield (
            f"The spacing, {_by(spacing)} mm, and the field of view, {_by(extent)} mm, are not "
            "those of a scan of a person. Check the unit in the file's header."
        )


def side_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """The left and the right of each structure that has both."""
    pairs: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if len(sided := [word for word in words if word in _SIDES]) == 1:
            rest = tuple(word for word in words if word not in _SIDES)
            pairs.setdefault(rest, {})[_SIDES[sided[0]]] = name
    return [(pair["left"], pair["right"]) for pair in pairs.values() if len(pair) == 2]


def sides_found(mask: Mask, grid: Grid) -> dict[tuple[str, str], bool]:
    """For each pair that the mask holds side by side: whether its left is the patient's."""
    return _sides(_patches(mask), grid)


def _patches(mask: Mask) -> dict[str, Patch]:
    return {s.structure.name: s.patch for s in segments_of(mask) if s.patch is not NOTHING}


def _sides(patches: dict[str, Patch], grid: Grid) -> dict[tuple[str, str], bool]:
    sides = {}
    for pair in side_pairs(patches):
        # In RAS, x grows towards the patient's right.
        left, right = (grid.to_ras(_centre(patches[name]))[0] for name in pair)
        if abs(left - right) > _SIDES_APART_MM:
            sides[pair] = bool(left < right)
    return sides


def _centre(patch: Patch) -> np.ndarray:
    sums = [patch.inside.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    spans = zip(patch.box, sums, strict=True)
    return np.array([np.average(np.arange(part.start, part.stop), weights=n) for part, n in spans])


def _by(sizes: Sequence[float] | np.ndarray) -> str:
    return " x ".join(f"{size:.3g}" if size < 100 else f"{size:.0f}" for size in sorted(sizes))
