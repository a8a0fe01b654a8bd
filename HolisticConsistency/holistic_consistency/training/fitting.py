"""Training one member of an ensemble."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from holistic_consistency.errors import ModelError
from holistic_consistency.inference.devices import Device, choose_device
from holistic_consistency.models.unet import UNet
from holistic_consistency.training.examples import Example
from holistic_consistency.training.loss import supervision_loss
from holistic_consistency.training.options import TrainingOptions
from holistic_consistency.training.patches import batches
from holistic_consistency.training.plan import Plan

_LEARNING_RATE = 5e-3
_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0


def training_device(requested: str) -> Device:
    # Channels-last speeds up prediction, but normalisation's backward pass is slower in it.
    return replace(choose_device(requested), channels_last=False)


def fit_member(
    plan: Plan,
    examples: Sequence[Example],
    options: TrainingOptions,
    seed: int,
    device: Device,
    on_step: Callable[[int, float], None],
) -> UNet:
    """`seed` sets the first weights, the order of cases and every patch."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        unet = UNet(plan.unet, len(plan.preprocessing.channels), len(plan.structures) + 1)
    unet.to(device.name).train()
    optimizer = torch.optim.AdamW(
        unet.parameters(), _LEARNING_RATE, betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: _share_of_learning_rate(step, options.steps)
    )
    scaler = torch.GradScaler(device.name, enabled=device.dtype == torch.float16)
    source = batches(examples, plan.preprocessing, options.batch_size, np.random.default_rng(seed))

    for step in range(1, options.steps + 1):
        voxels, classes = (tensor.to(device.name) for tensor in next(source))
        with device.precision():
            outputs = unet(voxels)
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
        on_step(step, loss.item())
    return unet.cpu().eval()


def _share_of_learning_rate(step: int, steps: int) -> float:
    """A short linear rise, then a linear fall to zero."""
    return min(1, (step + 1) / (_WARM_UP_SHARE * steps)) * (1 - step / steps)
