"""How a member, or the majority, would change the mask in a set of voxels."""

from collections.abc import Sequence

import numpy as np

from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.live_mask import Change
from holistic_consistency.scoring.votes import draws

_ROUNDING = 1e-9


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
        return self._changes({n: draws(labels, self._structures[n]) for n in self._held})

    def of_majority(self, weights: Sequence[float] | np.ndarray) -> list[Change]:
        """A tie keeps the mask. So does a split between structures, which would leave a hole."""
        shares = np.asarray(weights) / np.sum(weights)
        drawn = {}
        decided = np.zeros(len(self._voxels), bool)
        anything = np.zeros(self._labels.shape, bool)
        for index, held in self._held.items():
            votes = draws(self._labels, self._structures[index])
            lead = np.einsum("m,mn->n", shares, votes) - 0.5
            drawn[index] = np.where(np.abs(lead) < _ROUNDING, held, lead > 0)
            decided |= drawn[index]
            anything |= votes
        decided |= np.einsum("m,mn->n", shares, anything) < 0.5 - _ROUNDING
        return self._changes({n: np.where(decided, drawn[n], self._held[n]) for n in drawn})

    def _changes(self, drawn: dict[int, np.ndarray]) -> list[Change]:
        differing = {index: inside != self._held[index] for index, inside in drawn.items()}
        return [
            Change(index, self._voxels[differs], drawn[index][differs])
            for index, differs in differing.items()
            if differs.any()
        ]
