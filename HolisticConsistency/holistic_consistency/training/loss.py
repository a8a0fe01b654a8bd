"""Deep supervision: every output of the network learns the labels at its own resolution."""

from collections.abc import Sequence

import torch
from torch.nn import functional


def shrunken(classes: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """[batch, ...] classes on a head's grid, as `Head.on_shrunken_labels` expects."""
    cells = functional.interpolate(classes[:, None].float(), tuple(shape), mode="nearest-exact")
    return cells[:, 0].long()


def supervision_loss(outputs: Sequence[torch.Tensor], classes: torch.Tensor) -> torch.Tensor:
    """Outputs come finest first, and each counts half as much as the one before."""
    weights = [0.5**level for level in range(len(outputs))]
    losses = [
        weight * _dice_and_cross_entropy(logits.float(), shrunken(classes, logits.shape[2:]))
        for weight, logits in zip(weights, outputs, strict=True)
    ]
    return torch.stack(losses).sum() / sum(weights)


def _dice_and_cross_entropy(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    log_probabilities = logits.log_softmax(dim=1)
    probabilities = log_probabilities.exp()
    truth = torch.zeros_like(logits).scatter_(1, classes[:, None], 1)
    # Pooled over the batch, since one patch often lacks a structure.
    axes = (0, *range(2, logits.ndim))
    dice = (2 * (probabilities * truth).sum(axes) + 1) / ((probabilities + truth).sum(axes) + 1)
    return functional.nll_loss(log_probabilities, classes) + 1 - dice[1:].mean()
