"""From a scan and a model to a predictor, unless the run can't fit in memory."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from holistic_consistency.core.progress import Progress, StepCounter, part_of, silent
from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.predict import resampling
from holistic_consistency.engine.predict.devices import Device, choose_device
from holistic_consistency.engine.predict.means import MeanLogits
from holistic_consistency.engine.predict.memory import Shortcuts, check_memory
from holistic_consistency.engine.predict.passes import flips_of
from holistic_consistency.engine.predict.predictor import Predictor
from holistic_consistency.engine.predict.prepared_scan import (
    PreparedScan,
    model_shape,
    prepare_scan,
)
from holistic_consistency.engine.predict.tiles import tile_rows
from holistic_consistency.images.image import Image
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.model import Channel, Model, Preprocessing
from holistic_consistency.models.nnunet.loading import FirstStage, NnunetModel
from holistic_consistency.models.nnunet.plans import foreground_labels

# nnU-Net resamples what lies outside the nonzero part of the scan as a label of its own.
_OUTSIDE = -1


def prepare_second_stage(
    scan: Image, steps: Preprocessing, first: FirstStage, labels: np.ndarray
) -> PreparedScan:
    """`labels` is the first stage's mask, on the scan's grid."""
    if any(channel.nonzero_only for channel in steps.channels):
        # As one more channel, the mask joins the part that is normalised, as in nnU-Net.
        joined = replace(scan, voxels=np.concatenate([scan.voxels, labels[None]]))
        channels = (*steps.channels, Channel("mask", "none"))
        prepared = prepare_scan(joined, replace(steps, channels=channels))
    else:
        prepared = prepare_scan(scan, steps)

    seen = prepared.seen_part(labels).astype(np.int32)
    inside = ndimage.binary_fill_holes(prepared.seen_part(scan.voxels).any(axis=0))
    seen[(seen == 0) & ~inside] = _OUTSIDE
    old = [scan.grid.spacing[axis] for axis in prepared.reordering.axes]
    thick = resampling.thick_axis(first.interpolation, old, steps.spacing or old)
    shape = list(prepared.voxels.shape[1:])
    if thick is not None:
        in_plane = [seen.shape[axis] if axis == thick else shape[axis] for axis in range(3)]
        seen = _resampled_labels(seen, in_plane, first.interpolation.order)
    order = first.interpolation.order if thick is None else first.interpolation.order_z
    mask = torch.from_numpy(_resampled_labels(seen, shape, order))
    one_hot = [(mask == label)[None] for label in foreground_labels(first.model.labelling)]
    return replace(prepared, voxels=torch.cat([prepared.voxels[: len(steps.channels)], *one_hot]))


def _resampled_labels(labels: np.ndarray, shape: list[int], order: int) -> np.ndarray:
    """Each voxel takes the label that covers most of it, or of equals the nearest."""
    if list(labels.shape) == shape:
        return labels
    # Halfway between two labels the last bit decides, so these are nnU-Net's very sums.
    factors = 1 / np.divide(labels.shape, shape)
    zoom = partial(ndimage.zoom, zoom=factors, mode="nearest", grid_mode=True)
    nearest = zoom(labels, order=0)
    winners, best = nearest.copy(), np.zeros(shape)
    for label in np.unique(labels) if order else ():
        share = zoom((labels == label).view(np.uint8), order=order, output=float)
        np.minimum(share, 1, out=share)
        winners[(share > best) | ((share == best) & (nearest == label))] = label
        np.maximum(best, share, out=best)
    return winners


_FIRST_STAGE_SHARE = 0.2


def prepare(
    scan: Image, model: Model, device: Device, progress: Progress, *, mirror: bool, runs: int = 1
) -> tuple[Predictor, StepCounter]:
    """The counter expects each network to go over the scan `runs` times."""
    steps, shortcuts = model.preprocessing, Shortcuts(model.labelling.channels, device.exact)
    check_memory(model, model_shape(scan, steps), math.prod(scan.grid.shape), shortcuts, device)
    if isinstance(model, NnunetModel) and (first := model.first_stage):
        turned = replace(first.model.preprocessing, orientation=steps.orientation)
        coarse = replace(first.model, preprocessing=turned)
        share = part_of(progress, 0, _FIRST_STAGE_SHARE, "First stage: ")
        labels = ensemble_labels(scan, coarse, device, share, mirror=mirror)
        prepared = prepare_second_stage(scan, steps, first, labels)
        progress = part_of(progress, _FIRST_STAGE_SHARE, 1)
    else:
        prepared = prepare_scan(scan, steps, device.sums_on)
    flips = flips_of(steps.mirror_axes if mirror else ())
    rows = tile_rows(prepared.voxels.shape[1:], steps.patch_size, steps.tile_step)
    counter = StepCounter(progress, sum(map(len, rows)) * len(flips) * len(model.networks) * runs)
    return Predictor(prepared, model, flips, device, shortcuts, counter.advance), counter


def ensemble_labels(
    scan: Image, model: Model, device: Device, progress: Progress, *, mirror: bool
) -> np.ndarray:
    """The ensemble's mask and nothing else: no heads are run, and no postprocessing."""
    networks = tuple(replace(network, heads=()) for network in model.networks)
    predictor, counter = prepare(
        scan, replace(model, networks=networks), device, progress, mirror=mirror
    )
    counter.say("Segmenting")
    if len(networks) == 1:
        return predictor.label_maps(networks[0])[0][0]
    mean = MeanLogits(model.labelling, len(networks), predictor.shortcuts.mean_margin)
    for network in networks:
        predictor.stream_logits(network, mean.add)
    return predictor.labels_of(mean)


def plain_labels(model: Path, scan: Image, settings: Settings) -> np.ndarray:
    loaded = load_model(model, members=settings.members, allow_code=settings.allow_code)
    device = choose_device(settings.device, exact=settings.exact, half=loaded.half_precision)
    return ensemble_labels(scan, loaded, device, silent, mirror=settings.mirror)
