"""A 2D U-Net on a ResNet-18 encoder, whose layers have the names that ImageNet weights use."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn
from torch.nn import functional

from holistic_consistency.models.dropout import dropped

SUMMARY = "2D U-Net on a ResNet-18 encoder"
# Of each output before it is upsampled, finest first.
OUTPUT_STRIDES = (2, 4, 8, 16)
_ENCODER_WIDTHS = (64, 64, 128, 256, 512)
_DECODER_WIDTHS = (16, 32, 64, 128)


class ResNetUNet(nn.Module):
    """It takes [picture, channel, row, column], and has a head at each of OUTPUT_STRIDES."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.encoder = ResNetEncoder(channels)
        below = (*_DECODER_WIDTHS[1:], _ENCODER_WIDTHS[-1])
        self.decoder = nn.ModuleList(
            _DecoderStage(below[n], _ENCODER_WIDTHS[n], _DECODER_WIDTHS[n], classes)
            for n in reversed(range(len(_DECODER_WIDTHS)))
        )

    def forward(self, tiles: torch.Tensor, dropout_seed: int | None = None) -> list[torch.Tensor]:
        """Logits, finest first, all at the input's size."""
        return next(self.for_each_seed(tiles, [dropout_seed]))

    def for_each_seed(
        self, tiles: torch.Tensor, seeds: Sequence[int | None]
    ) -> Iterator[list[torch.Tensor]]:
        """As `forward`, for each dropout seed. The encoder runs once."""
        skips = self.encoder(tiles)
        return (self._decode(dropped(skips, seed), tiles) for seed in seeds)

    def _decode(self, skips: list[torch.Tensor], tiles: torch.Tensor) -> list[torch.Tensor]:
        features, outputs = skips.pop(), []
        for stage in self.decoder:
            features = stage(features, skips.pop())
            logits = stage.get_submodule("head")(features).float().contiguous()
            outputs.append(_stretched(logits, tiles, "bilinear"))
        return outputs[::-1]


class ResNetEncoder(nn.Module):
    """ResNet-18 without its classifier."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        widths = _ENCODER_WIDTHS
        self.conv1, self.bn1 = _conv(channels, widths[0], 7, 2), nn.BatchNorm2d(widths[0])
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(widths[n - 1], widths[n]), _Block(widths[n], widths[n]))
            for n in range(1, len(widths))
        )

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        """Features at strides 2 to 32."""
        stages = [self.bn1(self.conv1(pictures)).relu_()]
        features = functional.max_pool2d(stages[0], 3, 2, 1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            features = layer(features)
            stages.append(features)
        return stages


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity() if stride == 1 else _conv_norm(inputs, outputs, 1, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()


class _DecoderStage(nn.Module):
    def __init__(self, below: int, skip: int, width: int, classes: int) -> None:
        super().__init__()
        self.below, self.skip = _conv_norm(below, width, 1), _conv_norm(skip, width, 1)
        self.first, self.second = _conv_norm(width, width, 3), _conv_norm(width, width, 3)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, below: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        joined = _stretched(self.below(below), skip, "nearest") + self.skip(skip)
        return self.second(self.first(joined.relu_()).relu_()).relu_()


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs))


def _stretched(features: torch.Tensor, like: torch.Tensor, mode: str) -> torch.Tensor:
    return functional.interpolate(features, like.shape[2:], mode=mode)
