import shutil

import numpy as np
import pytest

from holistic_consistency.core.errors import InputError
from holistic_consistency.engine.training.dataset import find_dataset
from holistic_consistency.engine.training.ensemble import train_ensemble
from holistic_consistency.engine.training.options import TrainingOptions
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import write_image
from support.command_line import run_command
from support.training_sets import (
    GRID,
    red_disc,
    two_balls,
    write,
    write_nnunet_set,
    write_picture,
    write_plain_set,
)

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
    "case1.nrrd holds 2 volumes": lambda data: write(data / MASK, np.stack([LABELS] * 2)),
    "case1.nrrd is 2, but": lambda data: write(data / SCAN, np.stack([VOXELS] * 2)),
    "case1.nrrd with 255": lambda data: [
        write(data / "labels/case0.nrrd", LABELS.clip(0, 1)),
        write(data / MASK, 255 * LABELS.clip(0, 1)),
    ],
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
        ({"labels": {"a": 3.0, "b": None}}, "has null for the label 'b'"),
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
        ({"structures": ("Liver", "LeftKidney"), "mirror": True}, "'LeftKidney' has a side"),
        ({"structures": ("LV", "RLung"), "mirror": True}, "'RLung' has a side"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    assert message in refusal(write_plain_set(tmp_path / "data"), **options)


def test_a_slip_in_dataset_json_is_located(tmp_path):
    data = write_nnunet_set(tmp_path / "data")
    (data / "dataset.json").write_text('{"labels":\n{"a" 1}}')
    assert "not valid JSON (Expecting ':' delimiter: line 2" in refusal(data)


def test_labels_that_scaling_has_blurred_are_rounded(tmp_path):
    data = write_plain_set(tmp_path / "data")
    write(data / MASK, LABELS * np.float32(0.99999))
    assert np.array_equal(find_dataset(data).cases[1].read()[1], LABELS)


def test_slicer_segments_name_the_structures_and_must_agree(tmp_path):
    def save(case, *segments):
        (data / "labels" / f"{case}.nrrd").unlink(missing_ok=True)
        header = {
            f"Segment{n}_{key}": str(field)
            for n, (name, value) in enumerate(segments)
            for key, field in (("Name", name), ("LabelValue", value), ("Layer", 0))
        }
        write_image(data / "labels" / f"{case}.seg.nrrd", LABELS, GRID, header=header)

    data = write_plain_set(tmp_path / "data")
    save("case0", ("Liver", 3), ("Spleen", 7))
    save("case1", ("Spleen", 3), ("Liver", 7))
    assert "Label 3 is 'Spleen' in" in refusal(data)
    save("case1", ("spleen", 7), ("liver", 3))
    model = train_ensemble(data, tmp_path / "model", TrainingOptions(members=1, steps=1))
    assert [(item.name, item.value) for item in model.structures] == [("Liver", 3), ("Spleen", 7)]


def test_a_repaired_mask_and_an_interruption_are_both_told(tmp_path, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("holistic_consistency.engine.training.ensemble.fit_member", interrupted)
    pixels, mask = red_disc(0)
    write_picture(tmp_path / "images/a.png", pixels)
    write_picture(tmp_path / "labels/a.jpg", 255 * mask)
    run = run_command("train", tmp_path, "--out", tmp_path / "model")
    assert "Warning: a: a.jpg has blurred edges" in run.out
    assert "The same command goes on" in run.out
    assert run.status == 130
