"""Counting voxels: all that Dice needs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.mask import Mask


@dataclass(frozen=True, eq=False)
class Overlap:
    """Voxel counts: `mask` is indexed [structure], the others [member, structure]."""

    mask: np.ndarray
    members: np.ndarray
    shared: np.ndarray

    @property
    def dice(self) -> np.ndarray:
        """Indexed [member, structure]. It is 0 if one side is empty, and 1 if both are."""
        total = self.mask + self.members
        return np.divide(2 * self.shared, total, out=np.ones(total.shape), where=total > 0)


def count_overlap(
    mask: Mask, members: Iterable[np.ndarray], weights: np.ndarray | None = None
) -> Overlap:
    """Compare label maps, taken one at a time, with the mask. `weights` is as in `Mask.sizes`."""
    sizes, shared = [], []
    for labels in members:
        member = mask.arranged_alike(labels)
        sizes.append(member.sizes(weights=weights))
        shared.append(member.sizes(member.layers == mask.layers, weights))
    return Overlap(mask.sizes(weights=weights), np.array(sizes), np.array(shared))
