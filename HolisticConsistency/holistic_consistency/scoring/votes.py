"""All members' label maps, as runs of voxels in which neither they nor the mask change."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.consistency import Overlap, count_overlap
from holistic_consistency.scoring.run_lengths import RunLengths

# So many voxels of every member at a time stay in the processor's cache.
_CHUNK = 2**17


@dataclass(frozen=True, eq=False)
class Votes:
    """Run n holds the flat indices from `bounds[n]` up to the next, all within one row.

    `labels` is indexed [member, run], and `scored` is the mask with one voxel for each run.
    `disputed` tells the runs in which any member differs from it.
    """

    shape: tuple[int, ...]
    bounds: np.ndarray
    labels: np.ndarray
    scored: Mask
    disputed: np.ndarray

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The members' labels, indexed [member, voxel]."""
        return self.labels.take(self.runs_at(voxels), axis=1)

    def runs_at(self, voxels: np.ndarray) -> np.ndarray:
        """The run that holds each flat index."""
        return np.searchsorted(self.bounds, voxels, side="right") - 1

    def runs_in(self, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The runs that meet the box, and where each starts and stops within it."""
        left, right = sets.row_bounds(box, self.shape)
        low, high = self.runs_at(left), np.searchsorted(self.bounds, right)
        runs, ends = sets.ranges(low, high), np.cumsum(high - low)
        starts, stops = self.bounds[runs], self.bounds[1:][runs]
        starts[ends - (high - low)], stops[ends - 1] = left, right
        return runs, starts, stops

    def mask_of(self, member: int) -> Mask:
        """The member's whole mask, in the scored mask's layers."""
        layers = self.scored.arranged_alike(self.labels[member]).layers
        return replace(self.scored, layers=RunLengths(self.bounds[:-1], layers, self.shape).dense())

    def overlap(self, box: Box) -> Overlap:
        """The scored mask's counts within the box."""
        if box == sets.whole(self.shape):
            lengths = np.diff(self.bounds)
        else:
            runs, starts, stops = self.runs_in(box)
            lengths = np.zeros(len(self.disputed), int)
            lengths[runs] = stops - starts
        sizes, base = self.scored.sizes(weights=lengths), self.scored.to_labels()
        always = _unlike_its_labels(self.scored, base)
        members, shared = [], []
        for labels in self.labels:
            at = np.flatnonzero((labels != base) | always)
            ours = replace(self.scored, layers=self.scored.layers.take(at, axis=1))
            part = count_overlap(ours, [labels[at]], lengths[at].astype(float))
            members.append(sizes - part.mask + part.members[0])
            shared.append(sizes - part.mask + part.shared[0])
        return Overlap(sizes, np.array(members), np.array(shared))


def gather_votes(mask: Mask, differences: Iterable[tuple[np.ndarray, np.ndarray]]) -> Votes:
    """From each member's flat indices and labels where it differs from `mask.to_labels()`."""
    size, width, count = math.prod(mask.shape), mask.shape[2], len(mask.layers)
    edges = np.r_[0 : size : width * max(_CHUNK // width, 1), size].tolist()
    members = [
        (voxels.astype(np.uint32), theirs, np.searchsorted(voxels, edges).tolist())
        for voxels, theirs in differences
    ]
    base, layers = mask.to_labels().reshape(-1), mask.layers.reshape(count, -1)
    dtype = np.result_type(base, *(theirs for _, theirs, _ in members))
    bounds, parts = [], []
    for n, (first, stop) in enumerate(itertools.pairwise(edges)):
        maps = np.empty((count + len(members), stop - first), dtype)
        maps[:count], maps[count:] = layers[:, first:stop], base[first:stop]
        for row, (voxels, theirs, at) in zip(maps[count:], members, strict=True):
            own = slice(at[n], at[n + 1])
            row[voxels[own].astype(np.intp) - first] = theirs[own]
        begins = np.zeros(stop - first, bool)
        begins[::width] = True
        for row in maps:
            begins[1:] |= row[1:] != row[:-1]
        starts = np.flatnonzero(begins)
        bounds.append(starts + first)
        parts.append(maps.take(starts, axis=1))
    ours, labels = np.split(np.concatenate(parts, axis=1), [count])
    scored = Mask(mask.structures, ours, mask.layer_of)
    base = scored.to_labels()
    disputed = _unlike_its_labels(scored, base)
    for row in labels:
        disputed |= row != base
    return Votes(mask.shape, np.concatenate([*bounds, [size]]), labels, scored, disputed)


def draws(labels: np.ndarray, structure: Structure) -> np.ndarray:
    """Where a label map has any of the structure's labels, as booleans of its shape."""
    inside = labels == structure.labels[0]
    for label in structure.labels[1:]:
        inside |= labels == label
    return inside


def _unlike_its_labels(mask: Mask, labels: np.ndarray) -> np.ndarray:
    """One label map can't express every overlap, so a member can match it and not the mask."""
    if len(mask.layers) == 1:
        return np.zeros(mask.shape, bool)
    return np.asarray((mask.arranged_alike(labels).layers != mask.layers).any(axis=0))
