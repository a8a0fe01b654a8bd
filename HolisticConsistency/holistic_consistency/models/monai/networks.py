"""MONAI's SegResNet, SegResNetDS and DynUNet, returning all their heads.

Attributes are named as MONAI's are, less the `.conv` that it wraps round a convolution. A wrong
argument raises TypeError or ValueError.
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from holistic_consistency.models.dropout import drop_channels
from holistic_consistency.models.encoder_decoder import EncoderDecoder, in_turn
from holistic_consistency.models.monai.recipe import Architecture, per_axis
from holistic_consistency.models.norms import GroupNorm, InstanceNorm
from holistic_consistency.models.unet import Conv3d, Size

_MAX_STAGES, _MAX_BLOCKS = 12, 64
_ACTIVATIONS: dict[str, Callable[..., nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leakyrelu": partial(nn.LeakyReLU, inplace=True),
    "prelu": nn.PReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "swish": nn.SiLU,
    "mish": nn.Mish,
}


class MonaiNetwork(EncoderDecoder):
    """`strides` lead from each stage to the next. `output_layers` are named finest first."""

    strides: list[Size]
    output_layers: list[str]
    # Above 0 where it drops channels as it did in training.
    own_dropout = 0.0

    def stride_of(self, output: int) -> Size:
        """How many voxels one cell of that stage spans, along each axis."""
        return tuple(math.prod(step[axis] for step in self.strides[:output]) for axis in range(3))


def network_of(architecture: Architecture, heads: int) -> MonaiNetwork:
    """`heads` is for a DynUNet, whose configuration may switch them off for inference."""
    sizes, arguments = (architecture.inputs, architecture.outputs), architecture.arguments
    if architecture.name == "DynUNet":
        return DynUNet(*sizes, arguments, heads)
    return (SegResNet if architecture.name == "SegResNet" else SegResNetDS)(*sizes, arguments)


class SegResNet(MonaiNetwork):
    """It has no side outputs."""

    def __init__(self, inputs: int, outputs: int, arguments: dict[str, Any]) -> None:
        super().__init__()
        down, up = _depths(arguments["blocks_down"], arguments["blocks_up"])
        group = ["group", {"num_groups": arguments["num_groups"]}]
        style = _Style(group if arguments["norm_name"] else arguments["norm"], arguments["act"])
        widths = [arguments["init_filters"] * 2**level for level in range(len(down))]
        self.strides, self.output_layers = [(2, 2, 2)] * len(up), ["conv_final.2"]
        self.own_dropout = float(arguments["dropout_prob"])
        if not 0 <= self.own_dropout < 1:
            raise ValueError("dropout_prob must be from 0 to under 1")
        self.convInit = _conv(inputs, widths[0])
        self.down_layers = nn.ModuleList(
            nn.Sequential(
                _conv(width // 2, width, stride=2) if level else nn.Identity(),
                *(_PreActivated(width, 3, style, "act") for _ in range(depth)),
            )
            for level, (width, depth) in enumerate(zip(widths, down, strict=True))
        )
        self.up_layers, self.up_samples = nn.ModuleList(), nn.ModuleList()
        for width, depth in zip(widths[-2::-1], up, strict=True):
            blocks = (_PreActivated(width, 3, style, "act") for _ in range(depth))
            self.up_layers.append(nn.Sequential(*blocks))
            deconv = nn.ConvTranspose3d(width, width, 2, 2)
            upsample = _upsampling(arguments["upsample_mode"], deconv)
            self.up_samples.append(nn.Sequential(_conv(2 * width, width, 1), upsample))
        last = _conv(widths[0], outputs, 1, bias=True)
        self.conv_final = nn.Sequential(style.norm(widths[0]), style.activation(), last)

    def encode(self, tiles: torch.Tensor) -> list[torch.Tensor]:
        return in_turn(self.down_layers, self.convInit(tiles))

    def decode(self, skips: list[torch.Tensor]) -> list[torch.Tensor]:
        features = skips.pop()
        for upsample, blocks in zip(self.up_samples, self.up_layers, strict=True):
            features = blocks(upsample(features) + skips.pop())
        return [self.conv_final(features)]

    def for_each_seed(
        self, tiles: torch.Tensor, seeds: Sequence[int | None]
    ) -> Iterator[list[torch.Tensor]]:
        if not self.own_dropout:
            yield from super().for_each_seed(tiles, seeds)
            return
        for seed in seeds:
            features = self.convInit(tiles)
            if seed is not None:
                generator = torch.Generator().manual_seed(seed)
                features = drop_channels(features, self.own_dropout, generator)
            yield self.decode(in_turn(self.down_layers, features))


class SegResNetDS(MonaiNetwork):
    """Its `dsdepth` finest stages have a head. With a `resolution`, thick axes shrink later."""

    def __init__(self, inputs: int, outputs: int, arguments: dict[str, Any]) -> None:
        super().__init__()
        down, up = _depths(arguments["blocks_down"], arguments["blocks_up"])
        style = _Style(arguments["norm"], arguments["act"], affine=True)
        widths = [arguments["init_filters"] * 2**level for level in range(len(down))]
        spacing = per_axis(arguments["resolution"] or 1, float)
        early = [math.floor(math.log2(max(spacing) / step)) for step in spacing]
        scales = [
            tuple(2 if level < count or level >= max(early) else 1 for count in early)
            for level in range(len(down))
        ]
        kernels = [tuple(2 * step - 1 for step in scale) for scale in scales]
        heads = min(max(1, arguments["dsdepth"]), len(up))
        self.strides = scales[:-1]
        self.output_layers = [f"up_layers.{len(up) - 1 - n}.head" for n in range(heads)]

        def blocks(level: int, depth: int) -> nn.Module:
            block = partial(_PreActivated, widths[level], kernels[level], style, "act1", "act2")
            return nn.Sequential(*(block() for _ in range(depth)))

        self.layers, self.up_layers = nn.ModuleList(), nn.ModuleList()
        self.conv_init = _conv(inputs, widths[0], kernels[0])
        for level, (width, kernel, scale) in enumerate(zip(widths, kernels, scales, strict=True)):
            downsample = (
                _conv(width, 2 * width, kernel, scale) if level < len(up) else nn.Identity()
            )
            self.layers.append(_named(blocks=blocks(level, down[level]), downsample=downsample))
        for level, depth in zip(reversed(range(len(up))), up, strict=True):
            width, scale = widths[level], scales[level]
            padding = tuple(step - 1 for step in scale)
            deconv = nn.ConvTranspose3d(
                2 * width,
                width,
                _three(kernels[level]),
                _three(scale),
                _three(padding),
                _three(padding),
                bias=False,
            )
            stage = _named(
                upsample=_upsampling(arguments["upsample_mode"], deconv),
                blocks=blocks(level, depth),
                head=_conv(width, outputs, 1, bias=True) if level < heads else nn.Identity(),
            )
            self.up_layers.append(stage)

    def encode(self, tiles: torch.Tensor) -> list[torch.Tensor]:
        features, skips = self.conv_init(tiles), []
        for blocks, downsample in map(nn.Module.children, self.layers):
            skips.append(blocks(features))
            features = downsample(skips[-1])
        return skips

    def decode(self, skips: list[torch.Tensor]) -> list[torch.Tensor]:
        features, logits = skips.pop(), []
        for upsample, blocks, head in map(nn.Module.children, self.up_layers):
            features = blocks(upsample(features) + skips.pop())
            if len(skips) < len(self.output_layers):
                logits.append(head(features))
        return logits[::-1]


class DynUNet(MonaiNetwork):
    """Its heads are returned at their own size, which MONAI's are not."""

    def __init__(self, inputs: int, outputs: int, arguments: dict[str, Any], heads: int) -> None:
        super().__init__()
        kernels, strides, back = (
            [per_axis(size) for size in arguments[name][: _MAX_STAGES + 1]]
            for name in ("kernel_size", "strides", "upsample_kernel_size")
        )
        if not 2 < len(strides) <= _MAX_STAGES or strides != [(1, 1, 1), *back]:
            raise ValueError("strides must be 1, followed by each upsample_kernel_size")
        usual = [min(2 ** (5 + level), 320) for level in range(len(strides))]
        widths = (arguments["filters"] or usual)[: len(strides)]
        style = _Style(arguments["norm_name"], arguments["act_name"])
        sizes = zip(itertools.pairwise([inputs, *widths]), kernels, strides, strict=True)
        stages = [_PostActivated(*size, style, residual=arguments["res_block"]) for size in sizes]
        self.input_block, self.bottleneck = stages[0], stages[-1]
        self.downsamples = nn.ModuleList(stages[1:-1])
        self.upsamples = nn.ModuleList(
            _named(
                transp_conv=nn.ConvTranspose3d(
                    widths[n + 1],
                    widths[n],
                    _three(back[n]),
                    _three(back[n]),
                    bias=arguments["trans_bias"],
                ),
                conv_block=_PostActivated((2 * widths[n], widths[n]), kernels[n + 1], 1, style),
            )
            for n in reversed(range(len(back)))
        )
        self.output_block = _conv(widths[0], outputs, 1, bias=True)
        self.deep_supervision_heads = nn.ModuleList(
            _conv(width, outputs, 1, bias=True) for width in widths[1:-1][:heads]
        )
        self.strides = back
        side = (f"deep_supervision_heads.{n}" for n in range(len(self.deep_supervision_heads)))
        self.output_layers = ["output_block", *side]

    def encode(self, tiles: torch.Tensor) -> list[torch.Tensor]:
        return in_turn([self.input_block, *self.downsamples, self.bottleneck], tiles)

    def decode(self, skips: list[torch.Tensor]) -> list[torch.Tensor]:
        features, logits = skips.pop(), []
        heads = [self.output_block, *self.deep_supervision_heads]
        for upsample, block in map(nn.Module.children, self.upsamples):
            features = block(torch.cat([upsample(features), skips.pop()], dim=1))
            if len(skips) < len(heads):
                logits.append(heads[len(skips)](features))
        return logits[::-1]


