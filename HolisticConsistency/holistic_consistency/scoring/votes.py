"""All members' label maps, held only where one of them differs from the scored mask."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring import voxel_sets as sets


@dataclass(frozen=True, eq=False)
class Votes:
    """`labels` is indexed [member, n] for the flat indices `disputed`. Elsewhere all are `base`."""

    base: np.ndarray
    disputed: np.ndarray
    labels: np.ndarray

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The members' labels, indexed [member, voxel]."""
        labels = np.tile(
            self.base.reshape(-1)[voxels].astype(self.labels.dtype), (len(self.labels), 1)
        )
        places, columns = sets.shared_positions(voxels, self.disputed)
        for row, theirs in zip(labels, self.labels, strict=True):
            row[places] = theirs[columns]
        return labels

    def label_map(self, member: int) -> np.ndarray:
        labels = self.base.astype(self.labels.dtype, order="C")
        labels.reshape(-1)[self.disputed] = self.labels[member]
        return labels


def gather_votes(
    mask: Mask, differences: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Generator[None, None, Votes]:
    """From each member's flat indices and labels where it differs from `mask.to_labels()`.

    It yields between steps, so that an interface can stay responsive.
    """
    base = np.ascontiguousarray(mask.to_labels())
    marked = np.zeros(base.shape, bool)
    if len(mask.layers) > 1:
        # One label map can't express every overlap, so a member can match it and not the mask.
        for k in range(len(base)):
            marked[k] = (mask.arranged_alike(base[k]).layers != mask.layers[:, k]).any(axis=0)
            yield
    for voxels, _ in differences:
        marked.reshape(-1)[voxels] = True
        yield
    disputed = np.flatnonzero(marked)
    del marked
    dtype = np.result_type(base, *(theirs for _, theirs in differences))
    labels = np.empty((len(differences), len(disputed)), dtype)
    member = base.astype(dtype).reshape(-1)
    for row, (voxels, theirs) in zip(labels, differences, strict=True):
        yield
        replaced = member[voxels]
        member[voxels] = theirs
        row[:] = member[disputed]
        member[voxels] = replaced
    return Votes(base, disputed, labels)


def draws(labels: np.ndarray, structure: Structure) -> np.ndarray:
    inside = labels == structure.labels[0]
    for label in structure.labels[1:]:
        inside |= labels == label
    return inside
