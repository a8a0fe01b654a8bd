"""A stored case with its hot spots and agreement, which follow edits. It needs no scene."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.results.case import StoredCase, heatmap_path, member_path
from holistic_consistency.results.files import damaged
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review import guide_words
from holistic_consistency.review.guidance import Agreement, StructureAgreement
from holistic_consistency.scoring.comparison import Comparison, Evidence, count_scored
from holistic_consistency.scoring.hot_spots import HotSpot, HotSpots
from holistic_consistency.scoring.live_mask import Layer
from holistic_consistency.scoring.votes import gather_votes


@dataclass(frozen=True, eq=False)
class LiveCase:
    """`LiveCase.open(case).hot_spots.ranked()` gives the scored mask's hot spots."""

    result: CaseResult
    comparison: Comparison
    hot_spots: HotSpots
    voxel_ml: float | None
    # Each structure's voxels in the scored mask, outside the scored region.
    uncounted: np.ndarray

    @classmethod
    def open(cls, case: StoredCase) -> "LiveCase":
        steps = cls.open_in_steps(case)
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value

    @classmethod
    def open_in_steps(cls, case: StoredCase) -> Generator[None, None, "LiveCase"]:
        result = case.result
        mask, grid = case.read_mask()
        yield
        doubt = np.ascontiguousarray(case.read_heatmap("doubt"))
        if doubt.shape != mask.shape or doubt.dtype != np.uint8:
            raise damaged(heatmap_path(case.folder, "doubt"), "it is not this scan's heatmap")
        differences = []
        for member in result.members:
            yield
            stored = case.read_member(member)
            if len(stored.indices) != len(stored.labels) or (stored.indices >= doubt.size).any():
                raise damaged(member_path(case.folder, member), "it does not fit this scan")
            differences.append((stored.indices, stored.labels))
        votes = yield from gather_votes(mask, differences)
        del differences
        bounds = zip(result.box, mask.shape, strict=True)
        region = tuple(slice(*part.indices(size)[:2]) for part, size in bounds)
        evidence = Evidence(
            mask, votes, doubt, result.members, grid.spacing, region, result.min_voxels
        )
        comparison = Comparison(evidence, (yield from count_scored(evidence)))
        # The folder can be scored again between two steps.
        stored_hc = [np.nan if one.hc is None else one.hc for one in result.structures]
        if not np.allclose(comparison.as_scored.structure_hc, stored_hc, equal_nan=True):
            raise damaged(case.folder, "its members don't give the stored score")
        counted = comparison.overlap.mask
        uncounted = (mask.sizes() if result.region else counted) - counted
        hot_spots = HotSpots(comparison)
        yield from hot_spots.search()
        voxel_ml = grid.voxel_ml if result.scan.has_spacing else None
        return cls(result, comparison, hot_spots, voxel_ml, uncounted)

    def update(self, layers: Sequence[Layer]) -> list[Box]:
        """Take the mask as it is now. The boxes hold all that changed in the scored region."""
        changed = self.comparison.update(layers)
        self.hot_spots.update(changed)
        return changed

    def sentence(self, spot: HotSpot) -> str:
        return guide_words.describe_hot_spot(spot, self.comparison, self.voxel_ml)

    def agreement(self) -> Agreement:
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
        sentence = guide_words.describe_agreement(now.hc, self.result.hc, edited=edited)
        return Agreement(now.hc, edited, sentence, structures)
