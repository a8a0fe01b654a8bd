"""Where a mask is wrong, and how much of that its heatmaps and hot spots point to.

`find_wrong_voxels` counts for one case. The two `*_figures` pool those counts over a cohort, in
which a case is None if its heatmaps can't be read. `counts` is `bootstrap.resampled_counts`.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from holistic_consistency.analysis.evaluation.bootstrap import difference, estimate, resampled_means
from holistic_consistency.analysis.evaluation.uncertainty import boundary
from holistic_consistency.core.files import damaged
from holistic_consistency.images.grid import Box, bounding_box
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import Case, heatmap_path
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.scoring import voxel_sets as sets

HEATMAPS = ("votes", "doubt")
_LEVELS = 256
_TOP_HOT_SPOTS = 3
_DRAWS = 20


@dataclass(frozen=True)
class HotSpotHits:
    """Of the top hot spots together: how many there are, their voxels, and the wrong ones."""

    count: int
    voxels: int
    wrong: int
    # The mean over draws of as many random regions, of the same sizes.
    wrong_at_random: float


@dataclass(frozen=True, eq=False)
class WrongVoxels:
    """All that the cohort's figures need of a case, so that no array is kept."""

    # Of the voxels in the mask or the truth, as [heatmap, right or wrong, level].
    histograms: np.ndarray
    # None if the mask has no boundary to put random regions on.
    hot_spots: HotSpotHits | None

    @property
    def count(self) -> int:
        return int(self.histograms[0, 1].sum())


def find_wrong_voxels(stored: Case, truth: Mask) -> WrongVoxels:
    """`truth` fills the part of the scan that was scored."""
    live = LiveComparison.open(stored)
    evidence = live.comparison.evidence
    region, mask = evidence.region, evidence.mask.cropped(evidence.region)
    votes = stored.read_heatmap("disagreement")
    if votes.shape != evidence.doubt.shape or votes.dtype != np.uint8:
        raise damaged(heatmap_path(stored.folder, "disagreement"), "it is not this scan's heatmap")
    heatmaps = votes[region], evidence.doubt[region]

    wrong = np.zeros(evidence.mask.shape, bool)
    histograms = np.zeros((len(HEATMAPS), 2, _LEVELS), np.int64)
    for tile in sets.tiles(sets.whole(mask.shape)):
        ours, theirs = mask.cropped(tile), truth.cropped(tile)
        if (drawn := ours.layers.any(axis=0) | theirs.layers.any(axis=0)).any():
            wrong[region][tile] = differs = _differing(ours, theirs)
            rows = differs[drawn] * _LEVELS
            for histogram, heatmap in zip(histograms, heatmaps, strict=True):
                histogram += np.bincount(rows + heatmap[tile][drawn], None, 2 * _LEVELS).reshape(
                    2, -1
                )

    spots = [spot.voxels for spot, _ in live.hot_spots.ranked()[:_TOP_HOT_SPOTS]]
    seed = int(stored.result.mask_sha256[:8], 16)
    return WrongVoxels(histograms, _hits(spots, wrong, mask, region, evidence.spacing, seed))


def heatmap_figures(cases: Sequence[WrongVoxels | None], counts: np.ndarray) -> dict[str, Any]:
    """Each heatmap's AUROC, over all voxels and as the cases' mean. Empty with no case."""
    known = [case for case in cases if case]
    if not known:
        return {}
    counts = counts[[case is not None for case in cases]]
    histograms = np.stack([case.histograms for case in known]).astype(np.float64)
    pooled = np.tensordot(counts.T, histograms, axes=1)
    together, alone = auroc(pooled), auroc(histograms)
    voted = pooled[:, HEATMAPS.index("votes"), 1]
    return {
        "n": len(known),
        "wrong_voxels": sum(case.count for case in known),
        "wrong_with_dissent": estimate(_ratio(voted[:, 1:].sum(axis=1), voted.sum(axis=1))),
        **{
            name: {
                "auroc": estimate(together[:, n]),
                "mean_auroc": {
                    **estimate(resampled_means(alone[:, n], counts)),
                    "n": int(np.isfinite(alone[:, n]).sum()),
                },
            }
            for n, name in enumerate(HEATMAPS)
        },
    }


def hot_spot_figures(cases: Sequence[WrongVoxels | None], counts: np.ndarray) -> dict[str, Any]:
    """The top hot spots' recall and precision, against random regions. Empty with no case."""
    rows = {
        n: (case.count, *astuple(case.hot_spots))
        for n, case in enumerate(cases)
        if case and case.hot_spots
    }
    if not rows:
        return {}
    counts = counts[list(rows)]
    wrong, spots, voxels, *hits = np.array(list(rows.values())).T
    found, chance = (_ratio(own @ counts, wrong @ counts) for own in hits)
    mean_found, mean_chance = (resampled_means(_ratio(own, wrong), counts) for own in hits)
    precise, precise_by_chance = (_ratio(own @ counts, voxels @ counts) for own in hits)
    return {
        "n": len(rows),
        "with_fewer_than_three": int((spots < _TOP_HOT_SPOTS).sum()),
        "with_none": int((spots == 0).sum()),
        "found": _against_chance(found, chance),
        "mean_found": _against_chance(mean_found, mean_chance),
        "precision": _against_chance(precise, precise_by_chance),
    }


