"""TotalSegmentator's own steps: zooming a scan, running the parts in turn, and merging them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy import ndimage

from holistic_consistency.core.progress import Progress, part_of
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.ensemble import MIN_MEMBER_VOXELS, Confidence
from holistic_consistency.engine.predict.means import MeanProbabilities
from holistic_consistency.engine.predict.predictor import prepare_predictor
from holistic_consistency.engine.predict.prepared_scan import PreparedScan
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image, check_resampled_size
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.dropout import dropout_seed
from holistic_consistency.models.model import Model, binary_entropy
from holistic_consistency.models.totalsegmentator import Part
from holistic_consistency.scoring import heatmaps, other_scores
from holistic_consistency.scoring.consistency import Member, Overlap
from holistic_consistency.scoring.other_scores import LEVELS
from holistic_consistency.scoring.run_lengths import RunLengths

# Less than this would round to nothing in an 8-bit heatmap.
_NEGLIGIBLE = 1 / 510


@dataclass(frozen=True, eq=False)
class ZoomedScan:
    """`image` is the scan in RAS order with cubic voxels, the corner voxels' centres aligned."""

    image: Image
    reordering: Reordering
    # For each axis, the voxel of `image` that is nearest to each of the reordered scan's.
    nearest: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, scan: Image, spacing: float) -> "ZoomedScan":
        """`spacing` is in millimetres. Raises InputError if the result would be enormous."""
        reordering = Reordering.to_orientation(scan.grid, "RAS")
        voxels, grid = reordering.apply(scan.voxels[0]), reordering.apply_to_grid(scan.grid)
        # A NIfTI header holds float32, and its last digit can decide how a size is rounded.
        zoom = np.array(grid.spacing, np.float32).astype(float) / spacing
        if (zoom != 1).any():
            at_least_one = np.maximum(zoom, 1 / np.array(grid.shape))
            check_resampled_size(tuple(round(size) for size in at_least_one * grid.shape))
            # The cast truncates, so the sums must run in TotalSegmentator's order of axes.
            zoomed = ndimage.zoom(voxels.T, at_least_one[::-1], float, order=1, mode="nearest")
            voxels = zoomed.T.astype(np.int32, order="C")
        nearest = tuple(
            ndimage.zoom(np.arange(few), many / few, order=0, mode="nearest")
            for few, many in zip(voxels.shape, grid.shape, strict=True)
        )
        # The networks only ask for the spacing and the order of axes.
        cubic = Grid(voxels.shape, np.diag([spacing, spacing, spacing, 1.0]))
        return cls(replace(scan, voxels=voxels[None], grid=cubic), reordering, nearest)

    @property
    def scan_voxels_per_voxel(self) -> float:
        """Above 1 where `image` is coarser than the scan."""
        return float(np.prod([len(along) for along in self.nearest])) / self.image.voxels.size

    def on_scan_grid(self, values: np.ndarray) -> np.ndarray:
        """From [k, j, i] values on `image`'s grid, by nearest neighbour."""
        for axis in (2, 1, 0):
            values = values.take(self.nearest[axis], axis)
        return np.ascontiguousarray(self.reordering.undo(values))

    def scan_voxels_in(self, places: np.ndarray) -> np.ndarray:
        """How many of the scan's voxels take their value from each of these flat indices."""
        shape = self.image.grid.shape
        axes = zip(self.nearest, shape, np.unravel_index(places, shape), strict=True)
        return np.prod([np.bincount(along, minlength=size)[at] for along, size, at in axes], axis=0)


