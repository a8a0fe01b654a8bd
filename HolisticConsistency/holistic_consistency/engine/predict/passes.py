"""One network on a batch of tiles: its output and its heads, aligned and flipped back."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.resampling import along_axes, interpolation_matrix
from holistic_consistency.engine.predict.tiles import at_points
from holistic_consistency.models.dropout import outputs_for_each
from holistic_consistency.models.model import Head, Network
from holistic_consistency.models.unet import UNet

Flip = tuple[int, ...]


def put_on_device(network: Network, axes: int, device: Device) -> None:
    """One network at a time is on the GPU, so that small cards suffice."""
    network.module.to(device.name)
    # Module.to would refuse a 3D network that also has 2D layers.
    for weight in network.module.parameters():
        if weight.ndim == axes + 2:
            weight.data = weight.data.to(memory_format=device.memory_format(axes))


def forward(
    network: Network, tiles: torch.Tensor, device: Device, seeds: Sequence[int | None]
) -> Iterator[list[torch.Tensor]]:
    """For each dropout seed: the network's logits, or what `last_layer` takes, then its heads'."""
    runs = _runs(network, tiles.to(memory_format=device.memory_format(tiles.ndim - 2)), seeds)
    for _ in seeds:
        # Only while the network runs: what is done with its outputs needs float32.
        with device.precision():
            outputs = next(runs)
        yield outputs


def aligned(
    output: torch.Tensor,
    head: Head | None,
    flip: Flip,
    patch: Sequence[int],
    points: Sequence[np.ndarray],
) -> torch.Tensor:
    """One tile's [channel, ...] output at points of the unflipped tile.

    Each cell of a head lands on the voxel that supervised it.
    """
    if head is None or head.upsampled:
        return at_points(output.flip(flip) if flip else output, points)
    matrices = [
        # A head's offset is in the flipped frame.
        _to_points(
            tuple(along.tolist()), length - 1 if axis in flip else None, *cells, output.device
        )
        for axis, (along, length, *cells) in enumerate(
            zip(points, patch, head.offset, head.stride, output.shape[1:], strict=True), start=1
        )
    ]
    return along_axes(output.to(torch.float32, memory_format=torch.contiguous_format), matrices)


def flips_of(mirror_axes: Sequence[int]) -> list[Flip]:
    """Every subset of the axes, the empty one first, as axes of a [channel, ...] tile."""
    return [
        tuple(axis + 1 for axis in axes)
        for count in range(len(mirror_axes) + 1)
        for axes in itertools.combinations(mirror_axes, count)
    ]


def last_layer(network: Network) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Its weights and bias, if it has more classes than features.

    That layer is linear, so the features can be blended in place of the logits.
    """
    if not isinstance(network.module, UNet):
        return None
    weight, bias = network.module.decoder.seg_layers[-1].parameters()
    return (weight.flatten(1), bias) if weight.shape[0] > weight.shape[1] else None


def apply_last_layer(
    linear: tuple[torch.Tensor, torch.Tensor], features: torch.Tensor
) -> torch.Tensor:
    """From [feature, ...] to logits, with what `last_layer` gave."""
    weight, bias = (part.to(features) for part in linear)
    voxels = features.movedim(0, -1).reshape(-1, len(features))
    return torch.addmm(bias[:, None], weight, voxels.T).view(-1, *features.shape[1:])


def _runs(
    network: Network, tiles: torch.Tensor, seeds: Sequence[int | None]
) -> Iterator[list[torch.Tensor]]:
    """A generator, so that nothing runs before the precision is set."""
    module, wanted = network.module, [0, *(head.output for head in network.heads)]
    if isinstance(module, UNet):
        yield from module.chosen_outputs(
            tiles, seeds, wanted, features_first=bool(last_layer(network))
        )
    else:
        for found in outputs_for_each(module, tiles, seeds):
            yield [found[number] for number in wanted]


@functools.lru_cache(maxsize=256)
def _to_points(
    points: tuple[int, ...],
    flipped_from: int | None,
    offset: float,
    stride: int,
    cells: int,
    device: torch.device,
) -> torch.Tensor | None:
    """Along one axis. Points that skip voxels get the values from which linear interpolation comes
    closest to the head at every voxel. Sampling it there would blur it, and lower HC.
    """
    voxels = np.arange(points[0], points[-1] + 1)
    seen = voxels if flipped_from is None else flipped_from - voxels
    whole = interpolation_matrix((seen - offset) / stride, cells, "cpu")
    between = interpolation_matrix(
        np.interp(voxels, points, range(len(points))), len(points), "cpu"
    )
    if between is None:
        return None if whole is None else whole.to(device)
    fitted = torch.linalg.pinv(between.double()).float()
    fitted = fitted if whole is None else fitted @ whole
    # Subnormal floats are very slow.
    return fitted.masked_fill_(fitted.abs() < 1e-7, 0).to(device)