def auroc(histograms: np.ndarray) -> np.ndarray:
    """Of [..., right or wrong, level]: the chance that a wrong voxel is hotter than a right one.

    A tie counts half. It is NaN without voxels of both kinds.
    """
    right, wrong = np.moveaxis(histograms.astype(np.float64), -2, 0)
    colder = np.cumsum(right, axis=-1) - right / 2
    return _ratio((wrong * colder).sum(axis=-1), right.sum(axis=-1) * wrong.sum(axis=-1))


def roc_curve(histogram: np.ndarray) -> np.ndarray:
    """Two rows: the shares of right and of wrong voxels at each level or above, from 0 to 1."""
    above = np.cumsum(np.pad(histogram[:, ::-1], ((0, 0), (1, 0))), axis=1)
    return _ratio(above, above[:, -1:])


class RandomRegions:
    """Voxels are flat indices into `shape`. Each region grows round one of the `centres`."""

    def __init__(
        self, shape: tuple[int, ...], spacing: Sequence[float], centres: np.ndarray, seed: int
    ) -> None:
        self._shape, self._spacing, self._centres = shape, np.array(spacing), centres
        self._random = np.random.default_rng(seed)
        self._taken = np.zeros(np.prod(shape), bool)
        # Steps from a centre as [axis, step], the shortest first, out to the radius.
        self._steps = np.zeros((len(shape), 1), np.int32)
        self._radius = float(self._spacing.min())

    def draw(self, sizes: Sequence[int]) -> np.ndarray:
        """The voxels of one region for each size. Regions grow round one another, and not over."""
        regions = [np.zeros(0, np.intp)]
        for size in sizes:
            regions.append(self._nearest(int(self._random.choice(self._centres)), size))
            self._taken[regions[-1]] = True
        voxels = np.concatenate(regions)
        self._taken[voxels] = False
        return voxels

    def _nearest(self, centre: int, size: int) -> np.ndarray:
        """The free voxels nearest the centre in millimetres. An edge costs the region nothing."""
        place = np.array(np.unravel_index(centre, self._shape), np.int32)[:, None]
        limits = np.array(self._shape, np.uint32)[:, None]
        parts, tried = [np.zeros(0, np.intp)], 0
        while (
            size and (steps := self._shortest_steps(tried + max(size, tried // 2))[:, tried:]).size
        ):
            places = place + steps
            # As unsigned numbers, negative places are past the limit too.
            places = places[:, (places.view(np.uint32) < limits).all(axis=0)]
            voxels = np.ravel_multi_index(tuple(places), self._shape)
            parts.append(voxels[~self._taken[voxels]][:size])
            size, tried = size - len(parts[-1]), tried + steps.shape[1]
        return np.concatenate(parts)

    def _shortest_steps(self, count: int) -> np.ndarray:
        """Fewer only if the grid has no more."""
        longest = np.subtract(self._shape, 1)
        while self._steps.shape[1] < min(count, np.prod(2 * longest + 1)):
            self._radius *= 1.5
            reach = np.minimum(self._radius // self._spacing + 1, longest).astype(int)
            along = np.ix_(*(np.arange(-far, far + 1) for far in reach))
            squares = np.zeros(2 * reach + 1)
            for steps, size in zip(along, self._spacing, strict=True):
                squares += (steps * size) ** 2
            within = squares <= self._radius**2
            # A stable order keeps the shorter list the start of the longer.
            order = np.argsort(squares[within], kind="stable")
            self._steps = (np.array(np.nonzero(within))[:, order] - reach[:, None]).astype(np.int32)
        return self._steps[:, :count]


def _differing(first: Mask, second: Mask) -> np.ndarray:
    """Where some structure is in one mask and not in the other."""
    if first.layer_of == second.layer_of:
        return np.asarray((first.layers != second.layers).any(axis=0))
    differs = np.zeros(first.shape, bool)
    for index in range(len(first.structures)):
        differs |= first.binary(index) != second.binary(index)
    return differs


def _hits(
    spots: list[np.ndarray],
    wrong: np.ndarray,
    mask: Mask,
    region: Box,
    spacing: tuple[float, ...],
    seed: int,
) -> HotSpotHits | None:
    if not len(centres := _boundary_voxels(mask)):
        return None
    # Hot spots of two structures can overlap, and then a voxel counts for the first.
    covered, sizes = np.zeros(0, np.intp), []
    for spot in spots:
        before, covered = len(covered), sets.merged([covered, spot])
        sizes.append(len(covered) - before)
    regions = RandomRegions(mask.shape, spacing, centres, seed)
    inner = wrong[region].ravel()
    at_random = np.mean([np.count_nonzero(inner[regions.draw(sizes)]) for _ in range(_DRAWS)])
    found = int(np.count_nonzero(wrong.reshape(-1)[covered]))
    return HotSpotHits(len(spots), len(covered), found, float(at_random))


def _boundary_voxels(mask: Mask) -> np.ndarray:
    if not (box := bounding_box(mask.to_labels())):
        return np.zeros(0, np.intp)
    box = sets.grown(box, (1, 1, 1), sets.whole(mask.shape))
    edges = [sets.voxels_where(boundary(layer[box]), box, mask.shape) for layer in mask.layers]
    return sets.merged(edges)


def _against_chance(ours: np.ndarray, chance: np.ndarray) -> dict[str, Any]:
    return {
        "hot_spots": estimate(ours),
        "random": estimate(chance),
        "difference": difference(ours, chance),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / whole)
