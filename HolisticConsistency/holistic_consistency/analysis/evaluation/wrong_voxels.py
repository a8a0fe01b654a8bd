"""Where a mask is wrong, and how much of that its heatmaps and hot spots point to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from holistic_consistency.core.files import damaged
from holistic_consistency.images.grid import Box, bounding_box
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import Case, heatmap_path
from holistic_consistency.review.live_case import LiveCase
from holistic_consistency.scoring import voxel_sets as sets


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


BINS = 20
# Distances from the truth's boundary, in voxels, at which a new band starts.
BANDS = (3, 7, 15)


def binned(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Three rows: each bin's number of voxels, their summed confidence, and how many are right."""
    edges = np.linspace(0, 1 + 1e-8, BINS + 1)[1:-1]
    table = np.zeros((3, BINS))
    for sure, right in zip(confidence, correct, strict=True):
        bins = np.digitize(sure.ravel(), edges)
        table += [
            np.bincount(bins, weights, BINS) for weights in (None, sure.ravel(), right.ravel())
        ]
    return table


def ace(table: np.ndarray) -> float:
    """Average calibration error: every bin that holds a voxel counts the same."""
    voxels, confidence, right = table[:, table[0] > 0]
    return float(np.mean(np.abs(confidence - right) / voxels))


def ece(table: np.ndarray) -> float:
    """Expected calibration error: bins count by their voxels, so background dominates it."""
    voxels, confidence, right = table
    return float(np.abs(confidence - right).sum() / voxels.sum())


def boundary_ece(
    confidence: np.ndarray, labels: np.ndarray, references: Sequence[np.ndarray]
) -> float | None:
    """The error in bands round each rater's boundary, the nearest weighing most.

    None if no rater drew a boundary.
    """
    table = np.zeros((3, len(BANDS) + 1))
    for reference in references:
        if (edge := boundary(reference)).any():
            distances = ndimage.distance_transform_edt(~edge).ravel()
            bands = np.digitize(distances, BANDS)
            excess = (confidence - (labels == reference)).ravel()
            table += [np.bincount(bands, w, len(BANDS) + 1) for w in (None, distances, excess)]
    if not table.any():
        return None
    voxels, distance, gap = table[:, table[0] > 0]
    return float(np.average(np.abs(gap) / voxels, weights=1 / (distance / voxels + 1)))


def boundary(labels: np.ndarray) -> np.ndarray:
    """The voxels on either side of a change of label."""
    edge = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        along, marks = labels.swapaxes(0, axis), edge.swapaxes(0, axis)
        changes = along[1:] != along[:-1]
        marks[1:] |= changes
        marks[:-1] |= changes
    return edge


HEATMAPS = ("votes", "doubt")
LEVELS = 256
TOP_HOT_SPOTS = 3
DRAWS = 20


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
    # Of the voxels in the mask or the truth, as [heatmap, right or wrong, level].
    histograms: np.ndarray
    # None if the mask has no boundary to put random regions on.
    hot_spots: HotSpotHits | None

    @property
    def count(self) -> int:
        return int(self.histograms[0, 1].sum())


def find_wrong_voxels(stored: Case, truth: Mask) -> WrongVoxels:
    """`truth` fills the part of the scan that was scored."""
    live = LiveCase.open(stored)
    evidence = live.comparison.evidence
    region, mask = evidence.region, evidence.mask.cropped(evidence.region)
    votes = stored.read_heatmap("disagreement")
    if votes.shape != evidence.doubt.shape or votes.dtype != np.uint8:
        raise damaged(heatmap_path(stored.folder, "disagreement"), "it is not this scan's heatmap")
    heatmaps = votes[region], evidence.doubt[region]

    wrong = np.zeros(evidence.mask.shape, bool)
    histograms = np.zeros((len(HEATMAPS), 2, LEVELS), np.int64)
    for tile in sets.tiles(sets.whole(mask.shape)):
        ours, theirs = mask.cropped(tile), truth.cropped(tile)
        if (drawn := ours.layers.any(axis=0) | theirs.layers.any(axis=0)).any():
            wrong[region][tile] = differs = _differing(ours, theirs)
            rows = differs[drawn] * LEVELS
            for histogram, heatmap in zip(histograms, heatmaps, strict=True):
                histogram += np.bincount(rows + heatmap[tile][drawn], None, 2 * LEVELS).reshape(
                    2, -1
                )

    spots = [spot.voxels for spot, _ in live.hot_spots.ranked()[:TOP_HOT_SPOTS]]
    seed = int(stored.result.mask_sha256[:8], 16)
    return WrongVoxels(histograms, _hits(spots, wrong, mask, region, evidence.spacing, seed))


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
    at_random = np.mean([np.count_nonzero(inner[regions.draw(sizes)]) for _ in range(DRAWS)])
    found = int(np.count_nonzero(wrong.reshape(-1)[covered]))
    return HotSpotHits(len(spots), len(covered), found, float(at_random))


def _boundary_voxels(mask: Mask) -> np.ndarray:
    if not (box := bounding_box(mask.to_labels())):
        return np.zeros(0, np.intp)
    box = sets.grown(box, (1, 1, 1), sets.whole(mask.shape))
    edges = [sets.voxels_where(boundary(layer[box]), box, mask.shape) for layer in mask.layers]
    return sets.merged(edges)