class PartsPrediction:
    """A `Prediction` whose member q is every part's output q, merged.

    `load` gives a part's model in its turn, so that only one is in memory.
    """

    def __init__(
        self,
        scan: ZoomedScan,
        parts: Sequence[Part],
        load: Callable[[Part], Model],
        members: Sequence[Member],
        structures: Sequence[Structure],
        device: Device,
        progress: Progress,
        dropout_runs: int,
    ) -> None:
        self._scan, self._load, self._device = scan, load, device
        self._progress, self._dropout_runs = progress, dropout_runs
        self.device = device.record()
        self._wanted = np.zeros(256, np.uint8)
        self._wanted[[s.value for s in structures]] = [s.value for s in structures]
        # A later part can overwrite a wanted structure, and an earlier one can't.
        first = next(n for n, part in enumerate(parts) if set(part.structures) & set(structures))
        self._parts = parts[first:]
        scale = scan.scan_voxels_per_voxel
        self.members = [replace(m, cell_voxels=m.cell_voxels * scale) for m in members]
        self.min_voxels = MIN_MEMBER_VOXELS * scale
        self.flip_labels: list[RunLengths] = []
        self.warnings: list[str] = []
        shape = scan.image.grid.shape
        self._own = _Probabilities(np.ones(shape, np.float32))
        self._runs_at_once = max(1, dropout_runs)
        (self.member_labels,) = self._merged_labels([None])

    def target_labels(self) -> RunLengths:
        return self.member_labels[0]

    def confidence(self, mask: Mask, sizes: np.ndarray) -> Confidence:
        doubt = self._doubt_of_background(mask)
        reordered = self._scan.reordering.apply(doubt)
        in_mask, everywhere, entropy = np.zeros((3, len(sizes)))
        above, shared = np.zeros((2, len(LEVELS), len(sizes)), np.int64)
        for index, voxels, probability in self._inside_structures(mask):
            own = heatmaps.to_eight_bits(1 - probability)
            reordered[voxels] = np.maximum(reordered[voxels], own)
            in_mask[index] = probability.sum()
            shared[:, index] = [np.count_nonzero(probability > level) for level in LEVELS]
        for index, structure in enumerate(mask.structures):
            places, kept = self._own.of_label[structure.value]
            values, counts = kept.astype(np.float32), self._scan.scan_voxels_in(places)
            everywhere[index] = values.astype(float) @ counts
            above[:, index] = [counts[values > level].sum() for level in LEVELS]
            entropy[index] = binary_entropy(torch.from_numpy(values)).sum()
        return Confidence(
            doubt,
            Overlap(sizes, above, shared),
            other_scores.soft_dice(in_mask, everywhere, sizes),
            entropy / self._own.unclaimed.size,
        )

    def dropout_labels(self) -> Iterator[list[RunLengths]]:
        for start in range(0, self._dropout_runs, self._runs_at_once):
            yield from self._merged_labels(range(self._dropout_runs)[start:][: self._runs_at_once])

    def _doubt_of_background(self, mask: Mask) -> np.ndarray:
        anything = np.zeros(self._scan.image.grid.shape, np.float32)
        for structure in mask.structures:
            places, values = self._own.of_label[structure.value]
            anything.ravel()[places] += values
        doubt = self._scan.on_scan_grid(heatmaps.to_eight_bits(anything))
        doubt[mask.layers.any(axis=0)] = 0
        return doubt

    def _merged_labels(self, runs: Sequence[int | None]) -> list[list[RunLengths]]:
        """For each of these dropout runs, or for None, every member's map."""
        merged = np.zeros((len(runs), len(self.members), *self._scan.image.grid.shape), np.uint8)
        done, total = 0 if runs[0] is None else runs[0] + 1, 1 + self._dropout_runs
        whole = part_of(self._progress, done / total, (done + len(runs)) / total)
        count = len(self._parts)
        # The last part has the last word, so it goes first and the others fill what it left.
        for index, part in enumerate(reversed(self._parts)):
            progress = part_of(whole, index / count, (index + 1) / count)
            self._run_part(part, merged, runs, progress, f"Running part {index + 1} of {count}")
        return [
            [RunLengths.of(self._scan.on_scan_grid(self._wanted[labels])) for labels in members]
            for members in merged
        ]

    def _run_part(
        self,
        part: Part,
        merged: np.ndarray,
        runs: Sequence[int | None],
        progress: Progress,
        message: str,
    ) -> None:
        model = self._load(part)
        network = replace(model.networks[0], heads=model.networks[0].heads[: len(self.members) - 1])
        predictor, counter = prepare_predictor(
            self._scan.image, model, self._device, progress, mirror=False, runs=len(runs)
        )
        counter.say(message)
        mean = MeanProbabilities(model.labelling, 1, predictor.shortcuts.mean_margin)
        found = predictor.label_maps(
            network,
            seeds=[None if run is None else dropout_seed(network.number, run) for run in runs],
            listeners=[mean.add] * (runs[0] is None),
        )
        table = np.zeros(model.labelling.structures[-1].value + 1, np.uint8)
        table[1 : len(part.structures) + 1] = [structure.value for structure in part.structures]
        for members, label_maps in zip(merged, found, strict=True):
            for labels, own in zip(members, label_maps, strict=True):
                np.copyto(labels, table[own], where=labels == 0)
        if runs[0] is None:
            self._own.add_earlier_part(part, predictor.scan, mean)
            self._runs_at_once = min(self._runs_at_once, predictor.runs_at_once())

    def _inside_structures(
        self, mask: Mask
    ) -> Iterator[tuple[int, tuple[np.ndarray, ...], np.ndarray]]:
        """Each structure's index, its voxels in the reordered scan, and its probability there."""
        layers = self._scan.reordering.apply(mask.layers)
        boxes = [ndimage.find_objects(layer, len(self._wanted)) for layer in layers]
        dense = np.zeros(self._scan.image.grid.shape, np.float32)
        for index, (structure, layer) in enumerate(
            zip(mask.structures, mask.layer_of, strict=True)
        ):
            if box := boxes[layer][structure.value - 1]:
                found = np.nonzero(layers[layer][box] == structure.value)
                voxels = tuple(at + span.start for at, span in zip(found, box, strict=True))
                zoomed = tuple(n[at] for n, at in zip(self._scan.nearest, voxels, strict=True))
                places, values = self._own.of_label[structure.value]
                dense.ravel()[places] = values
                yield index, voxels, dense[zoomed]
                dense.ravel()[places] = 0


@dataclass
class _Probabilities:
    """Of the merged mask: a part's own, times the chance that no later part claims the voxel.

    They are kept only where they aren't negligible, as flat indices and values.
    """

    unclaimed: np.ndarray
    of_label: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def add_earlier_part(self, part: Part, scan: PreparedScan, mean: MeanProbabilities) -> None:
        indices = np.arange(self.unclaimed.size, dtype=np.uint32).reshape(self.unclaimed.shape)
        nothing = np.empty(0, np.uint32), np.empty(0, np.float16)
        found = [[nothing] for _ in part.structures]
        for block, rows, shares in mean:
            unclaimed, places = (scan.seen_part(a)[block.box] for a in (self.unclaimed, indices))
            for row, own in zip(rows, shares.cpu().numpy() * unclaimed, strict=True):
                # A part may have more classes than the task names.
                if row < len(found):
                    kept = own > _NEGLIGIBLE
                    found[row].append((places[kept], own[kept].astype(np.float16)))
                    unclaimed -= own
        for structure, pieces in zip(part.structures, found, strict=True):
            places, values = map(np.concatenate, zip(*pieces, strict=True))
            self.of_label[structure.value] = places, values
