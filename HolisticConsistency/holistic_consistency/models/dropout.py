"""Dropout at test time: whole channels, chosen by a seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

DROPOUT_RATE = 0.1
DROPOUT_SEED = 0


@dataclass(frozen=True)
class Dropout:
    """What a dropout run drops, as the result states it."""

    rate: float
    place: str


UNET_DROPOUT = Dropout(
    DROPOUT_RATE, "whole channels of each encoder stage's output, as it enters the decoder"
)


def dropout_seed(network: int, run: int) -> int:
    """Each pair of a network's number and a run has its own, the same on every machine."""
    return int(np.random.SeedSequence([DROPOUT_SEED, network, run]).generate_state(1)[0])


def dropped(skips: Sequence[torch.Tensor], seed: int | None) -> list[torch.Tensor]:
    """One seed drops the same channels for every tile and device."""
    if seed is None:
        return list(skips)
    generator = torch.Generator().manual_seed(seed)
    return [drop_channels(skip, DROPOUT_RATE, generator) for skip in skips]


def outputs_for_each(
    module: nn.Module, tiles: torch.Tensor, seeds: Sequence[int | None]
) -> Iterator[list[torch.Tensor]]:
    """A module with `for_each_seed` computes what lies before its first dropout only once."""
    if shared := getattr(module, "for_each_seed", None):
        return iter(shared(tiles, seeds))
    return (module(tiles, seed) for seed in seeds)


def drop_channels(features: torch.Tensor, rate: float, generator: torch.Generator) -> torch.Tensor:
    """Of [tile, channel, ...] features. Those that stay are scaled up, to keep the mean."""
    kept = torch.rand(features.shape[1], generator=generator) >= rate
    return features * (kept / (1 - rate)).to(features).view(-1, *[1] * (features.ndim - 2))
