"""nnU-Net's U-Net, with a plain or a residual encoder, returning all its heads.

Its attributes are named as nnU-Net's are, so that checkpoints load as they are.
"""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import nn

from holistic_consistency.models.dropout import dropped
from holistic_consistency.models.folding import upsampled_and_convolved
from holistic_consistency.models.norms import InstanceNorm

Size = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class BlockStyle:
    """What follows each convolution. `negative_slope` is the leaky ReLU's."""

    norm: Literal["instance", "batch"] = "instance"
    norm_eps: float = 1e-5
    conv_bias: bool = True
    negative_slope: float = 0.01


@dataclass(frozen=True, kw_only=True)
class UNetShape:
    """Lists run from the finest stage down, except `decoder_depths`, which runs back up."""

    widths: tuple[int, ...]
    kernels: tuple[Size, ...]
    strides: tuple[Size, ...]
    encoder_depths: tuple[int, ...]
    decoder_depths: tuple[int, ...]
    residual: bool = False
    style: BlockStyle = field(default_factory=BlockStyle)

    def stride_of(self, output: int) -> Size:
        """How many voxels one cell of an output spans, along each axis."""
        return tuple(math.prod(axis) for axis in zip(*self.strides[: output + 1], strict=True))

    def __str__(self) -> str:
        encoder = "residual" if self.residual else "plain"
        widths = ", ".join(str(width) for width in self.widths)
        return f"{len(self.kernels[0])}D {encoder} U-Net, widths {widths}"


