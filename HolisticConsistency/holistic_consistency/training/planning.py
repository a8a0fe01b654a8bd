"""Choosing the spacing, the patch and the network from the data."""

import math
from collections.abc import Sequence

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.pictures import is_picture
from holistic_consistency.models.preprocessing import Channel, Preprocessing
from holistic_consistency.models.unet import UNetShape
from holistic_consistency.training.dataset import Dataset
from holistic_consistency.training.encoder import read_encoder
from holistic_consistency.training.options import (
    PATCHES_IN_A_BATCH,
    PICTURE_SIZE,
    PICTURES_IN_A_BATCH,
    TrainingOptions,
)
from holistic_consistency.training.plan import Plan
from holistic_consistency.training.structures import structures_of
from holistic_consistency.training.survey import CaseSurvey

MAX_PATCH_VOXELS = 96**3
_WIDTHS = (16, 32, 48, 64, 96)
# Four stages give two side outputs, so that even one member has something to disagree with.
_MIN_STAGES = 4
# Stages beyond those are added only while that leaves this many cells.
_CELLS_AFTER_HALVING = 4
# Smaller scans are padded. On a CPU, torch's bfloat16 weight gradients are garbage at a depth of 2.
_FEWEST_CELLS = 3
# ImageNet's means and deviations, which its encoders expect.
_COLOURS = tuple(
    Channel(name, "fixed-rgb", mean=mean, std=std, takes_grey=True)
    for name, mean, std in (("red", 0.485, 0.229), ("green", 0.456, 0.224), ("blue", 0.406, 0.225))
)


def plan_model(dataset: Dataset, surveys: Sequence[CaseSurvey], options: TrainingOptions) -> Plan:
    if other := next((s for s in surveys if s.is_flat != surveys[0].is_flat), None):
        flat, deep = (other, surveys[0]) if other.is_flat else (surveys[0], other)
        raise InputError(
            f"{flat.case.images[0]} is a single slice, but {deep.case.images[0]} is a 3D scan. "
            "Train on one kind."
        )
    return (_plan_2d if surveys[0].is_flat else _plan_3d)(dataset, surveys, options)


def _plan_2d(dataset: Dataset, surveys: Sequence[CaseSurvey], options: TrainingOptions) -> Plan:
    is_colour = _is_colour(dataset, surveys)
    if is_colour and options.ct:
        raise InputError(f"{dataset.folder} holds colour pictures, not CT. Leave --ct out.")
    return Plan(
        name=options.name or dataset.folder.resolve().name,
        structures=structures_of(dataset, surveys, options),
        preprocessing=Preprocessing(
            channels=_COLOURS if is_colour else _plan_channels(dataset, surveys, options.ct),
            spacing=(),
            patch_size=(options.size or PICTURE_SIZE,) * 2,
            resize=True,
            crop_to_nonzero=False,
            mirror_axes=(0, 1) if options.mirror else (),
        ),
        batch_size=options.batch_size or PICTURES_IN_A_BATCH,
        encoder=read_encoder(options.encoder) if options.encoder else None,
    )


def _is_colour(dataset: Dataset, surveys: Sequence[CaseSurvey]) -> bool:
    """Whether each case is one 8-bit picture, and some have colour. Grey ones then count too."""
    return (
        all(
            s.is_8_bit and len(s.case.images) == 1 and is_picture(s.case.images[0]) for s in surveys
        )
        and any(len(survey.intensities) == len(_COLOURS) for survey in surveys)
        and len(dataset.channel_names or _COLOURS) == len(_COLOURS)
    )


def _plan_3d(dataset: Dataset, surveys: Sequence[CaseSurvey], options: TrainingOptions) -> Plan:
    if options.encoder or options.size:
        option = "--encoder" if options.encoder else "--size"
        raise InputError(
            f"{option} is for 2D pictures, and {dataset.folder} holds 3D scans. Leave it out."
        )
    structures = structures_of(dataset, surveys, options)
    spacing = np.median([survey.spacing for survey in surveys], axis=0)
    extent = np.median([np.multiply(survey.shape, survey.spacing) for survey in surveys], axis=0)
    patch, unet = plan_network(np.round(extent / spacing).tolist(), spacing.tolist())
    left_right = next(n for n, letter in enumerate(options.orientation[::-1]) if letter in "LR")
    return Plan(
        name=options.name or dataset.folder.resolve().name,
        structures=structures,
        preprocessing=Preprocessing(
            channels=_plan_channels(dataset, surveys, options.ct),
            spacing=tuple(spacing.tolist()),
            patch_size=patch,
            orientation=options.orientation,
            mirror_axes=(left_right,) if options.mirror else (),
        ),
        batch_size=options.batch_size or PATCHES_IN_A_BATCH,
        unet=unet,
        field_of_view=tuple(np.median([s.field_of_view for s in surveys], axis=0).tolist()),
    )


def plan_network(
    shape: Sequence[float], spacing: Sequence[float]
) -> tuple[tuple[int, ...], UNetShape]:
    """A patch that covers the typical scan, or as much of it as fits, and a U-Net for it."""
    wanted = np.maximum(shape, 1).astype(int)
    while True:
        unet = _unet_for(wanted, np.array(spacing))
        multiples = np.array(unet.stride_of(len(unet.widths) - 1))
        patch = np.maximum(np.ceil(wanted / multiples), _FEWEST_CELLS).astype(int) * multiples
        if math.prod(patch.tolist()) <= MAX_PATCH_VOXELS:
            return tuple(patch.tolist()), unet
        longest = np.argmax(np.where(wanted > 1, wanted * spacing, 0))
        wanted[longest] = int(0.97 * wanted[longest])


def _unet_for(shape: np.ndarray, spacing: np.ndarray) -> UNetShape:
    """Thick axes are neither convolved nor halved until the others have caught up with them."""
    kernels, strides = [], [np.ones(len(shape), int)]
    while True:
        fine = spacing < 2 * spacing.min()
        kernels.append(np.where(fine, 3, 1))
        halved = fine & (shape >= 2 * _CELLS_AFTER_HALVING)
        if len(kernels) < _MIN_STAGES:
            halved = halved if halved.any() else fine
        elif len(kernels) == len(_WIDTHS) or halved.sum() < 2:
            break
        strides.append(np.where(halved, 2, 1))
        shape, spacing = shape / strides[-1], spacing * strides[-1]
    return UNetShape(
        widths=_WIDTHS[: len(kernels)],
        kernels=tuple(tuple(kernel.tolist()) for kernel in kernels),
        strides=tuple(tuple(stride.tolist()) for stride in strides),
        encoder_depths=(2,) * len(kernels),
        decoder_depths=(2,) * (len(kernels) - 1),
    )


def _plan_channels(
    dataset: Dataset, surveys: Sequence[CaseSurvey], ct: bool
) -> tuple[Channel, ...]:
    count = len(dataset.channel_names or surveys[0].intensities)
    for survey in surveys:
        if len(survey.intensities) != count:
            raise InputError(
                f"The number of channels in {survey.case.images[0]} is {len(survey.intensities)}, "
                f"but the training set has {count}. Give every case the same channels."
            )
    names = dataset.channel_names or [f"channel {n}" for n in range(count)]
    samples = np.concatenate([survey.intensities for survey in surveys], axis=1)
    return tuple(
        _ct_channel(name, values) if ct or name.casefold() == "ct" else Channel(name)
        for name, values in zip(names, samples, strict=True)
    )


def _ct_channel(name: str, values: np.ndarray) -> Channel:
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    return Channel(name, "ct", False, low, high, float(values.mean()), float(values.std()))
