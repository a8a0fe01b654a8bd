"""A 3D convolution that avoids torch's slow choices on the CPU. The sums are the same."""

import torch
from torch import nn


class Conv3d(nn.Conv3d):
    """For a batch of one, torch gives a first layer or a head to a fallback that is five to ten
    times slower, and that loses the channels-last layout.
    """

    def forward(self, features: torch.Tensor) -> torch.Tensor:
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
