"""STU-Net, of any size, returning all its heads.

Its attributes are named as the original's are, so that checkpoints load as they are.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import nn
from torch.nn import functional

from holistic_consistency.models.archive import Place
from holistic_consistency.models.encoder_decoder import EncoderDecoder, in_turn
from holistic_consistency.models.model import Head, Network
from holistic_consistency.models.norms import InstanceNorm
from holistic_consistency.models.unet import Conv3d, Size
from holistic_consistency.models.weights import fill

# It shrinks this many times, whatever the plans say.
POOLINGS = 5
_STAGE = "conv_blocks_context.{}.{}.conv1.weight"


def is_stunet(weights: Mapping[str, torch.Tensor]) -> bool:
    """By the names of its layers."""
    return _STAGE.format(0, 0) in weights


def stunet_with(
    weights: Mapping[str, torch.Tensor],
    planned_strides: Sequence[Sequence[int]],
    sizes: tuple[int, int],
    file: Place,
    *,
    supervised: int,
) -> Network:
    """`sizes` are its input and output channels. The loss had the finest `supervised` outputs.

    The weights give its widths and depths. Raises ModelError if they don't fit, and KeyError,
    TypeError or ValueError for wrong plans.
    """
    strides = [*map(tuple, planned_strides), *[(1, 1, 1)] * POOLINGS][:POOLINGS]
    if any(len(stride) != 3 for stride in strides):
        raise ValueError("STU-Net needs a 3D configuration")
    first = weights[_STAGE.format(0, 0)]
    widths = [len(weights.get(_STAGE.format(n, 0), first)) for n in range(POOLINGS + 1)]
    depths = [
        sum(_STAGE.format(n, block) in weights for block in range(len(weights)))
        for n in range(POOLINGS + 1)
    ]
    with torch.device("meta"):
        module = STUNet(*sizes, widths, depths, strides)
    fill(module, weights, file)
    heads = [
        Head.on_shrunken_labels(n, tuple(map(math.prod, zip(*strides[:n], strict=True))))
        for n in range(1, POOLINGS)
    ]
    trained = max(0, supervised - 1)
    return Network(0, "", module, tuple(heads[:trained]), tuple(heads[trained:]))


class STUNet(EncoderDecoder):
    """Lists run from the finest stage down."""

    def __init__(
        self, inputs: int, outputs: int, widths: list[int], depths: list[int], strides: list[Size]
    ) -> None:
        super().__init__()
        self._widths, self._strides = widths, strides
        self.conv_blocks_context = nn.ModuleList(
            map(_stage, [inputs, *widths], widths, depths, [(1, 1, 1), *strides])
        )
        levels = range(len(strides))[::-1]
        self.upsample_layers = nn.ModuleList(
            nn.ModuleDict({"conv": Conv3d(widths[n + 1], widths[n], 1)}) for n in levels
        )
        self.conv_blocks_localization = nn.ModuleList(
            _stage(2 * widths[n], widths[n], depths[n], (1, 1, 1)) for n in levels
        )
        self.seg_outputs = nn.ModuleList(Conv3d(widths[n], outputs, 1) for n in levels)

    def encode(self, tiles: torch.Tensor) -> list[torch.Tensor]:
        return in_turn(self.conv_blocks_context, tiles)

    def decode(self, skips: list[torch.Tensor]) -> list[torch.Tensor]:
        features, logits = skips.pop(), []
        for n, stride in enumerate(self._strides[::-1]):
            # The original repeats the voxels first, which gives the same with more sums.
            narrow = self.upsample_layers[n].get_submodule("conv")(features)
            upsampled = functional.interpolate(narrow, scale_factor=stride)
            features = self.conv_blocks_localization[n](torch.cat([upsampled, skips.pop()], dim=1))
            logits.append(self.seg_outputs[n](features))
        return logits[::-1]

    def __str__(self) -> str:
        return f"STU-Net, widths {', '.join(map(str, self._widths))}"


def _stage(inputs: int, width: int, depth: int, stride: Size) -> nn.Module:
    rest = (_Block(width, width, None) for _ in range(depth - 1))
    return nn.Sequential(_Block(inputs, width, stride), *rest)


class _Block(nn.Module):
    """A stage's first has a stride, if only of 1, and a convolution on its shortcut."""

    def __init__(self, inputs: int, width: int, stride: Size | None) -> None:
        super().__init__()
        step: tuple[int, int, int] = stride or (1, 1, 1)  # type: ignore[assignment]
        self.conv1, self.conv2 = Conv3d(inputs, width, 3, step, 1), Conv3d(width, width, 3, 1, 1)
        self.norm1, self.norm2 = (InstanceNorm(width, overwrite=True) for _ in range(2))
        self.conv3 = Conv3d(inputs, width, 1, step) if stride else nn.Identity()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        halfway = functional.leaky_relu_(self.norm1(self.conv1(features)))
        return functional.leaky_relu_(self.norm2(self.conv2(halfway)) + self.conv3(features))
