"""How a member would change the mask in a set of voxels."""

import numpy as np

from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.live_mask import Change
from holistic_consistency.scoring.votes import draws


class Versions:
    """A version covers every structure, so that nested ones stay nested and rivals stay apart."""

    def __init__(self, comparison: Comparison, voxels: np.ndarray) -> None:
        self._voxels = voxels
        self._structures = comparison.structures
        self._labels = comparison.evidence.votes.at(voxels)
        held = comparison.mask.holders(voxels)
        involved = sorted(comparison.structures_among(self._labels) | set(held))
        self._held = {index: held.get(index, np.zeros(len(voxels), bool)) for index in involved}

    def of_member(self, member: int) -> list[Change]:
        labels = self._labels[member]
        drawn = {index: draws(labels, self._structures[index]) for index in self._held}
        differing = {index: inside != self._held[index] for index, inside in drawn.items()}
        return [
            Change(index, self._voxels[differs], drawn[index][differs])
            for index, differs in differing.items()
            if differs.any()
        ]
