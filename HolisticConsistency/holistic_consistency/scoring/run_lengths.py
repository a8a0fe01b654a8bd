"""Label maps as runs of equal voxels. Those of a whole body shrink some twentyfold."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.consistency import Overlap

# So many voxels at a time stay in the processor's cache, and need no fresh memory.
_CHUNK = 2**18


@dataclass(frozen=True, eq=False)
class RunLengths:
    """`values[..., n]` holds from the flat index `starts[n]` up to the next.

    >>> runs = RunLengths.of(np.array([0, 0, 7, 7, 7, 0]))
    >>> runs.starts.tolist(), runs.values.tolist(), runs.lengths.tolist()
    ([0, 2, 5], [0, 7, 0], [2, 3, 1])
    """

    starts: np.ndarray
    values: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, labels: np.ndarray) -> "RunLengths":
        """From a label map of any shape, with one voxel at least. Runs go on across rows."""
        layered = cls.of_layers(labels[None])
        return replace(layered, values=layered.values[0])

    @classmethod
    def of_layers(cls, layers: np.ndarray) -> "RunLengths":
        """A run ends where any layer changes."""
        flat = layers.reshape(len(layers), -1)
        parts = [np.zeros(1, np.intp)]
        for first in range(0, flat.shape[1] - 1, _CHUNK):
            chunk = flat[:, first : first + _CHUNK + 1]
            changes = functools.reduce(np.logical_or, (row[1:] != row[:-1] for row in chunk))
            parts.append(np.flatnonzero(changes) + (first + 1))
        starts = np.concatenate(parts)
        return cls(starts.astype(np.uint32), flat[:, starts], layers.shape[1:])

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts.astype(np.int64), append=math.prod(self.shape))

    def dense(self) -> np.ndarray:
        """The array again, with any layers as its first axis."""
        return np.repeat(self.values, self.lengths, -1).reshape(self.values.shape[:-1] + self.shape)

    def boxes(self) -> dict[float, Box]:
        """Round each value of a [k, j, i] map, but for zero."""
        kept = np.flatnonzero(self.values)
        if not len(kept):
            return {}
        kept = kept[np.argsort(self.values[kept], kind="stable")]
        values, starts = self.values[kept], self.starts[kept].astype(np.intp)
        firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        ends = (sets.places_of(at, self.shape) for at in (starts, starts + self.lengths[kept] - 1))
        sides, wraps = [], np.zeros(len(kept), bool)
        for low, high, size in zip(*ends, self.shape, strict=True):
            lows = np.minimum.reduceat(np.where(wraps, 0, low), firsts)
            highs = np.maximum.reduceat(np.where(wraps, size, high + 1), firsts)
            sides.append(map(slice, lows.tolist(), highs.tolist()))
            # A run that goes on in the next row, or slice, touches both of its ends.
            wraps |= low != high
        return dict(zip(values[firsts].tolist(), zip(*sides, strict=True), strict=True))

    def cut_at(self, starts: np.ndarray) -> "RunLengths":
        """The same voxels in shorter runs. `starts` must include this map's own."""
        pieces = np.diff(np.searchsorted(starts, self.starts), append=len(starts))
        return RunLengths(starts, np.repeat(self.values, pieces, -1), self.shape)


def shared_starts(maps: Sequence[RunLengths]) -> np.ndarray:
    """The flat indices at which a run starts in any of the maps, ascending."""
    starts = maps[0].starts
    for other in maps[1:]:
        # The stable sort merges two sorted halves in one sweep.
        merged = np.sort(np.concatenate([starts, other.starts]), kind="stable")
        starts = merged[np.r_[True, merged[1:] != merged[:-1]]]
    return starts


@dataclass(frozen=True, eq=False)
class MaskRunLengths:
    """A `Mask` whose layers are runs, so that counting takes time by runs and not by voxels."""

    structures: tuple[Structure, ...]
    layers: RunLengths
    layer_of: tuple[int, ...]

    @classmethod
    def of(cls, mask: Mask) -> "MaskRunLengths":
        return cls(mask.structures, RunLengths.of_layers(mask.layers), mask.layer_of)

    @classmethod
    def of_labels(cls, labels: RunLengths, structures: Sequence[Structure]) -> "MaskRunLengths":
        """As `Mask.from_labels`."""
        mask = Mask.from_labels(labels.values, structures)
        return cls(mask.structures, replace(labels, values=mask.layers), mask.layer_of)

    def cut_at(self, starts: np.ndarray) -> Mask:
        """A mask with one voxel for each run."""
        return Mask(self.structures, self.layers.cut_at(starts).values, self.layer_of)

    def sizes(self) -> np.ndarray:
        """Voxels in each structure."""
        mask = Mask(self.structures, self.layers.values, self.layer_of)
        return mask.sizes(weights=self.layers.lengths)

    def overlap(self, members: Sequence[RunLengths]) -> Overlap:
        """What `count_overlap` gives for the dense label maps."""
        sizes, shared = [], []
        for labels in members:
            starts = shared_starts([self.layers, labels])
            mask, cut = self.cut_at(starts), labels.cut_at(starts)
            member = mask.arranged_alike(cut.values)
            shared.append(member.sizes(member.layers == mask.layers, cut.lengths))
            sizes.append(mask.arranged_alike(labels.values).sizes(weights=labels.lengths))
        return Overlap(self.sizes(), np.array(sizes), np.array(shared))
