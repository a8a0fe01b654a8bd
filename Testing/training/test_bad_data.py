import shutil

import numpy as np
import pytest

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.training.ensemble import train_ensemble
from holistic_consistency.training.options import TrainingOptions
from support.training_sets import GRID, two_balls, write, write_nnunet_set, write_plain_set

VOXELS, LABELS = two_balls(0)
SCAN, MASK = "images/case1.nrrd", "labels/case1.nrrd"
FLIPPED = Grid(GRID.shape, np.diag([-1.0, 1, 1, 1]))
SLICE = Grid((1, *GRID.shape[1:]), GRID.affine)


def refusal(data, **options):
    out = data.with_name("model")
    with pytest.raises(InputError) as error:
        train_ensemble(data, out, TrainingOptions(**{"members": 1, "steps": 1, **options}))
    assert not out.exists()
    return str(error.value)


DAMAGE = {
    "is not a folder": shutil.rmtree,
    "is not a training set": lambda data: shutil.rmtree(data / "labels"),
    "holds no NIfTI": lambda data: [path.unlink() for path in data.glob("images/*")],
    "case1.nrrd has no scan": lambda data: (data / SCAN).unlink(),
    "case1.nrrd has no label map": lambda data: (data / MASK).unlink(),
    "2 files named case1": lambda data: write(data / "images/case1.mha", VOXELS),
    "case1.nrrd can't be read": lambda data: (data / SCAN).write_text("not an image"),
    "case1.nrrd differ in size": lambda data: write(data / MASK, LABELS, FLIPPED),
    "case1.nrrd has NaN": lambda data: write(data / SCAN, np.where(LABELS, np.nan, VOXELS)),
    "case1.nrrd is blank": lambda data: write(data / SCAN, 0 * VOXELS),
    "case1.nrrd is not a label map": lambda data: write(data / MASK, LABELS / 2),
    "whole numbers from 0": lambda data: write(data / MASK, -LABELS.astype(np.int16)),
    "case1.nrrd has 2 layers": lambda data: write(data / MASK, np.stack([LABELS] * 2)),
    "case1.nrrd is 2, but": lambda data: write(data / SCAN, np.stack([VOXELS] * 2)),
    "is empty": lambda data: [write(path, 0 * LABELS) for path in data.glob("labels/*")],
    "case1.nrrd is a single slice": lambda data: [
        write(data / SCAN, VOXELS[8:9], SLICE),
        write(data / MASK, LABELS[8:9], SLICE),
    ],
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_set_is_refused_before_anything_is_written(tmp_path, message):
    data = write_plain_set(tmp_path / "data")
    DAMAGE[message](data)
    assert message in refusal(data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": {"background": 0, "a": 3}}, "case0.nii.gz has the label 7"),
        ({"labels": {"a": 3, "b": 7, "c": 9}}, "has 'c', so the model can't learn it"),
        ({"labels": {"whole": [3, 7], "core": 7}}, "one label value of its own"),
        ({"labels": {"a": 3, "ignore": 7}}, "one label value of its own"),
        ({"labels": ["a", "b"]}, "not an nnU-Net v2 dataset.json"),
        ({"channel_names": {}}, "lists no channels"),
        ({"channel_names": {"0": "a", "1": "b", "2": "c"}}, "no scan named case0_0002"),
    ],
)
def test_a_dataset_json_that_does_not_fit_is_refused(tmp_path, changes, message):
    assert message in refusal(write_nnunet_set(tmp_path / "data", **changes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": 0}, "members must be 1 or more"),
        ({"steps": -1}, "steps must be 1 or more"),
        ({"batch_size": 0}, "batch size must be 1 or more"),
        ({"seed": -1}, "seed must be from 0"),
        ({"device": "tpu"}, "not 'tpu'"),
        ({"orientation": "RLS"}, "'RLS' is not valid"),
        ({"structures": ("one",)}, "has the labels 3, 7"),
        ({"structures": ("ball", "Ball")}, "a name of its own"),
        ({"structures": ("ball", " ")}, "a name of its own"),
        ({"structures": ("liver", "kidney_left"), "mirror": True}, "'kidney_left' has a side"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    assert message in refusal(write_plain_set(tmp_path / "data"), **options)
