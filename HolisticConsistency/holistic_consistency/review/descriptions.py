"""The words for hot spots, versions, live agreement and limited heatmaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from holistic_consistency.images.structure import Structure
from holistic_consistency.results.overlays import HeatmapView, Legend, legend_of
from holistic_consistency.results.wording import counted, format_score, format_voxels
from holistic_consistency.review.display import AGREEMENT_CAUTION, AGREEMENT_TITLE, HeatmapFilter
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.heatmaps import NEAR_VOXELS
from holistic_consistency.scoring.hot_spots import HotSpot
from holistic_consistency.scoring.live_mask import Change

_NOUNS = {
    "sub-model": "sub-model",
    "flip": "flipped prediction",
    "dropout": "dropout run",
    "model": "model",
}


def describe_hot_spot(spot: HotSpot, comparison: Comparison, voxel_ml: float | None) -> str:
    """A member is counted if it differs in half of the hot spot or more."""
    volume = format_voxels(len(spot.voxels), voxel_ml)
    if spot.structure is None:
        return f"The models are unsure that this is background, {volume}"
    name = comparison.structures[spot.structure].name
    if spot.kind == "doubt":
        return f"The models are unsure that this is {name}, {volume}"

    dissenting, where = spot.dissent >= 0.5, "here"
    if not dissenting.any():
        dissenting, where = spot.dissent > 0, "in parts of this hot spot"
    kinds = np.array([member.kind for member in comparison.evidence.members])
    voting = comparison.shares[:, spot.structure] > 0
    who = " and ".join(
        f"{count} of {counted(int(voting[kinds == kind].sum()), noun)}"
        for kind, noun in _NOUNS.items()
        if (count := dissenting[kinds == kind].sum())
    )
    if spot.instead is not None:
        what = f"{comparison.structures[spot.instead].name} {where}, not {name}"
    elif spot.kind == "surplus":
        what = f"less {name} {where}"
    elif comparison.overlap.mask[spot.structure]:
        what = f"more {name} {where}"
    else:
        what = f"{name} {where}, which the mask lacks"
    return f"{who} {'sees' if dissenting.sum() == 1 else 'see'} {what}, {volume}"


def describe_changes(
    changes: Sequence[Change], structures: Sequence[Structure], voxel_ml: float | None
) -> str:
    """Such as "Adds 3.1 ml of liver, removes 0.20 ml of kidney"."""
    parts = [
        f"{verb} {format_voxels(int(count), voxel_ml)} of {structures[change.structure].name}"
        for verb, added in (("adds", True), ("removes", False))
        for change in changes
        if (count := np.count_nonzero(change.added == added))
    ]
    text = ", ".join(parts) or "same as the mask here"
    return text[0].upper() + text[1:]


def describe_agreement(value: float | None, scored: float | None, *, edited: bool) -> str:
    """`value` is the agreement now, and `scored` the stored HC. None is an empty mask's."""
    now = "none, as the mask is empty" if value is None else format_score(value)
    if not edited:
        return f"{AGREEMENT_TITLE}: {now}."
    before = "" if scored is None else f" ({format_score(scored)} as scored)"
    return f"{AGREEMENT_TITLE}: {now}{before}. {AGREEMENT_CAUTION}"


def filtered_legend(view: HeatmapView, limits: HeatmapFilter, *, edited: bool) -> Legend | None:
    """The heatmap's legend, saying what the limits and edits leave out. None with no heatmap."""
    if (legend := legend_of(view)) is None:
        return None
    name, side = limits.structure, limits.side
    subject = " ".join(word for word in (side != "all" and side, name) if word)
    notes = [legend.meaning]
    if side == "surplus":
        notes.append(f"Only voxels that the mask gives to {name or 'a structure'}.")
    elif view.kind == "disagreement" and side == "missing":
        notes.append(f"Only where members see {name or 'a structure'} and the mask does not.")
    elif view.kind == "disagreement" and name:
        notes.append(f"Only votes on {name}.")
    elif name:
        outside = ", outside the mask's" if side == "missing" else ""
        notes.append(f"Only within {NEAR_VOXELS} voxels of anyone's {name}{outside}.")
    elif side == "missing":
        notes.append("Only voxels that the mask leaves as background.")
    if edited and view.kind == "doubt":
        notes.append("Edited voxels are blank: their doubt is unknown.")
    elif edited:
        notes.append("It follows your edits.")
    title = f"{legend.title}: {subject}" if subject else legend.title
    return replace(legend, title=title, meaning=" ".join(notes))


def unlimited_legend(view: HeatmapView) -> Legend | None:
    """For a heatmap whose limits can't be applied yet."""
    legend = legend_of(view)
    note = "It is not limited until the hot spots are found."
    return legend and replace(legend, meaning=f"{legend.meaning} {note}")
