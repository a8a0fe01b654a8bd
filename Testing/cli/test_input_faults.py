"""Faults that agreement can't show, from the command to result.json."""

import json

import numpy as np
import SimpleITK as sitk

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.results.case import Case, case_folder
from support.command_line import run_command
from support.nnunet_models import edit_checkpoint, make_plans, write_nnunet
from support.scans import phantom

LABELS = {"background": 0, "kidney_left": 1, "kidney_right": 2}
SHAPE = (12, 14, 16)


def write(path, voxels, step=2.0):
    path.parent.mkdir(exist_ok=True)
    write_image(path, voxels, Grid(voxels.shape, np.diag([step, step, step, 1])))


def ct_model(folder):
    plans = make_plans(spacing=(2, 2, 2), normalizations=["CTNormalization"]) | {
        "original_median_spacing_after_transp": [2, 2, 2],
        "original_median_shape_after_transp": SHAPE,
    }
    return write_nnunet(folder, plans, labels=LABELS, mirror=False)


def stored(out, case):
    return Case.open(case_folder(out, case))


def test_each_warning_reaches_its_own_result_and_no_other(tmp_path):
    model = ct_model(tmp_path / "model")
    splits = [{"train": ["seen"], "val": ["x"]}, {"train": ["x"], "val": ["seen"]}]
    (model / "splits_final.json").write_text(json.dumps(splits))
    unit = np.random.default_rng(0).random(SHAPE, np.float32)
    hounsfield, mask = unit * 400 - 200, np.zeros(SHAPE, np.uint8)
    mask[3:6, 3:6, 2:5], mask[3:6, 3:6, 10:13] = 1, 2
    thin = np.pad(mask[3:4], ((1, 1), (0, 0), (0, 0)))
    cases = {
        "usual": (hounsfield, mask, 2, []),
        "unit": (unit, mask, 2, ["Hounsfield units"]),
        "bytes": (np.uint8(unit * 255), mask, 2, ["Hounsfield units"]),
        "dark": (hounsfield - 3000, mask, 2, ["intensities are far"]),
        "metres": (hounsfield, mask, 0.002, ["The spacing", "The field of view"]),
        "thin": (hounsfield[:3], thin, 2, ["The field of view"]),
        "cut": (hounsfield, np.roll(mask, -3, 0), 2, []),
        "swapped": (hounsfield, mask[..., ::-1].copy(), 2, []),
        "seen": (hounsfield, mask, 2, ["trained on a case named seen"]),
    }
    for name, (voxels, labels, step, _) in cases.items():
        write(tmp_path / "scans" / f"{name}.nrrd", voxels, step)
        write(tmp_path / "masks" / f"{name}.nrrd", labels, step)
    out, masks = tmp_path / "out", tmp_path / "masks"
    options = ("--model", model, "--orientation", "RAS", "--masks", masks, "--out", out)
    done = run_command("score", tmp_path / "scans", *options)
    assert done.status == 0, done.err
    for name, (*_, expected) in cases.items():
        warnings = stored(out, name).result.warnings
        assert len(warnings) == len(expected), (name, warnings)
        assert all(words in text for words, text in zip(expected, warnings, strict=True))
    usual, cut, swapped = (stored(out, name).result for name in ("usual", "cut", "swapped"))
    assert [result.structures[0].partial for result in (usual, cut)] == [False, True]
    assert [any(f.kind == "side" for f in r.findings) for r in (usual, swapped)] == [False, True]


def test_a_ct_in_other_units_that_gives_nothing_is_flagged(tmp_path):
    model, out = ct_model(tmp_path / "model"), tmp_path / "out"

    def see_only_background(checkpoint):
        for name, values in checkpoint["network_weights"].items():
            if "seg_layers" in name and name.endswith("bias"):
                values[0] = 1000

    for fold in (0, 1):
        edit_checkpoint(model, see_only_background, fold)
    write(tmp_path / "a.nrrd", np.random.default_rng(0).random(SHAPE, np.float32))
    run_command("score", tmp_path / "a.nrrd", "--model", model, "--out", out)
    result = stored(out, "a").result
    assert (result.status, result.hc) == ("nothing found", None)
    assert "from 10 to 170" in result.warnings[0]


def test_three_storage_orders_give_one_mask_in_the_patient(tmp_path):
    write(tmp_path / "a.nrrd", phantom((6, 8, 10), margin=1))
    image, out = sitk.ReadImage(tmp_path / "a.nrrd"), tmp_path / "out"
    scans = [tmp_path / f"{order}.nii.gz" for order in ("RAS", "LPS", "SLA")]
    for path in scans:
        sitk.WriteImage(sitk.DICOMOrient(image, path.name[:3]), path)
    model = ct_model(tmp_path / "model")
    run_command("score", *scans, "--model", model, "--orientation", "LPS", "--out", out)
    run_command("export", out, "--include", "unreviewed", "--out", tmp_path / "masks")
    masks = [sitk.DICOMOrient(sitk.ReadImage(tmp_path / "masks" / p.name), "RAS") for p in scans]
    first, *others = map(sitk.GetArrayFromImage, masks)
    assert len(np.unique(first)) > 1 and all(np.array_equal(first, one) for one in others)
    assert stored(out, "SLA").result.settings["orientation"] == "LPS"
