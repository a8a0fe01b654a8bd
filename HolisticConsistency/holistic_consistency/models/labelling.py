"""From a network's logits to labels and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from holistic_consistency.images.structure import Structure


@dataclass(frozen=True)
class Labelling:
    """Logits are indexed [channel, ...].

    There is a background channel and then one for each structure, under a softmax. With
    `sigmoid` there is one independent channel for each structure, painted in order.
    """

    structures: tuple[Structure, ...]
    sigmoid: bool = False

    @property
    def channels(self) -> int:
        return len(self.structures) + (0 if self.sigmoid else 1)

    def labels(self, logits: torch.Tensor) -> torch.Tensor:
        values = [structure.value for structure in self.structures]
        if not self.sigmoid:
            table = torch.tensor([0, *values], dtype=torch.int32, device=logits.device)
            # Along the first axis, max is many times faster than argmax on a CPU.
            return table[logits.max(dim=0).indices]
        labels = torch.zeros(logits.shape[1:], dtype=torch.int32, device=logits.device)
        for value, channel in zip(values, logits, strict=True):
            labels.masked_fill_(channel > 0, value)
        return labels

    def probabilities(self, logits: torch.Tensor, structures: Sequence[Structure]) -> torch.Tensor:
        """One channel for each of the given structures."""
        rows = [self.structures.index(structure) for structure in structures]
        return logits[rows].sigmoid() if self.sigmoid else logits.softmax(dim=0)[1:][rows]
