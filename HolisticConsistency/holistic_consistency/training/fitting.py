"""Training one member of an ensemble."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from holistic_consistency.errors import ModelError
from holistic_consistency.inference.devices import Device, choose_device
from holistic_consistency.training.batches import Batches
from holistic_consistency.training.checkpoint import Checkpoint
from holistic_consistency.training.examples import Example
from holistic_consistency.training.loss import supervision_loss
from holistic_consistency.training.plan import Plan

_LEARNING_RATE = 5e-3
_RESNET_LEARNING_RATE = 1e-3
_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0


def training_device(requested: str) -> Device:
    # Channels-last speeds up prediction, but the 3D network's backward pass is slower in it.
    return replace(choose_device(requested), channels_last=False)


def fit_member(
    plan: Plan,
    examples: Sequence[Example],
    *,
    steps: int,
    seed: int,
    device: Device,
    checkpoint_file: Path,
    on_step: Callable[[int, float], None],
) -> nn.Module:
    """`seed` sets the first weights, the order of cases and every patch.

    Goes on from `checkpoint_file` if it exists, and writes it from time to time.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        unet = plan.new_network()
    # Batch normalisation, which the 2D network has, does gain from channels-last.
    layout = replace(device, channels_last=not plan.unet and device.name != "mps").memory_format(2)
    unet.to(device.name, memory_format=layout).train()  # type: ignore[call-overload]
    rate = _LEARNING_RATE if plan.unet else _RESNET_LEARNING_RATE
    optimizer = torch.optim.AdamW(
        unet.parameters(), rate, betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY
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

    for step in range(checkpoint.restore() + 1, steps + 1):
        voxels, classes = (tensor.to(device.name) for tensor in batches.draw())
        with device.precision():
            outputs = unet(voxels.contiguous(memory_format=layout))
        loss = supervision_loss(outputs, classes)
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


def _share_of_learning_rate(step: int, steps: int) -> float:
    """A short linear rise, then a linear fall to zero."""
    return min(1, (step + 1) / (_WARM_UP_SHARE * steps)) * (1 - step / steps)
