"""Alignment, mirroring and blending, with networks whose right answer is known."""

import numpy as np
import pytest
import torch
from batchgeneratorsv2.transforms.utils.deep_supervision_downsampling import (
    DownsampleSegForDSTransform,
)
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.inference import sliding_window_prediction as nnunet
from skimage.transform import resize

from holistic_consistency.errors import ModelError
from holistic_consistency.inference.devices import Device
from holistic_consistency.inference.passes import flips_of, predict_tile
from holistic_consistency.inference.predictor import Predictor
from holistic_consistency.inference.resampling import (
    resample_image,
    sample_linearly,
    source_positions,
)
from holistic_consistency.inference.tiles import blend_tiles, gaussian_weights, tile_origins
from holistic_consistency.models.model import Head, Network
from holistic_consistency.models.preprocessing import Interpolation, Preprocessing

CPU = Device("cpu", torch.float32, False, "")
shapes = st.tuples(*[st.integers(2, 14)] * 3)


class Stub(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.outputs, self.calls = outputs, 0

    def forward(self, tiles, dropout_seed):
        self.calls += 1
        return self.outputs(tiles)


@pytest.mark.parametrize("mirror_axes", [(), (2,), (0, 1, 2)])
@pytest.mark.parametrize("stride", [(2, 2, 2), (1, 4, 4), (2, 4, 8)])
def test_a_head_that_learned_nnunets_targets_lands_on_its_model(stride, mirror_axes):
    shrink = DownsampleSegForDSTransform([[1 / step for step in stride]])
    stub = Stub(
        lambda tiles: [tiles.clone(), shrink(segmentation=tiles[0])["segmentation"][0][None]]
    )
    network = Network(0, "stub", stub, (Head.on_shrunken_labels(1, stride),))
    # Linear upsampling gives a slope back exactly, unless it is shifted.
    slope = torch.from_numpy(np.tensordot([1.0, 3, 7], np.indices((16, 16, 24)), 1)).float()[None]
    own, head = predict_tile(slope, network, CPU, flips_of(mirror_axes))
    inner = (0, *(slice(step, -step) for step in stride))
    torch.testing.assert_close(own, slope)
    torch.testing.assert_close(head[inner], slope[inner])
    assert stub.calls == 2 ** len(mirror_axes)


@given(st.integers(0, 300), st.integers(4, 130), st.sampled_from([0.5, 0.8]))
def test_tiles_start_where_nnunets_do(extra, patch, step):
    theirs = nnunet.compute_steps_for_sliding_window((patch + extra,), (patch,), step)
    assert tile_origins(patch + extra, patch, step) == theirs[0]


@pytest.mark.parametrize("patch", [(40, 56, 40), (7, 12, 9), (56, 40)])
def test_the_gaussian_is_nnunets(patch):
    theirs = nnunet.compute_gaussian(patch, 1 / 8, 10, device=torch.device("cpu"))
    torch.testing.assert_close(gaussian_weights(patch), theirs.float(), rtol=1e-3, atol=0)


@given(shapes, st.sampled_from([(4, 6, 8), (6, 4)]))
def test_blending_tiles_of_a_scan_gives_the_scan(shape, patch):
    voxels = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(blend_tiles(voxels, patch, 0.5, lambda tile: [tile])[0], voxels)


@given(shapes, shapes)
def test_resampling_is_scikit_images(old, new):
    voxels = np.random.default_rng(0).random(old, np.float32)
    cubic = resample_image(torch.from_numpy(voxels), new, Interpolation(3), None)
    positions = [source_positions(a, b, 1) for a, b in zip(old, new, strict=True)]
    for order, ours in ((3, cubic), (1, sample_linearly(torch.from_numpy(voxels), positions))):
        theirs = resize(voxels.astype(float), new, order, mode="edge", anti_aliasing=False)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def predictor(device):
    steps = Preprocessing(channels=(), spacing=(1, 1, 1), patch_size=(4, 4, 4))
    return Predictor(torch.ones(1, 4, 4, 6), steps, [()], device, lambda: None)


def test_half_precision_that_overflows_is_redone_in_float32():
    weight = torch.full((1, 1, 1, 1, 1), 1e5)
    network = Network(
        0, "stub", Stub(lambda tiles: [torch.nn.functional.conv3d(tiles, weight)]), ()
    )
    half = predictor(Device("cpu", torch.float16, False, ""))
    torch.testing.assert_close(half.logits(network)[0], torch.full((1, 4, 4, 6), 1e5))
    assert half.device.dtype == torch.float32
    assert "overflowed" in half.warnings[0]


def test_nan_from_a_network_is_an_error():
    with pytest.raises(ModelError, match="NaN"):
        predictor(CPU).logits(Network(0, "stub", Stub(lambda tiles: [tiles * torch.nan]), ()))
