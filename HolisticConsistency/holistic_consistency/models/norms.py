"""Instance and group norms that stay accurate in a processor's fast channels-last layout.

There, torch's own adds up a whole tile's squares in float32, and can be off by some percent.
"""

import torch
from torch import nn
from torch.nn import functional


class GroupNorm(nn.GroupNorm):
    """Torch's, of any number of axes. One that may `overwrite` its input needs half the memory."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        overwrite: bool = False,
    ) -> None:
        super().__init__(num_groups, num_channels, eps, affine)
        self.overwrite = overwrite

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        is_fast_path = features.device.type == "cpu" and torch.is_inference_mode_enabled()
        if not (is_fast_path and features.movedim(1, -1).is_contiguous()):
            return functional.group_norm(
                features, self.num_groups, self.weight, self.bias, self.eps
            )
        result = features if self.overwrite else torch.empty_like(features)
        for tile, out in zip(features.movedim(1, -1), result.movedim(1, -1), strict=True):
            mean, variance = self._statistics(tile)
            outs = out.view(-1, self.num_channels), mean.new_empty(0), mean.new_empty(0)
            given = tile.view(-1, self.num_channels), self.weight, self.bias, mean, variance
            torch.native_batch_norm(*given, False, 0, self.eps, out=outs)
        return result

    def _statistics(self, tile: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each channel's mean and variance, from those of every column, whose sums are short."""
        columns = tile.view(-1, tile.shape[-2] * self.num_channels)
        # Running statistics, if only dummies, make the results float32.
        running = torch.zeros(2, columns.shape[1])
        found = torch.batch_norm_update_stats(columns, running[0], running[1], 0)
        means, variances = (part.view(tile.shape[-2], self.num_groups, -1) for part in found)
        between, mean = torch.var_mean(means, dim=(0, 2), correction=0)
        variance, width = between + variances.mean(dim=(0, 2)), means.shape[2]
        return mean.repeat_interleave(width), variance.repeat_interleave(width)


class InstanceNorm(GroupNorm):
    """With no running statistics."""

    def __init__(
        self, channels: int, eps: float = 1e-5, *, affine: bool = True, overwrite: bool = False
    ) -> None:
        super().__init__(channels, channels, eps, affine, overwrite=overwrite)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if features.device.type == "cpu":
            # The same sums, but only this form keeps the channels-last layout.
            return super().forward(features)
        return functional.instance_norm(features, weight=self.weight, bias=self.bias, eps=self.eps)
