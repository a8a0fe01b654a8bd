"""The thick regions in which the models doubt a mask, or differ from it."""

import math

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import ScoredVotes
from holistic_consistency.scoring.morphology import opened, slice_axis

_MIN_DOUBT = 0.3
# The models' own mask is hardly ever doubted so much.
_SURE = 0.7
# One model of five.
_MIN_DISSENT = 0.2
# What is thinner than this is a rim: in the scan's pixels, and in the model's voxels.
_PIXELS, _MODEL_VOXELS = 3, 1.8
# `min_voxels` is the volume of so many of the model's voxels.
_MODEL_VOXELS_IN_MIN = 20
# A region's most doubted patch reaches as far as this share of its peak.
_OF_THE_PEAK = 0.8
# Slices are searched so many at a time, so that no temporary array is large.
_SLAB = 32


def full_members(evidence: ScoredVotes) -> list[int]:
    """The members that draw at the model's own resolution. A sub-model can't draw a thin tip."""
    kinds = [member.kind for member in evidence.members]
    return [n for n, kind in enumerate(kinds) if kind != "sub-model"] or list(range(len(kinds)))


def thick_regions(evidence: ScoredVotes) -> list[tuple[np.ndarray, Box]]:
    """Each region's ascending flat indices and its box, for the mask as it was scored."""
    shape, widths = evidence.mask.shape, _least_block(evidence)
    starts, stops = _dissent(evidence)
    slices, plane = evidence.region[0], shape[1] * shape[2]
    parts = [np.zeros(0, int)]
    for first in range(slices.start, slices.stop, _SLAB):
        slab = (slice(first, min(first + _SLAB, slices.stop)), *evidence.region[1:])
        context = sets.grown(slab, (widths[0] - 1, 0, 0), evidence.region)
        suspect = np.greater(evidence.doubt[context[0]], int(255 * _MIN_DOUBT), order="C")
        low, high = context[0].start * plane, context[0].stop * plane
        runs = slice(*np.searchsorted(starts, [low, high]))
        suspect.reshape(-1)[sets.ranges(starts[runs] - low, stops[runs] - low)] = True
        thick = opened(suspect[:, *context[1:]], widths)[sets.relative(slab, context)]
        parts.append(sets.voxels_where(thick, slab, shape))
    return sets.components(np.concatenate(parts), shape)


def sure_parts(evidence: ScoredVotes, voxels: np.ndarray, box: Box) -> list[tuple[np.ndarray, Box]]:
    """The thick parts of a region in which the models are plainly against the mask."""
    shape = evidence.mask.shape
    sure = voxels[evidence.doubt.reshape(-1)[voxels] > 255 * _SURE]
    if len(sure) == len(voxels):
        return [(voxels, box)]
    thick = opened(sets.filled(sure, box, shape), _least_block(evidence))
    return sets.components(sets.voxels_where(thick, box, shape), shape)


def bulk_of(evidence: ScoredVotes, voxels: np.ndarray, box: Box) -> int:
    """How many of a region's voxels are twice as thick as need be. A broad rim has none."""
    widths = [2 * width if width > 1 else 1 for width in _least_block(evidence)]
    return int(np.count_nonzero(opened(sets.filled(voxels, box, evidence.mask.shape), widths)))


def most_doubted_patch(
    evidence: ScoredVotes, voxels: np.ndarray, box: Box
) -> tuple[np.ndarray, Box]:
    """The part of a region, within one slice, where doubt is thickest and highest. With its box."""
    from scipy import ndimage

    shape = evidence.mask.shape
    inside, across = sets.filled(voxels, box, shape), slice_axis(evidence.spacing, shape)
    window = [
        1 if axis == across else width + 2 for axis, width in enumerate(_least_block(evidence))
    ]
    # One more, since members that are masks can differ where no doubt was stored.
    doubt = (evidence.doubt[box] + np.float32(1)) * inside
    heat = ndimage.uniform_filter(doubt, window, mode="constant") * inside
    peak = np.unravel_index(heat.argmax(), heat.shape)
    plane = (slice(None),) * across + (peak[across],)
    square, patch = np.ones((3, 3), bool), np.zeros(inside.shape, bool)
    patch[peak] = True
    core = ndimage.binary_propagation(
        patch[plane], square, heat[plane] >= _OF_THE_PEAK * heat[peak]
    )
    patch[plane] = ndimage.binary_dilation(core, square) & inside[plane]
    voxels = sets.voxels_where(patch, box, shape)
    return voxels, sets.box_of(voxels, shape)


def _dissent(evidence: ScoredVotes) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the runs in which enough full members differ from the mask."""
    votes, members = evidence.votes, full_members(evidence)
    runs = np.flatnonzero(votes.disputed)
    ours, against = votes.scored.layers.take(runs, axis=1), np.zeros(len(runs), np.uint16)
    for member in members:
        theirs = votes.scored.arranged_alike(votes.labels[member].take(runs)).layers
        against += (theirs != ours).any(axis=0)
    runs = runs[against >= _MIN_DISSENT * len(members)]
    return votes.bounds[runs], votes.bounds[runs + 1]


def _least_block(evidence: ScoredVotes) -> list[int]:
    """The smallest block that counts as thick, in voxels along k, j and i.

    It is a square in the slice's plane. Across thin slices it has depth too, since the rim on an
    organ's flat top is wide within its slice.
    """
    spacing, shape = evidence.spacing, evidence.mask.shape
    across = slice_axis(spacing, shape)
    pixel = min(step for axis, step in enumerate(spacing) if axis != across)
    scale = max(evidence.min_voxels / _MODEL_VOXELS_IN_MIN, 1)
    # The model's voxel is as near a cube as the slices allow.
    model_voxel = pixel * math.sqrt(scale)
    if shape[across] > 1:
        model_voxel = min(model_voxel, (scale * math.prod(spacing)) ** (1 / 3))
    edge = max(_PIXELS * pixel, _MODEL_VOXELS * model_voxel)
    widths = [round(edge / step) for step in spacing]
    widths[across] = round(2 / 3 * edge / spacing[across])
    return [min(max(width, 1), size) for width, size in zip(widths, shape, strict=True)]
