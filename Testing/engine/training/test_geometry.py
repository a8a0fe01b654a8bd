"""Labels must stay on their voxels through planning, preparation, augmentation and shrinking."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from holistic_consistency.engine.training.batches import draw_patch
from holistic_consistency.engine.training.dataset import find_dataset
from holistic_consistency.engine.training.examples import prepare_example
from holistic_consistency.engine.training.fitting import shrunken, supervision_loss, training_device
from holistic_consistency.engine.training.options import TrainingOptions
from holistic_consistency.engine.training.planning import (
    MAX_PATCH_VOXELS,
    plan_model,
    plan_network,
    survey_case,
)
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.models.model import Head
from holistic_consistency.models.unet import UNet
from support.training_sets import BRIGHT, DARK, GRID, two_balls, write


def prepared(folder, stored, **choices):
    """The plan and examples for (voxels, labels, grid) cases."""
    for number, (voxels, labels, grid) in enumerate(stored):
        write(folder / "images" / f"{number}.nrrd", voxels, grid)
        write(folder / "labels" / f"{number}.nrrd", labels, grid)
    dataset, options = find_dataset(folder), TrainingOptions(**choices)
    surveys = [survey_case(case, options.orientation) for case in dataset.cases]
    plan = plan_model(dataset, surveys, options)
    return plan, [prepare_example(case, plan, folder) for case in dataset.cases]


def overlap(a, b):
    return float(2 * (a & b).sum() / (a.sum() + b.sum()))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(2, 600)] * 3), st.tuples(*[st.floats(0.3, 12)] * 3))
def test_any_plan_fits_its_network_and_has_two_sub_models(shape, spacing):
    patch, unet = plan_network(shape, spacing)
    assert math.prod(patch) <= MAX_PATCH_VOXELS
    assert len(unet.widths) >= 4
    coarsest = unet.stride_of(len(unet.widths) - 1)
    assert all(n % step == 0 and n > 2 * step for n, step in zip(patch, coarsest, strict=True))
    assert all(math.prod(stride) > 1 for stride in unet.strides[1:])


def test_a_small_scan_is_covered_and_thick_slices_are_halved_last():
    assert plan_network((35, 50, 35), (1, 1, 1))[0] == (40, 56, 40)
    _, unet = plan_network((24, 320, 320), (5, 0.7, 0.7))
    assert unet.kernels[0] == (1, 3, 3)
    assert unet.strides[1:4] == ((1, 2, 2), (1, 2, 2), (2, 2, 2))


@pytest.mark.parametrize("stride", [(2, 2, 2), (1, 4, 4), (2, 8, 4)])
def test_each_cell_learns_the_voxel_that_its_head_declares(stride):
    numbered = torch.arange(8 * 16 * 24).reshape(1, 8, 16, 24)
    head = Head.on_shrunken_labels(1, stride)
    declared = [slice(int(at), None, step) for at, step in zip(head.offset, stride, strict=True)]
    expected = numbered[(slice(None), *declared)]
    assert torch.equal(shrunken(numbered, expected.shape[1:]), expected)


def test_the_loss_trains_every_output():
    outputs = [torch.zeros(1, 2, n, n, n, requires_grad=True) for n in (8, 4, 2)]
    supervision_loss(outputs, torch.ones(1, 8, 8, 8, dtype=torch.long)).backward()
    assert all((logits.grad[:, 1] < 0).all() for logits in outputs)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1), (9, 1, 1)])
def test_the_smallest_patch_gets_true_gradients_in_the_training_precision(spacing):
    patch, shape = plan_network((2, 2, 2), spacing)
    torch.manual_seed(0)
    unet, voxels = UNet(shape, 1, 2), torch.randn(1, 1, *patch)
    kernels = [weights for weights in unet.parameters() if weights.ndim == 5]
    device, gradients = training_device("cpu"), []
    for precision in (device.precision, device.in_float32().precision):
        with precision():
            outputs = unet(voxels)
        loss = supervision_loss(outputs, (voxels[:, 0] > 0).long())
        gradients.append(torch.autograd.grad(loss, kernels))
    for fast, exact in zip(*gradients, strict=True):
        assert (fast - exact).norm() < 0.5 * exact.norm()


def test_labels_follow_a_scan_that_is_turned_padded_and_resampled(tmp_path):
    voxels, labels = two_balls(0)
    border = ((3, 0), (0, 1), (2, 5))
    fine = [np.pad(array.repeat(2, axis=1), border) for array in (voxels, labels)]
    grid = Grid(fine[0].shape, np.diag([1, 0.5, 1, 1]))
    turn = Reordering.to_orientation(grid, "PIL")
    other = (*map(turn.apply, fine), turn.apply_to_grid(grid))
    _, examples = prepared(tmp_path, [(voxels, labels, GRID)] * 2 + [other])
    plain, turned = (examples[n].read((slice(None),) * 3) for n in (0, 2))
    assert np.array_equal(turned[1], (labels == BRIGHT) + 2 * (labels == DARK))
    assert np.corrcoef(plain[0].ravel(), turned[0].ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("orientation", "mirror", "axis"), [("RAS", False, 2), ("RAS", True, 2), ("ASR", True, 0)]
)
def test_patches_keep_labels_on_voxels_and_mirror_only_if_asked(
    tmp_path, orientation, mirror, axis
):
    stored = [(*two_balls(0), GRID)]
    plan, (example,) = prepared(tmp_path, stored, orientation=orientation, mirror=mirror)
    assert plan.preprocessing.mirror_axes == ((axis,) if mirror else ())
    random, swapped = np.random.default_rng(0), set()
    for _ in range(30):
        voxels, classes = draw_patch(example, plan.preprocessing, random)
        assert classes.shape == plan.preprocessing.patch_size
        assert overlap(voxels[0] > voxels[0][classes == 1].median() / 2, classes == 1) > 0.9
        bright, dark = ((classes == n).nonzero()[:, axis].float().mean() for n in (1, 2))
        swapped.add(bool(bright > dark))
    assert swapped == {False, mirror}
