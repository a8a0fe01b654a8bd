"""Segments as an editor holds them. Each keeps only its own box, so a hundred stay cheap."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import segment_id
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.run_lengths import RunLengths


@dataclass(frozen=True, eq=False)
class Patch:
    """The voxels that are true in `inside`, which fills `box` of the scan's grid."""

    box: Box
    inside: np.ndarray

    @property
    def size(self) -> int:
        """In voxels."""
        return int(np.count_nonzero(self.inside))

    def shared_with(self, other: "Patch") -> int:
        """The number of voxels in both."""
        ours, theirs = [], []
        for a, b in zip(self.box, other.box, strict=True):
            start, stop = max(a.start, b.start), min(a.stop, b.stop)
            if start >= stop:
                return 0
            ours.append(slice(start - a.start, stop - a.start))
            theirs.append(slice(start - b.start, stop - b.start))
        return int(np.count_nonzero(self.inside[tuple(ours)] & other.inside[tuple(theirs)]))

    def within(self, box: Box) -> np.ndarray:
        """Its voxels in a box that holds them all."""
        voxels = np.zeros([part.stop - part.start for part in box], bool)
        if self.inside.size:
            pairs = zip(self.box, box, strict=True)
            voxels[*(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)] = self.inside
        return voxels

    def inner_point(self) -> np.ndarray:
        """The [k, j, i], on the scan's grid, of a voxel deep inside. It must not be empty."""
        return sets.inner_point(self.inside, self.box)


NOTHING = Patch((slice(0, 0),) * 3, np.zeros((0, 0, 0), bool))


@dataclass(frozen=True, eq=False)
class DrawnSegment:
    """A structure's voxels under the ID that a Slicer segmentation knows it by."""

    id: str
    structure: Structure
    patch: Patch


def patches_in(
    layer: np.ndarray, values: Sequence[int], start: Sequence[int] = (0, 0, 0)
) -> list[Patch]:
    """One patch for each value, in a label map whose first voxel lies at `start`."""
    boxes = RunLengths.of(layer).boxes() if layer.size else {}
    offsets, patches = [int(first) for first in start], []
    for value in values:
        box = boxes.get(value)
        if box is None:
            patches.append(NOTHING)
            continue
        placed = (slice(p.start + by, p.stop + by) for p, by in zip(box, offsets, strict=True))
        patches.append(Patch(tuple(placed), layer[box] == value))
    return patches


def segments_of(mask: Mask) -> list[DrawnSegment]:
    """One for each structure, in their order. An empty one has the patch NOTHING."""
    patches: dict[int, Patch] = {}
    for number, layer in enumerate(mask.layers):
        indices = [index for index, place in enumerate(mask.layer_of) if place == number]
        values = [mask.structures[index].value for index in indices]
        patches.update(zip(indices, patches_in(layer, values), strict=True))
    return [
        DrawnSegment(segment_id(structure), structure, patches[index])
        for index, structure in enumerate(mask.structures)
    ]


def mask_of(segments: Sequence[DrawnSegment], shape: tuple[int, ...]) -> Mask:
    """On a grid of `shape`, [k, j, i]. Segments that overlap go into separate layers."""
    patches = ((segment.patch.box, segment.patch.inside) for segment in segments)
    return Mask.from_patches(patches, [segment.structure for segment in segments], shape)


def digest(segments: Iterable[DrawnSegment]) -> str:
    """Equal for the same voxels under the same names, whatever their order, values or layers."""
    parts = []
    for segment in segments:
        if segment.patch is not NOTHING:
            bounds = [(part.start, part.stop) for part in segment.patch.box]
            name = " ".join(segment.structure.name.split())
            part = hashlib.sha256(ascii((name, bounds)).encode())
            part.update(np.packbits(segment.patch.inside).tobytes())
            parts.append(part.digest())
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()
