"""Stray pieces of a structure, and holes in it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from holistic_consistency.images.grid import Box, bounding_box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.finding import Finding, Fix
from holistic_consistency.scoring.findings.survey import MILD, Drawn, Survey, distance, ramp

_CORNERS = np.ones((3, 3, 3), bool)
# Only the largest are looked at, so that speckle costs no more than a few pieces do.
_LOOKED_AT = 12
# More stray pieces than this are one fault, or the nature of an unknown structure.
_LISTED = 3
_REMOVABLE_SHARE = 0.2
# Pieces that may be apart, such as loops of bowel, are stray only beyond this.
_FAR_MM = 50


def stray_pieces(survey: Survey, one: Drawn) -> list[Finding]:
    """Pieces beyond those that it may have, unless they may be joined outside the view."""
    from scipy import ndimage

    expected = one.expected
    if expected and expected.pieces is None and not (expected.place and survey.is_body):
        return []
    labels, count = ndimage.label(one.cells, _CORNERS)
    if count == 1:
        return []
    flat = np.flatnonzero(one.cells)
    owners = labels.ravel()[flat]
    sizes = np.bincount(owners)
    largest = np.argsort(-sizes, kind="stable")[: min(count, _LOOKED_AT)]
    if not expected and sizes[largest[0]] < 0.8 * len(flat):
        return []
    cells = [np.column_stack(np.unravel_index(flat[owners == n], labels.shape)) for n in largest]
    boxes = [tuple(map(slice, at.min(axis=0), at.max(axis=0) + 1)) for at in cells]
    cell_mm = survey.spacing * one.step
    found, body, body_ends = [], cells[0], survey.near_edges(one.box_of(boxes[0]))
    for rank in range(1, len(largest)):
        box = one.box_of(boxes[rank])
        apart = distance(cells[rank] * cell_mm, body * cell_mm)
        inside = one.voxels_of(labels[boxes[rank]] == largest[rank], boxes[rank])
        voxels = int(np.count_nonzero(inside))
        is_cut = bool((survey.near_edges(box) & body_ends).any())
        severity = _stray_severity(survey, one, rank, voxels, apart, is_cut)
        if not severity:
            body = np.concatenate([body, cells[rank]])
            body_ends |= survey.near_edges(box)
            continue
        main = np.count_nonzero(one.voxels_of(labels[boxes[0]] == largest[0], boxes[0]))
        # A coarse cell can join what `Fix` would not.
        is_removable = voxels < _REMOVABLE_SHARE * main and ndimage.label(inside, _CORNERS)[1] == 1
        where = f"{apart:.0f} mm from the rest" if survey.is_body else "apart from the rest"
        text = f"a piece of {survey.amount(voxels)} lies {where}."
        fix = Fix("remove") if is_removable else None
        found.append(survey.at(one, "stray", text, severity, inside, box, fix))
    if len(found) <= _LISTED:
        return found
    worst = max(found, key=lambda finding: finding.severity)
    return [replace(worst, text=f"{worst.text} There are {count:,} pieces.")] if expected else []


def _stray_severity(
    survey: Survey, one: Drawn, rank: int, voxels: int, apart: float, is_cut: bool
) -> float:
    """0 for a piece that is no fault. `rank` is 1 for the second largest."""
    expected, share = one.expected, voxels / one.voxels
    if not (expected and survey.is_body):
        is_cut = is_cut and share > 0.05
        if is_cut or voxels < 3 or (expected and rank < (expected.pieces or np.inf)):
            return 0
        reach = apart / (one.voxels * np.prod(survey.spacing)) ** (1 / 3)
        return ramp(reach, (0.1, 0.3), (1, MILD)) * ramp(share, (0, 0.6), (0.01, 1))
    ml = voxels * survey.grid.voxel_ml
    is_long = expected.flat_ends or expected.pieces != 1
    if is_cut and (is_long or apart < 25 or (share > 0.1 and apart < _FAR_MM)):
        return 0
    if rank < (expected.pieces or np.inf):
        severity = ramp(apart, (_FAR_MM, 0.4), (2 * _FAR_MM, 0.75)) * (apart > _FAR_MM)
    elif ml < 0.1 and apart < 15:
        return 0
    else:
        # A near piece is mostly true tissue whose thin bridge was lost.
        near, further = ramp(share, (0, 0.25), (0.2, 0.4)), ramp(share, (0.2, 0.65), (0.4, MILD))
        severity = ramp(apart, (10, near), (25, further), (35, further), (60, 0.8))
    return severity * ramp(ml, (0, 0.4), (0.1, 0.6), (0.6, 1))


def holes(survey: Survey, one: Drawn) -> Iterator[Finding]:
    """Its largest enclosed space that no other structure fills."""
    from scipy import ndimage

    if one.expected and one.expected.hollow:
        return
    inside = one.sampled(one.inside)
    steps = tuple(
        slice(part.start, part.stop, n) for part, n in zip(one.box, one.step, strict=True)
    )
    labels, count = ndimage.label(~(inside | survey.labelled(steps)))
    is_open = np.zeros(count + 1, bool)
    is_open[0] = True
    for axis in np.flatnonzero(survey.has_depth):
        is_open[labels.take([0, -1], axis)] = True
    if is_open.all():
        return
    sizes = np.bincount(labels[~is_open[labels]])
    for label in np.argsort(-sizes, kind="stable")[:_LISTED]:
        if sizes[label] < 4:
            return
        tight = bounding_box(labels == label) or ()
        around = sets.grown(tight, (1, 1, 1), sets.whole(labels.shape))
        hole = labels[around] == label
        # A crevice between several structures is no hole in any.
        if inside[around][ndimage.binary_dilation(hole) & ~hole].mean() < 0.75:
            continue
        box = one.box_of(around)
        voxels = one.voxels_of(hole, around, inside=False)
        if severity := _hole_severity(survey, one, voxels, box):
            text = f"a hole of {survey.amount(np.count_nonzero(voxels))} lies inside it."
            yield survey.at(one, "hole", text, severity, voxels, box)
        return


def _hole_severity(survey: Survey, one: Drawn, hole: np.ndarray, box: Box) -> float:
    voxels = np.count_nonzero(hole)
    share, ml = voxels / one.voxels, voxels * survey.grid.voxel_ml
    if not (one.expected and survey.is_body):
        # A larger one makes it a ring or a shell, which it may well be.
        severity = ramp(share, (0.001, 0.2), (0.02, MILD)) * (0.001 < share < 0.2)
    else:
        severity = ramp(ml, (0.25, 0.3), (1, 0.55), (10, 0.75)) * (ml > 0.25)
    if severity and survey.scan is not None and len(values := survey.values(one)):
        low, high = np.percentile(values, [2, 98])
        # A cyst, gas or fat may have been left out on purpose.
        severity *= 1 if low <= np.median(survey.scan[box][hole]) <= high else 0.6
    return severity