class UNet(nn.Module):
    """2D or 3D, as its shape's kernels are. It takes [tile, channel, ...]."""

    def __init__(self, shape: UNetShape, channels: int, classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(shape, channels)
        self.decoder = Decoder(shape, classes)

    def forward(self, tiles: torch.Tensor, dropout_seed: int | None = None) -> list[torch.Tensor]:
        """Logits, finest first."""
        return next(self.for_each_seed(tiles, [dropout_seed]))

    def for_each_seed(
        self, tiles: torch.Tensor, seeds: Sequence[int | None]
    ) -> Iterator[list[torch.Tensor]]:
        """As `forward`, for each dropout seed. The encoder runs once."""
        return self.chosen_outputs(tiles, seeds, range(len(self.decoder.seg_layers)))

    def chosen_outputs(
        self,
        tiles: torch.Tensor,
        seeds: Sequence[int | None],
        outputs: Sequence[int],
        *,
        as_features: Container[int] = (),
    ) -> Iterator[list[torch.Tensor]]:
        """Those in `as_features` are what their last layers would be given."""
        skips = self.encoder(tiles)
        for runs_left, seed in zip(range(len(seeds), 0, -1), seeds, strict=True):
            own = dropped(skips, seed)
            if runs_left == 1:
                skips.clear()
            features, heads = self.decoder(own), self.decoder.seg_layers
            yield [features[n] if n in as_features else heads[-1 - n](features[n]) for n in outputs]


class Encoder(nn.Module):
    """The way down. Only a residual one has a stem."""

    def __init__(self, shape: UNetShape, channels: int) -> None:
        super().__init__()
        self.stem: nn.Module = nn.Identity()
        if shape.residual:
            widths = (channels, shape.widths[0])
            self.stem = _stack(False, 1, widths, shape.kernels[0], 1, shape.style)
            channels = shape.widths[0]
        self.stages = nn.ModuleList()
        for width, kernel, stride, depth in zip(
            shape.widths, shape.kernels, shape.strides, shape.encoder_depths, strict=True
        ):
            stage = _stack(shape.residual, depth, (channels, width), kernel, stride, shape.style)
            self.stages.append(stage if shape.residual else nn.Sequential(stage))
            channels = width

    def forward(self, tiles: torch.Tensor) -> list[torch.Tensor]:
        """Each stage's features, finest first."""
        features = [self.stem(tiles)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class Decoder(nn.Module):
    """Its lists start at the coarsest stage."""

    def __init__(self, shape: UNetShape, classes: int) -> None:
        super().__init__()
        self.transpconvs = nn.ModuleList()
        self.stages = nn.ModuleList()
        self.seg_layers = nn.ModuleList()
        levels = reversed(range(len(shape.widths) - 1))
        for level, depth in zip(levels, shape.decoder_depths, strict=True):
            width, kernel, stride = (
                shape.widths[level],
                shape.kernels[level],
                shape.strides[level + 1],
            )
            self.transpconvs.append(
                _layer_class("ConvTranspose", kernel)(
                    shape.widths[level + 1], width, stride, stride, bias=shape.style.conv_bias
                )
            )
            self.stages.append(_stack(False, depth, (2 * width, width), kernel, 1, shape.style))
            self.seg_layers.append(_layer_class("Conv", kernel)(width, classes, 1))

    def forward(self, skips: list[torch.Tensor]) -> list[torch.Tensor]:
        """Each stage's features, finest first. It empties `skips`, to free them as it goes."""
        features = [skips.pop()]
        for upsample, stage in zip(self.transpconvs, self.stages, strict=True):
            first, *rest = stage.get_submodule("convs").children()
            assert isinstance(first, _ConvNorm)
            joined = upsampled_and_convolved(features[-1], upsample, skips.pop(), first.conv)
            joined = first.nonlin(first.norm(joined))
            for block in rest:
                joined = block(joined)
            features.append(joined)
        return features[:0:-1]


def _stack(
    residual: bool,
    depth: int,
    widths: tuple[int, int],
    kernel: Size,
    stride: Size | int,
    style: BlockStyle,
) -> nn.Sequential:
    """Blocks in a row, of which the first changes the width and takes the stride."""
    block = _ResidualBlock if residual else _ConvNorm
    rest = [block((widths[1], widths[1]), kernel, 1, style) for _ in range(depth - 1)]
    stage = nn.Sequential()
    stage.add_module(
        "blocks" if residual else "convs",
        nn.Sequential(block(widths, kernel, stride, style), *rest),
    )
    return stage


class _ResidualBlock(nn.Module):
    def __init__(
        self, widths: tuple[int, int], kernel: Size, stride: Size | int, style: BlockStyle
    ) -> None:
        super().__init__()
        self.conv1 = _ConvNorm(widths, kernel, stride, style)
        self.conv2 = _ConvNorm((widths[1], widths[1]), kernel, 1, style, linear=True)
        self.skip = nn.Sequential()
        if isinstance(stride, tuple) and math.prod(stride) > 1:
            self.skip.append(_layer_class("AvgPool", kernel)(stride, stride))
        if widths[0] != widths[1]:
            point = (1,) * len(kernel)
            self.skip.append(_ConvNorm(widths, point, 1, style, linear=True, bias=False))
        self.nonlin = nn.LeakyReLU(style.negative_slope, inplace=True)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.nonlin(self.conv2(self.conv1(features)) + self.skip(features))


class _ConvNorm(nn.Module):
    """Convolution, normalisation and, unless `linear`, a leaky ReLU."""

    def __init__(
        self,
        widths: tuple[int, int],
        kernel: Size,
        stride: Size | int,
        style: BlockStyle,
        *,
        linear: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        padding = tuple((length - 1) // 2 for length in kernel)
        self.conv = _layer_class("Conv", kernel)(
            *widths, kernel, stride, padding, bias=bias and style.conv_bias
        )
        self.norm = (
            InstanceNorm(widths[1], style.norm_eps, overwrite=True)
            if style.norm == "instance"
            else _layer_class("BatchNorm", kernel)(widths[1], style.norm_eps)
        )
        self.nonlin = nn.Identity() if linear else nn.LeakyReLU(style.negative_slope, inplace=True)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.nonlin(self.norm(self.conv(features)))


def _layer_class(name: str, kernel: Size) -> type[nn.Module]:
    """Such as nn.Conv2d or nn.Conv3d, by the kernel's number of axes."""
    name = f"{name}{len(kernel)}d"
    return Conv3d if name == "Conv3d" else getattr(nn, name)


class Conv3d(nn.Conv3d):
    """For a batch of one, torch gives a first layer or a head to a fallback that is five to ten
    times slower, and that loses the channels-last layout.
    """

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Differs from torch's only for channels-last float32 inference on a CPU."""
        if not _is_float32_inference_on_cpu(features):
            return super().forward(features)
        if self.in_channels == 1 and self.stride[-1] >= max(2, features.shape[-1]):
            # With AVX-512, oneDNN sums one channel wrongly where a stride leaves the last axis one
            # voxel long. In float32, torch's own layer may call it too.
            bias = None if self.bias is None else self.bias.double()
            return self._conv_forward(features.double(), self.weight.double(), bias).float()
        if self.kernel_size == self.stride == (1, 1, 1):
            result = torch.bmm(
                self.weight.flatten(1).expand(len(features), -1, -1), features.flatten(2)
            )
            if self.bias is not None:
                result += self.bias[:, None]
            return result.unflatten(2, features.shape[2:])
        padding = tuple(map(int, self.padding))
        return torch.mkldnn_convolution(
            features, self.weight, self.bias, padding, self.stride, self.dilation, self.groups
        )


def _is_float32_inference_on_cpu(features: torch.Tensor) -> bool:
    return (
        features.device.type == "cpu"
        and features.dtype == torch.float32
        and features.stride(1) == 1
        and torch.is_inference_mode_enabled()
        and not _autocasts_on_cpu()
        and torch.backends.mkldnn.is_available()
    )


def _autocasts_on_cpu() -> bool:
    # The last torch for Intel Macs, 2.2, has only the older function.
    if torch.__version__ < "2.4":
        return torch.is_autocast_cpu_enabled()
    return torch.is_autocast_enabled("cpu")
