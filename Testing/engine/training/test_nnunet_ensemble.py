"""`train-nnunet` with the real nnunetv2, on a tiny network."""

import json
import shutil
import subprocess
import sys

import pytest

import holistic_consistency
from holistic_consistency.models.weights import read_checkpoint
from holistic_consistency.results.case import Case, case_folder
from support.command_line import run_command
from support.nnunet_models import make_plans, nnunet_predictor
from support.training_sets import two_balls, write

pytest.importorskip("nnunetv2")

CASES = ["case0", "case1"]
# Stock nnU-Net can't look this trainer up without timm.
TRAINER = "nnUNetTrainerNoMirroring"
BRIEFLY = ("--epochs", 1, "--steps-per-epoch", 3, "--seed", 7, "--trainer", TRAINER)


@pytest.fixture
def preprocessed(tmp_path, monkeypatch):
    """nnU-Net's own preprocessor makes the cases. The folder also has a cross-validation."""
    from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    plans = make_plans()
    plans["configurations"]["cascade"] = {"inherits_from": "3d_fullres", "previous_stage": "low"}
    dataset = {
        "channel_names": {"0": "T1"},
        "labels": {"background": 0, "ball": 1},
        "file_ending": ".nii.gz",
    }
    folder = tmp_path / "preprocessed" / plans["dataset_name"]
    (folder / "tiny").mkdir(parents=True)
    splits = [{"train": [a], "val": [b]} for a, b in (CASES, CASES[::-1])]
    files = {"nnUNetPlans": plans, "dataset": dataset, "dataset_fingerprint": {}}
    for name, content in (files | {"splits_final": splits}).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    manager = PlansManager(plans)
    for number, case in enumerate(CASES):
        voxels, labels = two_balls(number)
        DefaultPreprocessor(verbose=False).run_case_save(
            str(folder / "tiny" / case),
            [str(write(tmp_path / "raw" / f"{case}_0000.nii.gz", voxels))],
            str(write(tmp_path / "raw" / f"{case}.nii.gz", labels.clip(0, 1))),
            manager,
            manager.get_configuration("3d_fullres"),
            dataset,
        )
    monkeypatch.setenv("nnUNet_preprocessed", str(folder.parent))
    monkeypatch.setenv("nnUNet_n_proc_DA", "0")
    return folder


def test_nnunet_trains_a_deep_ensemble_that_inspect_recognises_and_score_uses(
    preprocessed, tmp_path
):
    out, splits = tmp_path / "out", (preprocessed / "splits_final.json").read_bytes()
    command = ("train-nnunet", 900, "--out", out, "--members", 2, "--device", "cpu", *BRIEFLY)
    run = run_command(*command)
    assert run.status == 0, run.err
    model = out / preprocessed.name / f"{TRAINER}__nnUNetPlans__3d_fullres"
    assert str(model) in run.out
    assert (preprocessed / "splits_final.json").read_bytes() == splits

    record = json.loads((out / "deep_ensemble.json").read_bytes())
    assert (record["seeds"], list(record["cases"])) == ({"fold_0": 7, "fold_1": 8}, CASES)
    first, second = (read_checkpoint(model / f"fold_{n}/checkpoint_final.pth") for n in (0, 1))
    assert first["trainer_name"] == TRAINER
    # This head is never trained, so it still shows how each member began.
    head = "decoder.seg_layers.0.weight"
    assert not first["network_weights"][head].allclose(second["network_weights"][head], atol=0.01)
    for log in model.glob("fold_*/training_log*"):
        assert "Using splits from" not in log.read_text()
    assert len(nnunet_predictor(model).list_of_parameters) == 2

    assert "deep ensemble" in run_command("inspect", model).out
    scan = write(tmp_path / "unseen.nii.gz", two_balls(9)[0])
    mask = write(tmp_path / "mask.nii.gz", two_balls(9)[1].clip(0, 1))
    holistic_consistency.score(scan, model=model, masks=mask, out=tmp_path / "results")
    result = Case.open(case_folder(tmp_path / "results", "unseen")).result
    assert len(result.members) == 4
    assert 0 <= result.hc < 1

    assert run_command(*command).out.count("already trained") == 2
    assert "began with --epochs 1, not 2" in run_command(*command, "--epochs", 2).err
    shutil.copy(preprocessed / "tiny/case0.b2nd", preprocessed / "tiny/case1.b2nd")
    assert "case1 has been changed" in run_command(*command).err


def test_what_nnunet_could_not_train_is_refused(preprocessed, tmp_path):
    def refusal(dataset, *options, out=tmp_path / "out"):
        run = run_command("train-nnunet", dataset, "--out", out, *options)
        assert run.status == 2
        assert not (tmp_path / "out").exists()
        return run.err

    assert "neither a folder nor one data set" in refusal(901)
    assert "Run nnUNetv2_plan_and_preprocess" in refusal(tmp_path / "raw")
    assert "Choose from 3d_fullres" in refusal(preprocessed, "--configuration", "2d")
    assert "second stage" in refusal(preprocessed.name, "--configuration", "cascade")
    assert "epochs must be 1 or more" in refusal(900, "--epochs", 0)
    assert "can't be run" in refusal(900, "--python", f"{sys.executable}-absent")
    assert "never overwrites" in refusal(900, out=tmp_path / "raw")


@pytest.mark.skipif(sys.platform == "win32", reason="Its Python is a shell script.")
def test_the_training_ends_when_the_command_is_killed(preprocessed, tmp_path):
    # This stands in for nnU-Net, and for torch, which is slow to import.
    endless = tmp_path / "endless"
    (endless / "nnunetv2").mkdir(parents=True)
    (endless / "torch.py").write_text(
        "import os, time\ndevice = None\n"
        # As on Windows, where an orphan keeps its parent's ID.
        "os.getppid = lambda parent=os.getppid(): parent\n"
        "def manual_seed(seed): print('begun', flush=True); time.sleep(90)"
    )
    (endless / "nnunetv2" / "__init__.py").touch()
    (endless / "nnunetv2" / "run.py").write_text("run_training = None")
    python = endless / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{endless}" exec "{sys.executable}" "$@"')
    python.chmod(0o755)
    command = ["train-nnunet", "900", "--out", tmp_path / "out", "--python", python]
    with subprocess.Popen(
        [sys.executable, "-m", "holistic_consistency", *command], stdout=subprocess.PIPE, text=True
    ) as running:
        assert "begun\n" in running.stdout
        running.kill()
        # The output closes only when the training has ended too.
        running.communicate(timeout=45)