class _Style:
    """From MONAI's way to name a layer: a name, or a name and its arguments."""

    def __init__(self, norm: Any, activation: Any, *, affine: bool = False) -> None:
        self._norm, self._norm_options = _name_and_options(norm)
        name, options = _name_and_options(activation)
        if name not in _ACTIVATIONS:
            raise ValueError(f"the activation {name} is not one of {', '.join(_ACTIVATIONS)}")
        options.pop("inplace", None)
        self.activation = partial(_ACTIVATIONS[name], **options)
        self._affine = affine

    def norm(self, width: int) -> nn.Module:
        if self._norm in ("instance", "instance_nvfuser"):
            return InstanceNorm(width, **{"affine": self._affine} | self._norm_options)
        if self._norm == "group":
            return GroupNorm(num_channels=width, **self._norm_options)
        if self._norm in ("batch", "syncbatch"):
            return nn.BatchNorm3d(width, **self._norm_options)
        raise ValueError(f"the norm {self._norm} is not one of instance, group, batch")


class _PreActivated(nn.Module):
    """SegResNet's residual block. It has one activation for both halves, or one for each."""

    def __init__(self, width: int, kernel: Size | int, style: _Style, *activations: str) -> None:
        super().__init__()
        self.norm1, self.norm2 = style.norm(width), style.norm(width)
        self.conv1, self.conv2 = _conv(width, width, kernel), _conv(width, width, kernel)
        for name in activations:
            self.add_module(name, style.activation())
        self._activations = [self.get_submodule(activations[n]) for n in (0, -1)]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        first, second = self._activations
        halfway = self.conv1(first(self.norm1(features)))
        return self.conv2(second(self.norm2(halfway))) + features


