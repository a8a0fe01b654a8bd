"""Training one member of an ensemble."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from holistic_consistency.core.errors import ModelError, StorageError
from holistic_consistency.core.files import FORMAT, atomic_write, check_format
from holistic_consistency.engine.predict.devices import Device, choose_device, has_native_bfloat16
from holistic_consistency.engine.training.batches import Batches
from holistic_consistency.engine.training.examples import Example
from holistic_consistency.engine.training.plan import Plan

SECONDS_BETWEEN_SAVES = 60
_LEARNING_RATE = 5e-3
_WIDE_LEARNING_RATE = 1e-3
_FINE_TUNING_SHARE = 0.2
# A wider network than ours has smaller weights, which the same step would upset.
_WIDEST = 96
_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0
# Cells along an axis of the coarsest stage.
_THINNEST = 3


def fit_member(
    plan: Plan,
    examples: Sequence[Example],
    *,
    steps: int,
    seed: int,
    member: int = 0,
    device: Device,
    checkpoint_file: Path,
    on_step: Callable[[int, float], None],
) -> nn.Module:
    """`seed` sets the first weights, the order of cases and every patch.

    Goes on from `checkpoint_file` if it exists, and writes it from time to time.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        unet = plan.new_network(member)
    # Batch normalisation, which the 2D network has, does gain from channels-last.
    layout = replace(device, channels_last=not plan.unet and device.name != "mps").memory_format(2)
    unet.to(device.name, memory_format=layout).train()  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(
        unet.parameters(), _learning_rate(plan), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: _share_of_learning_rate(step, steps)
    )
    scaler = torch.GradScaler(device.name, enabled=device.dtype == torch.float16)
    batches = Batches(examples, plan.preprocessing, plan.batch_size, seed)
    checkpoint = Checkpoint(
        checkpoint_file,
        {
            "network": unet,
            "optimizer": optimizer,
            "schedule": schedule,
            "scaler": scaler,
            "batches": batches,
        },
    )

    supervised = [0, *sorted(head.output for head in plan.heads)]
    for step in range(checkpoint.restore() + 1, steps + 1):
        voxels, classes = (tensor.to(device.name) for tensor in batches.draw())
        with device.precision():
            outputs = unet(voxels.contiguous(memory_format=layout))
        loss = supervision_loss([outputs[n] for n in supervised], classes)
        if not math.isfinite(loss.item()):
            raise ModelError(
                f"Training with seed {seed} failed at step {step}: the loss became {loss.item()}. "
                "No model was written. Check the scans for extreme values, or try another seed."
            )
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(unet.parameters(), _MAX_GRADIENT_NORM)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
        checkpoint.save_if_due(step)
        on_step(step, loss.item())
    return unet.cpu().eval()


def training_device(requested: str) -> Device:
    """Without channels-last, in which the 3D network's backward pass is slower."""
    device = replace(choose_device(requested), channels_last=False)
    if device.name == "cpu" and has_native_bfloat16():
        return replace(device, dtype=torch.bfloat16)
    return device


def fit_for(device: Device, plan: Plan) -> Device:
    """On a CPU, torch's bfloat16 gradient of a 3D convolution is garbage for a very thin input."""
    patch = plan.preprocessing.patch_size
    if device.dtype == torch.bfloat16 and plan.unet and len(patch) == 3:
        strides = plan.unet.stride_of(len(plan.unet.widths) - 1)
        if any(length < _THINNEST * stride for length, stride in zip(patch, strides, strict=True)):
            return replace(device, dtype=torch.float32)
    return device


class Checkpoint:
    """An unfinished member. Each of the `parts` has `state_dict` and `load_state_dict`."""

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self._path, self._parts, self._saved_at = path, parts, time.monotonic()

    def restore(self) -> int:
        """The number of steps that were done."""
        if not self._path.exists():
            return 0
        try:
            content = torch.load(self._path, map_location="cpu", weights_only=True)
            check_format(self._path, content["format"])
            for name, part in self._parts.items():
                # The gradient scaler has no state on a device that needs none.
                if content[name]:
                    part.load_state_dict(content[name])
            return int(content["step"])
        except StorageError:
            raise
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise StorageError(
                f"{self._path} is damaged. Remove it, and that member starts again."
            ) from error

    def save_if_due(self, step: int) -> None:
        """At most once in `SECONDS_BETWEEN_SAVES`. `step` is the number of steps done."""
        if time.monotonic() - self._saved_at < SECONDS_BETWEEN_SAVES:
            return
        states = {name: part.state_dict() for name, part in self._parts.items()}
        with atomic_write(self._path) as temporary, temporary.open("wb") as file:
            torch.save({"format": FORMAT, "step": step, **states}, file)
        self._saved_at = time.monotonic()


def shrunken(classes: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """[batch, ...] classes on a head's grid, as `Head.on_shrunken_labels` expects."""
    cells = functional.interpolate(classes[:, None].float(), tuple(shape), mode="nearest-exact")
    return cells[:, 0].long()


def supervision_loss(outputs: Sequence[torch.Tensor], classes: torch.Tensor) -> torch.Tensor:
    """Outputs come finest first, and each counts half as much as the one before."""
    weights = [0.5**level for level in range(len(outputs))]
    losses = [
        weight * _dice_and_cross_entropy(logits.float(), shrunken(classes, logits.shape[2:]))
        for weight, logits in zip(weights, outputs, strict=True)
    ]
    return torch.stack(losses).sum() / sum(weights)


def _dice_and_cross_entropy(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    log_probabilities = logits.log_softmax(dim=1)
    probabilities = log_probabilities.exp()
    truth = torch.zeros_like(logits).scatter_(1, classes[:, None], 1)
    # Pooled over the batch, since one patch often lacks a structure.
    axes = (0, *range(2, logits.ndim))
    dice = (2 * (probabilities * truth).sum(axes) + 1) / ((probabilities + truth).sum(axes) + 1)
    return functional.nll_loss(log_probabilities, classes) + 1 - dice[1:].mean()


def _learning_rate(plan: Plan) -> float:
    is_narrow = plan.unet and max(plan.unet.widths) <= _WIDEST
    rate = _LEARNING_RATE if is_narrow else _WIDE_LEARNING_RATE
    return rate * _FINE_TUNING_SHARE if plan.starts else rate


def _share_of_learning_rate(step: int, steps: int) -> float:
    """A short linear rise, then a linear fall to zero."""
    return min(1, (step + 1) / (_WARM_UP_SHARE * steps)) * (1 - step / steps)
