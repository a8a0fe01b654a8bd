"""Structures that the mask lacks, although their place is in view."""

from collections.abc import Iterator, Sequence

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.anatomy import Expected, twin_words, words_of
from holistic_consistency.scoring.findings.drawn import Drawn, steps_for
from holistic_consistency.scoring.findings.finding import Finding
from holistic_consistency.scoring.findings.layout import Layout
from holistic_consistency.scoring.findings.survey import MILD, Survey, ramp

_MOST = {"rarely": 0.85, "sometimes": MILD, "often": 0.2}
# A mask with so many known structures is meant to hold every organ.
_WHOLE_BODY = 25


def missing(survey: Survey, layout: Layout, slabs: Sequence[Box]) -> Iterator[Finding]:
    """`slabs` are blank parts of the view that have their finding already."""
    listed = {entry.name: name for name in survey.empty if (entry := survey.anatomy.find(name))}
    drawn = survey.known()
    words = {words_of(name) for name in drawn}
    for key, entry in survey.anatomy.structures.items():
        name = listed.get(key)
        if key in drawn or name in layout.explained:
            continue
        between = _between(survey, entry, layout.known)
        if not (name or between or _is_meant(entry, drawn, words)):
            continue
        found = _place(survey, layout, entry, between)
        if not found:
            continue
        box, certainty = found
        point = _free_point(survey, entry, box)
        at = tuple(slice(index, index + 1) for index in point)
        if any(sets.meet(slab, at) or _share(box, slab) > 0.3 for slab in slabs):
            continue
        severity = _MOST[entry.absent] * certainty
        if name:
            text = "missing, although its place is in view."
        else:
            text = f"The mask has no {key.replace('_', ' ')}, although its place is in view."
            severity = min(severity, 0.7 if between or len(drawn) >= _WHOLE_BODY else MILD)
        yield survey.finding("missing", name, text, severity, box, point)


def _between(survey: Survey, entry: Expected, drawn: dict[str, Drawn]) -> list[Drawn]:
    """The one above it and the one below it in its series, if both are drawn."""
    if entry.follows not in drawn:
        return []
    entries = survey.anatomy.structures
    below = [one for name, one in drawn.items() if entries[name].follows == entry.name]
    return [drawn[entry.follows], below[0]] if below else []


def _is_meant(entry: Expected, drawn: dict[str, Drawn], words: set[tuple[str, ...]]) -> bool:
    """Whether a mask that doesn't list the structure was surely meant to hold it."""
    if entry.absent != "rarely" or not entry.place:
        return False
    if twin_words(entry.name) in words:
        return len(drawn) >= 3
    # Tasks differ in their vessels, bones and lobes, but all have the compact organs.
    is_organ = not (entry.flat_ends or entry.follows) and entry.hu and entry.hu[0][1] > 0
    has_neighbours = len(entry.neighbours) >= 4 and set(entry.neighbours) <= drawn.keys()
    return bool(is_organ) and has_neighbours


def _place(
    survey: Survey, layout: Layout, entry: Expected, between: list[Drawn]
) -> tuple[Box, float] | None:
    """The part of its place that is in view, and how surely there is any, from 0 to 1."""
    size = np.array(survey.grid.shape)
    place = layout.body.expect(entry)
    others = [layout.known[name] for name in entry.neighbours if name in layout.known]
    if between:
        ends = np.mean([[(part.start, part.stop) for part in one.box] for one in between], axis=0)
        certainty = 1.0
    elif place is not None:
        ends = layout.body.ends_of(place)
        # How far its place could move, and some of it still be in view. Long ones vary more.
        room = np.minimum(ends[:, 1], size - ends[:, 0]) * survey.spacing
        spare = (room - 0.16 * np.diff(ends)[:, 0] * survey.spacing).min()
        certainty = ramp(spare, (18, 0.35), (40, 1)) * (spare > 18)
    elif not entry.place and entry.absent != "often" and others:
        # A user's structure: only its neighbours tell where it is.
        around = sets.enclosing(one.box for one in others)
        ends = np.array([(part.start, part.stop) for part in around])
        is_whole = len(others) == len(entry.neighbours) and not any(o.partial for o in others)
        certainty = 0.7 * is_whole
    else:
        return None
    bounds = np.column_stack([np.floor(ends[:, 0] + 1e-6), np.ceil(ends[:, 1] - 1e-6)]).astype(int)
    box = sets.common(tuple(slice(*pair) for pair in bounds.tolist()), survey.view)
    return (box, certainty) if box and certainty else None


def _free_point(survey: Survey, entry: Expected, box: Box) -> np.ndarray:
    """Deep in what no structure holds and what has its intensity, near the middle of the box."""
    from scipy import ndimage

    step = np.array(steps_for(sets.shape_of(box), survey.spacing, 30_000))
    cells = tuple(slice(part.start, part.stop, n) for part, n in zip(box, step, strict=True))
    free = ~survey.labelled(cells)
    if survey.scan is not None and survey.is_ct and entry.hu:
        values = survey.scan[cells]
        # Its range allows for some fat, which is all round it too.
        fits = [
            (values >= (low if low < -500 else max(low, -30))) & (values <= high)
            for low, high in entry.hu
        ]
        free &= np.any(fits, axis=0)
    depth = ndimage.distance_transform_edt(np.pad(free, 1), survey.spacing * step)[1:-1, 1:-1, 1:-1]
    spread = sum(along**2 for along in np.ix_(*(np.linspace(-1, 1, n) for n in free.shape)))
    best = np.argmax((depth + 1e-3) * np.exp(-1.5 * spread))
    return np.array(np.unravel_index(best, free.shape)) * step + [part.start for part in box]


def _share(box: Box, other: Box) -> float:
    shared = sets.common(box, other)
    return float(np.prod(sets.shape_of(shared)) / np.prod(sets.shape_of(box))) if shared else 0.0