class _PostActivated(nn.Module):
    """DynUNet's block."""

    def __init__(
        self,
        widths: tuple[int, int],
        kernel: Size,
        stride: Size | int,
        style: _Style,
        *,
        residual: bool = False,
    ) -> None:
        super().__init__()
        width, self._residual = widths[1], residual
        padding = tuple((a - b + 1) // 2 for a, b in zip(kernel, _three(stride), strict=True))
        if min(padding) < 0 or not all(length % 2 for length in kernel):
            raise ValueError("each kernel_size must be odd, and at least its stride less one")
        self.conv1 = Conv3d(*widths, _three(kernel), _three(stride), _three(padding), bias=False)
        self.conv2 = _conv(width, width, kernel)
        self.norm1, self.norm2, self.lrelu = (
            style.norm(width),
            style.norm(width),
            style.activation(),
        )
        reshapes = residual and (widths[0] != width or max(_three(stride)) > 1)
        self.conv3 = _conv(*widths, 1, stride) if reshapes else nn.Identity()
        self.norm3 = style.norm(width) if reshapes else nn.Identity()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        result = self.norm2(self.conv2(self.lrelu(self.norm1(self.conv1(features)))))
        return self.lrelu(result + self.norm3(self.conv3(features)) if self._residual else result)


def _three(size: Size | int) -> tuple[int, int, int]:
    first, second, third = (size,) * 3 if isinstance(size, int) else size
    return first, second, third


def _conv(
    inputs: int, outputs: int, kernel: Size | int = 3, stride: Size | int = 1, *, bias: bool = False
) -> nn.Module:
    padding = _three(tuple(length // 2 for length in _three(kernel)))
    return Conv3d(inputs, outputs, _three(kernel), _three(stride), padding, bias=bias)


def _named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def _upsampling(mode: str, deconv: nn.ConvTranspose3d) -> nn.Module:
    """That transposed convolution, or linear interpolation in its place."""
    if mode == "deconv":
        return _named(deconv=deconv)
    if mode != "nontrainable":
        raise ValueError(f"the upsample_mode {mode} is neither deconv nor nontrainable")
    widths = (deconv.in_channels, deconv.out_channels)
    return _named(
        preconv=nn.Identity() if widths[0] == widths[1] else _conv(*widths, 1),
        linear=nn.Upsample(scale_factor=deconv.stride, mode="trilinear"),
    )


def _depths(down: list[int], up: list[int] | None) -> tuple[list[int], list[int]]:
    up = up or [1] * (len(down) - 1)
    if not 1 < len(down) == len(up) + 1 <= _MAX_STAGES or max(*down, *up) > _MAX_BLOCKS:
        raise ValueError(
            f"blocks_down must list 2 to {_MAX_STAGES} stages and blocks_up one fewer, each of up "
            f"to {_MAX_BLOCKS} blocks"
        )
    return down, up


def _name_and_options(layer: Any) -> tuple[str, dict[str, Any]]:
    name, options = (layer, {}) if isinstance(layer, str) else layer
    return name.lower(), dict(options)
