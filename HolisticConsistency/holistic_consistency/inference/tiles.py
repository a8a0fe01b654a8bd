"""nnU-Net's sliding window: overlapping tiles, blended with a Gaussian."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from holistic_consistency.images.grid import Box


def tile_origins(size: int, patch: int, step: float) -> list[int]:
    """Evenly spread along one axis, at most `step` patches apart."""
    gaps = math.ceil((size - patch) / (step * patch))
    return [round((size - patch) / gaps * n) for n in range(gaps + 1)] if gaps > 0 else [0]


def tile_boxes(shape: Sequence[int], patch: Sequence[int], step: float) -> list[Box]:
    """A 2D patch visits every slice of the first axis."""
    slices = [[slice(n, n + 1) for n in range(shape[0])]] if len(patch) == 2 else []
    spans = [
        [slice(origin, origin + length) for origin in tile_origins(size, length, step)]
        for size, length in zip(shape[-len(patch) :], patch, strict=True)
    ]
    return list(itertools.product(*slices, *spans))


def gaussian_weights(patch: Sequence[int]) -> torch.Tensor:
    weights = torch.tensor(10.0, dtype=torch.float64)
    for length in patch:
        distances = (torch.arange(length, dtype=torch.float64) - length // 2) / (length / 8)
        weights = weights[..., None] * torch.exp(-(distances**2) / 2)
    # nnU-Net keeps these in float16, which flattens the far corners. The same blend needs that.
    weights = weights.half().float()
    return weights.clamp(min=weights[weights > 0].min())


def blend_tiles(
    voxels: torch.Tensor,
    patch: Sequence[int],
    step: float,
    predict: Callable[[torch.Tensor], list[torch.Tensor]],
) -> list[torch.Tensor]:
    """Blend each of the [channel, *patch] outputs that `predict` gives for a tile."""
    shape = voxels.shape[1:]
    missing = [max(0, want - have) for want, have in zip((1, *patch)[-3:], shape, strict=True)]
    padding = [side for count in missing[::-1] for side in (count // 2, count - count // 2)]
    padded = functional.pad(voxels, padding)
    weights = gaussian_weights(patch).to(voxels.device)
    total_weight = torch.zeros_like(padded[0])
    sums: list[torch.Tensor] = []
    for box in tile_boxes(padded.shape[1:], patch, step):
        outputs = predict(padded[:, *box].reshape(-1, *patch))
        sums = sums or [padded.new_zeros(len(output), *padded.shape[1:]) for output in outputs]
        for running, output in zip(sums, outputs, strict=True):
            part = running[:, *box]
            part.addcmul_(output.reshape(part.shape), weights)
        total_weight[box] += weights
    inside = [slice(n // 2, n // 2 + size) for n, size in zip(missing, shape, strict=True)]
    return [running.div_(total_weight)[:, *inside] for running in sums]
