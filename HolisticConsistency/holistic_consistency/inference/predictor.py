"""One network over a whole scan."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from holistic_consistency.errors import ModelError
from holistic_consistency.inference.devices import Device
from holistic_consistency.inference.passes import Flip, predict_tile
from holistic_consistency.inference.tiles import blend_tiles
from holistic_consistency.models.model import Network, NetworkError
from holistic_consistency.models.preprocessing import Preprocessing


@dataclass
class Predictor:
    """`on_tile` is called after each tile. `warnings` collects what the user should know."""

    voxels: torch.Tensor
    steps: Preprocessing
    flips: list[Flip]
    device: Device
    on_tile: Callable[[], None]
    warnings: list[str] = field(default_factory=list)

    def logits(
        self, network: Network, *, dropout_seed: int | None = None, keep_flips: bool = False
    ) -> list[torch.Tensor]:
        """What `predict_tile` gives, blended over the scan. Never NaN or infinite."""

        def predict(tile: torch.Tensor) -> list[torch.Tensor]:
            outputs = predict_tile(
                tile,
                network,
                self.device,
                self.flips,
                dropout_seed=dropout_seed,
                keep_flips=keep_flips,
            )
            self.on_tile()
            return outputs

        patch = self.steps.patch_size
        try:
            self._place(network)
            with torch.inference_mode():
                voxels = self.voxels.to(self.device.name)
                outputs = blend_tiles(voxels, patch, self.steps.tile_step, predict)
        except NetworkError:
            if self.device == self.device.in_float32():
                raise
            problem = "The network can't run in half precision or the channels-last layout"
        else:
            if all(output.amax().isfinite() and output.amin().isfinite() for output in outputs):
                return outputs
            if self.device.dtype == torch.float32:
                raise ModelError(
                    f"The network {network.name} gave NaN or infinite outputs. Its weights are "
                    "damaged, or the scan's intensities are far from what it was trained on."
                )
            problem = "Half precision overflowed"
            del outputs
        finally:
            network.module.to("cpu")
        self.warnings.append(f"{problem}, so the run went on in float32.")
        self.device = self.device.in_float32()
        return self.logits(network, dropout_seed=dropout_seed, keep_flips=keep_flips)

    def _place(self, network: Network) -> None:
        """One network at a time is on the GPU, so that small cards suffice."""
        network.module.to(self.device.name)
        layout = self.device.memory_format(len(self.steps.patch_size))
        # Module.to would refuse a 3D network that also has 2D layers.
        for weight in network.module.parameters():
            if weight.ndim == len(self.steps.patch_size) + 2:
                weight.data = weight.data.to(memory_format=layout)
