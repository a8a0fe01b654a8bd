"""HC, the other scores, heatmaps and findings, computed from arrays alone.

Start at `consistency`, which defines HC. `other_scores` joins it into the combined score.
For a review, `votes` holds the members' masks, `comparison` follows an edited mask against them,
and `heatmaps` show where they differ. `findings` says what is wrong, with or without a model.
Arrays are indexed [k, j, i]. A structure or a member is known by its index.
"""

__all__ = [
    "comparison",
    "consistency",
    "findings",
    "heatmaps",
    "live_mask",
    "majority",
    "morphology",
    "other_scores",
    "run_lengths",
    "votes",
    "voxel_sets",
]
