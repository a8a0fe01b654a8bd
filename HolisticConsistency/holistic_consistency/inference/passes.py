"""One network on one tile: its output and its heads, aligned and averaged over mirrorings."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from holistic_consistency.inference.devices import Device
from holistic_consistency.inference.resampling import sample_linearly
from holistic_consistency.models.model import Head, Network

Flip = tuple[int, ...]


def flips_of(mirror_axes: Sequence[int]) -> list[Flip]:
    """Every subset of the axes, the empty one first, as axes of a [channel, ...] tile."""
    return [
        tuple(axis + 1 for axis in axes)
        for count in range(len(mirror_axes) + 1)
        for axes in itertools.combinations(mirror_axes, count)
    ]


def aligned(logits: torch.Tensor, head: Head, patch: Sequence[int]) -> torch.Tensor:
    """Upsample a head so that each cell lands on the voxel that supervised it."""
    if head.upsampled:
        return logits
    positions = [
        (np.arange(length) - offset) / stride
        for length, stride, offset in zip(patch, head.stride, head.offset, strict=True)
    ]
    # Gathering along the last axis is the slow step, so it goes first, while the array is small.
    return sample_linearly(
        sample_linearly(logits.contiguous(), positions[-1:]),
        [*positions[:-1], np.arange(patch[-1])],
    )


def predict_tile(
    tile: torch.Tensor,
    network: Network,
    device: Device,
    flips: Sequence[Flip],
    *,
    dropout_seed: int | None = None,
    keep_flips: bool = False,
) -> list[torch.Tensor]:
    """Float32 logits of the network, then of its heads, then with `keep_flips` of each pass."""
    patch = tile.shape[1:]
    sums: list[torch.Tensor] = []
    passes = []
    for flip in flips:
        batch = tile.flip(flip)[None].to(memory_format=device.memory_format(len(patch)))
        with device.precision():
            outputs = network.module(batch, dropout_seed)
        # A head's offset is in the flipped frame, so it is aligned before it is flipped back.
        heads = [aligned(outputs[head.output][0].float(), head, patch) for head in network.heads]
        unflipped = [logits.flip(flip) for logits in (outputs[0][0].float(), *heads)]
        if keep_flips:
            passes.append(unflipped[0].clone())
        sums = [a.add_(b) for a, b in zip(sums, unflipped, strict=True)] if sums else unflipped
    return [total.div_(len(flips)) for total in sums] + passes
