"""A stored case with its hot spots and agreement, which follow edits. It needs no scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.core.files import damaged
from holistic_consistency.images.grid import Box, Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.arrays import Difference
from holistic_consistency.results.case import Case, heatmap_path, member_path
from holistic_consistency.results.estimates.text import Agreement, StructureAgreement
from holistic_consistency.results.hot_spots import compare, read_regions
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review import descriptions
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.consistency import Member
from holistic_consistency.scoring.hot_spots import HotSpot, HotSpots
from holistic_consistency.scoring.live_mask import Layer


@dataclass(frozen=True, eq=False)
class LiveComparison:
    """`LiveComparison.open(case).hot_spots.ranked()` gives the scored mask's hot spots."""

    result: CaseResult
    comparison: Comparison
    hot_spots: HotSpots
    voxel_ml: float | None
    # Each structure's voxels in the scored mask, outside the scored region.
    uncounted: np.ndarray

    @classmethod
    def open(cls, case: Case, scored: tuple[Mask, Grid] | None = None) -> "LiveComparison":
        """`scored` is what `case.read_mask` gave, if that is at hand."""
        result = case.result
        mask, grid = scored or case.read_mask()
        doubt = case.read_heatmap("doubt")
        if doubt.shape != mask.shape or doubt.dtype != np.uint8:
            raise damaged(heatmap_path(case.folder, "doubt"), "it is not this scan's heatmap")

        def difference(member: Member) -> Difference:
            stored = case.read_member(member)
            if len(stored.indices) != len(stored.labels) or (stored.indices >= doubt.size).any():
                raise damaged(member_path(case.folder, member), "it does not fit this scan")
            return stored

        comparison = compare(result, mask, grid, doubt, map(difference, result.members))
        # The folder can be scored again between two files.
        stored_hc = [np.nan if one.hc is None else one.hc for one in result.structures]
        if not np.allclose(comparison.as_scored.structure_hc, stored_hc, equal_nan=True):
            raise damaged(case.folder, "its members don't give the stored score")
        counted = comparison.overlap.mask
        uncounted = (mask.sizes() if result.region else counted) - counted
        hot_spots = HotSpots(comparison)
        if regions := read_regions(case, mask.shape):
            hot_spots.restore(regions)
        else:
            hot_spots.search()
        # The first ranking examines them all, which is best done before anyone waits for it.
        hot_spots.ranked()
        voxel_ml = grid.voxel_ml if result.scan.has_spacing else None
        return cls(result, comparison, hot_spots, voxel_ml, uncounted)

    def update(self, layers: Sequence[Layer]) -> list[Box]:
        """Take the mask as it is now. The boxes hold all that changed in the scored region."""
        changed = self.comparison.update(layers)
        self.hot_spots.update(changed)
        return changed

    def sentence(self, spot: HotSpot) -> str:
        """Such as "4 of 6 sub-models see more liver here, 0.74 ml"."""
        return descriptions.describe_hot_spot(spot, self.comparison, self.voxel_ml)

    def agreement(self) -> Agreement:
        """With the mask as last updated. Sizes count voxels outside the scored box too."""
        comparison = self.comparison
        now, edited = comparison.consistency, comparison.edit_count > 0
        sizes = comparison.overlap.mask + self.uncounted + comparison.gained_outside
        rows = zip(comparison.structures, now.structure_hc.tolist(), sizes.tolist(), strict=True)
        structures = tuple(
            StructureAgreement(
                one.name,
                None if np.isnan(value) else value,
                self.voxel_ml and size * self.voxel_ml,
                size,
            )
            for one, value, size in rows
        )
        sentence = descriptions.describe_agreement(now.hc, self.result.hc, edited=edited)
        return Agreement(now.hc, edited, sentence, structures)
