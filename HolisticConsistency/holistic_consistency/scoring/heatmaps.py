"""Where the members differ from the mask: as it was scored, and as it is while it is edited."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.consistency import Consistency
from holistic_consistency.scoring.morphology import dilated

# Which disputes a heatmap shows: voxels that the mask lacks, that it has in surplus, or both.
Side = Literal["all", "missing", "surplus"]
# Doubt is not stored for each structure. Outside one, it is taken as its own this near to it.
NEAR_VOXELS = 3
NEAR = (NEAR_VOXELS,) * 3


def disagreement(mask: Mask, members: Iterable[np.ndarray], consistency: Consistency) -> np.ndarray:
    """The votes heatmap: the share of members, weighted as in HC, that differ from the mask.

    It has the mask's shape, as do the members' label maps, and 255 is all of them. A member has no
    vote on a structure that it is left out for.
    """
    shares = np.zeros(mask.shape, np.float32)
    share_of_structure = consistency.weights / consistency.weights.sum(axis=0)
    for labels, member_shares in zip(members, share_of_structure, strict=True):
        member = mask.arranged_alike(labels)
        differs = np.flatnonzero((member.layers != mask.layers).any(axis=0))
        share = np.zeros(len(differs), np.float32)
        for layer, table in enumerate(_tables_by_value(mask, member_shares)):
            ours, theirs = mask.layers[layer].flat[differs], member.layers[layer].flat[differs]
            # The mask's structure is the one in dispute, or the member's on background.
            disputed = np.where(ours != 0, ours, theirs)
            share = np.maximum(share, np.where(ours != theirs, table[disputed], 0))
        shares.reshape(-1)[differs] += share
    # Rounding up keeps a single dissenter visible in a large ensemble.
    levels = to_eight_bits(shares)
    levels[(levels == 0) & (shares > 0)] = 1
    return levels


def votes_in(comparison: Comparison, box: Box, structure: int | None, side: Side) -> np.ndarray:
    """The votes heatmap of the mask as it is now, from 0 to 255, in an array that fills `box`.

    `structure` is an index, or None for all. Unlimited and unedited, this is `disagreement`.
    """
    starts, stops, disputes = comparison.disputes(box, structure)
    against = np.zeros((len(comparison.shares), len(starts)), np.float32)
    for dispute in disputes:
        if side == "all":
            shown = ~dispute.taken | (structure is not None)
        else:
            shown = dispute.inside == (side == "surplus")
        at = dispute.columns[shown]
        shares = comparison.shares[:, dispute.structure].astype(np.float32)
        for row, differs, share in zip(against, dispute.differs, shares, strict=True):
            row[at] = np.maximum(row[at], differs[shown] * share)
    total = against.sum(axis=0)
    levels = np.zeros(sets.shape_of(box), np.uint8)
    hit = total > 0
    places = sets.places_in(sets.ranges(starts[hit], stops[hit]), box, comparison.shape)
    levels[places] = np.repeat(to_eight_bits(total[hit]).clip(1), (stops - starts)[hit])
    return levels


def doubt_in(comparison: Comparison, box: Box, structure: int | None, side: Side) -> np.ndarray:
    """As `votes_in`, for doubt. Zero in edited voxels, as only the scored label's was stored."""
    evidence = comparison.evidence
    shown = comparison.edits[box] == 0
    if structure is not None:
        inside = comparison.mask.inside(structure, box)
        near = inside if side == "surplus" else _near(comparison, box, structure)
        shown &= near & ~inside if side == "missing" else near
    elif side != "all":
        shown &= evidence.mask.layers[:, *box].any(axis=0) == (side == "surplus")
    return evidence.doubt[box] * shown


def to_eight_bits(shares: np.ndarray) -> np.ndarray:
    """From shares of 0 to 1 to levels of 0 to 255. Those beyond are clipped."""
    return np.rint(np.clip(shares, 0, 1) * 255).astype(np.uint8)


def _tables_by_value(mask: Mask, values: Sequence[float]) -> np.ndarray:
    largest = max(structure.value for structure in mask.structures)
    tables = np.zeros((len(mask.layers), largest + 1), np.float32)
    for structure, layer, value in zip(mask.structures, mask.layer_of, values, strict=True):
        tables[layer, structure.value] = value
    return tables


def _near(comparison: Comparison, box: Box, structure: int) -> np.ndarray:
    """Close to where the mask or any member draws the structure."""
    context = sets.grown(box, NEAR, comparison.evidence.region)
    drawn = comparison.mask.inside(structure, context)
    starts, stops, disputes = comparison.disputes(context, structure)
    for dispute in disputes:
        voxels = sets.ranges(starts[dispute.columns], stops[dispute.columns])
        drawn[sets.places_in(voxels, context, comparison.shape)] = True
    return (dilated(drawn, NEAR) if drawn.any() else drawn)[sets.relative(box, context)]
