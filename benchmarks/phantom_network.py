"""nnU-Net results folders whose networks segment the phantom, with weights set by formula.

The first 32 channels of every stage carry the phantom's sixteen waves, each as a positive and a
negative part. All other weights are random, and a little of them reaches the output, so folds
differ. Convolutions and norms cost what they cost in a trained network.
"""

import functools
import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import torch
from phantom import FAT_HU, MODEL_SPACING, WAVE_HU, WAVES, WAVES_OF_ORGAN, Phantom
from scipy import ndimage

FULL_WIDTH = (32, 64, 128, 256, 320)

# So large that the norms only subtract a mean, and don't blow a tile of plain fat up into organs.
_NORM_EPS = 100.0
_HU_RANGE = (-200, 400)
# A wave at full strength adds this to an organ's logit. The background's logit is constant.
_WAVE_LOGIT, _BACKGROUND_LOGIT = 20, 15
_RANDOM_SHARE, _BIAS_SPREAD = 0.05, 0.7
_WIRED = 2 * len(WAVES)
# For each of three layers, the taps that keep 0, 1 or 2 quarter cycles and drop the others.
_OUTER = ((0.25, 0.5, 0.25), (0.5, 0, -0.5), (-0.25, 0.5, -0.25))
_INNER = ((0.5, 0, 0.5), (0.5, 0, -0.5), (0.5, 0, 0.5))
_KEEP, _SMOOTH = (0, 1, 0), (0.25, 0.5, 0.25)

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class PhantomNetwork:
    """`classes` counts background, and `patch` is a cube's side in voxels."""

    classes: int
    widths: tuple[int, ...] = FULL_WIDTH
    patch: int = 96
    folds: int = 1

    @property
    def name(self) -> str:
        """For its folder: it differs for any two."""
        widths = "-".join(map(str, self.widths))
        return f"{self.classes}classes_{widths}_patch{self.patch}_{self.folds}folds"

    def write(self, folder: Path) -> None:
        """As a trainer's folder, which nnU-Net loads too."""
        models = _nnunet_models()
        labels = {"background": 0} | {f"organ_{n}": n for n in range(1, self.classes)}
        models.write_nnunet(folder, self._plans(), folds=range(self.folds), labels=labels)
        for fold in range(self.folds):
            torch.manual_seed(fold)
            models.edit_checkpoint(folder, lambda saved: self._wire(saved["network_weights"]), fold)
        # It states the phantom's orientation, so that no timed run has to find that.
        (validation := folder / "fold_0" / "validation").mkdir()
        mask = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.uint8), np.eye(4))
        nibabel.save(mask, validation / "held_out.nii.gz")

    def central_tile(self, phantom: Phantom) -> tuple[torch.Tensor, np.ndarray]:
        """A batch of one, as the network takes it, and its labels."""
        coarse = replace(phantom, shape=phantom.model_shape, spacing=(MODEL_SPACING,) * 3)
        box = tuple(slice((n - self.patch) // 2, (n + self.patch) // 2) for n in coarse.shape)
        voxels, labels = (np.concatenate(part)[box] for part in zip(*coarse.slabs(), strict=True))
        tile = torch.from_numpy((voxels.clip(*_HU_RANGE) - FAT_HU) / WAVE_HU).float()
        return tile[None, None], labels

    def margins(self, folder: Path, phantom: Phantom) -> tuple[np.ndarray, np.ndarray]:
        """How far the best logit leads, well inside organs and background, in the central tile."""
        tile, labels = self.central_tile(phantom)
        network = stock_network(folder)
        with torch.inference_mode():
            best = network(tile)[0][0].topk(2, dim=0).values
        lead = (best[0] - best[1]).numpy()
        deep = ndimage.minimum_filter(labels, 5) == ndimage.maximum_filter(labels, 5)
        return lead[deep & (labels > 0)], lead[deep & (labels == 0)]

    def _plans(self) -> dict[str, Any]:
        stages = len(self.widths)
        plans: dict[str, Any] = _nnunet_models().make_plans(
            patch=(self.patch,) * 3,
            spacing=(MODEL_SPACING,) * 3,
            strides=[[1] * 3] + [[2] * 3] * (stages - 1),
            normalizations=("CTNormalization",),
        )
        plans["dataset_name"] = "Dataset900_Phantom"
        configuration = plans["configurations"]["3d_fullres"]
        configuration["median_image_size_in_voxels"] = [220, 220, 220]
        configuration["architecture"]["arch_kwargs"].update(
            features_per_stage=list(self.widths),
            n_conv_per_stage_decoder=[2] * (stages - 1),
            norm_op_kwargs={"eps": _NORM_EPS, "affine": True},
        )
        low, high = _HU_RANGE
        plans["foreground_intensity_properties_per_channel"]["0"] = {
            "mean": FAT_HU,
            "std": WAVE_HU,
            "percentile_00_5": low,
            "percentile_99_5": high,
        }
        return plans

    def _wire(self, weights: Weights) -> None:
        """In place, because a checkpoint holds each tensor under several names."""
        for name, tensor in weights.items():
            if name.endswith("norm.weight"):
                tensor.fill_(_NORM_EPS**0.5)
        first = weights["encoder.stages.0.0.convs.0.conv.weight"]
        filters = torch.stack(_wave_filters(_OUTER))
        first[:, 0] = torch.cat([filters, -filters])
        # The coarsest head stays random, as nnU-Net leaves it untrained.
        for level in range(len(self.widths) - 2):
            stage = len(self.widths) - 2 - level
            down, up = (
                [weights[f"{path}.convs.{n}.conv.weight"] for n in (0, 1)]
                for path in (f"encoder.stages.{level}.0", f"decoder.stages.{stage}")
            )
            if level == 0:
                _connect(down[1], _wave_filters(_INNER))
                _connect(up[0], _wave_filters(_OUTER), skip=True)
                _connect(up[1], _same_filters(_SMOOTH), strength=True)
            else:
                # These taps put each cell on the voxel where nnU-Net would have supervised it.
                taps = (0, 0, 1) if level == 1 else (0, 0.5, 0.5)
                _connect(down[0], _same_filters(taps), strength=level == 1)
                _connect(down[1], _same_filters(_SMOOTH if level == 1 else _KEEP))
                _connect(up[0], _same_filters(_KEEP), skip=True)
                _connect(up[1], _same_filters(_KEEP))
            head = f"decoder.seg_layers.{stage}"
            _set_head(weights[f"{head}.weight"], weights[f"{head}.bias"])


def stock_network(folder: Path) -> torch.nn.Module:
    """The first fold as nnU-Net builds it, giving all its heads."""
    saved = torch.load(folder / "fold_0" / "checkpoint_final.pth", weights_only=False)
    made = saved["init_args"]
    network = _nnunet_models().nnunet_network(made["plans"], made["dataset_json"], "3d_fullres")
    network.load_state_dict(saved["network_weights"])
    return network.eval()


def _nnunet_models() -> Any:
    """The tests' way of having nnU-Net build a network. It takes seconds to import."""
    sys.path.append(str(Path(__file__).parents[1] / "Testing"))
    return importlib.import_module("support.nnunet_models")


def _cube(taps: Sequence[Sequence[float]]) -> torch.Tensor:
    return torch.from_numpy(functools.reduce(np.multiply.outer, np.array(taps, np.float32)))


def _wave_filters(taps: Sequence[Sequence[float]]) -> list[torch.Tensor]:
    return [_cube([taps[quarters] for quarters in wave]) for wave in WAVES]


def _same_filters(taps: Sequence[float]) -> list[torch.Tensor]:
    return [_cube([taps] * 3)] * len(WAVES)


def _connect(
    weight: torch.Tensor, filters: list[torch.Tensor], *, skip: bool = False, strength: bool = False
) -> None:
    """Filter each wave, or with `strength` its absolute value. A `skip` is the second half."""
    weight[:_WIRED] *= _RANDOM_SHARE
    start = weight.shape[1] // 2 if skip else 0
    for wave, taps in enumerate(filters):
        for output, sign in ((wave, 1), (wave + len(WAVES), -1)):
            weight[output, start + wave] += sign * taps
            weight[output, start + wave + len(WAVES)] += sign * (taps if strength else -taps)


def _set_head(weight: torch.Tensor, bias: torch.Tensor) -> None:
    weight.normal_(std=1 / weight.shape[1] ** 0.5)
    weight[:, _WIRED:] *= 0.5
    for label in range(1, len(weight)):
        weight[label, list(WAVES_OF_ORGAN[label - 1])] += _WAVE_LOGIT
    bias.normal_(std=_BIAS_SPREAD)
    bias[0] = _BACKGROUND_LOGIT
