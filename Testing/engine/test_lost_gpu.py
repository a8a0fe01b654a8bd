"""After a fatal CUDA error, no process can use its GPU again."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

import holistic_consistency
import support.scans
from holistic_consistency.results.case import Case
from support.scans import phantom, write_scan

GPU = "cuda" if torch.cuda.is_available() else "cpu:0"


@pytest.mark.parametrize(
    ("errors", "device", "remedy"), [(1, GPU, "in a new process."), (2, "cpu", "on the CPU.")]
)
def test_a_cohort_goes_on_in_a_new_process(tiny_model, tmp_path, errors, device, remedy):
    scans, cues, out = tmp_path / "scans", tmp_path / "cues", tmp_path / "out"
    for folder in (scans, cues):
        folder.mkdir()
    for name in "ab":
        write_scan(scans / f"{name}.nii.gz", phantom((20, 24, 22)))
    for number in range(errors):
        (cues / f"error{number}").touch()
    shutil.copy(Path(support.scans.__file__).with_name("fatal_gpu.py"), cues / "sitecustomize.py")
    paths = [cues, Path(holistic_consistency.__file__).parents[1], os.environ.get("PYTHONPATH")]
    paths = os.pathsep.join(str(path) for path in paths if path)
    command = [sys.executable, "-m", "holistic_consistency", "score", scans, "--out", out]
    done = subprocess.run(
        [*command, "--model", tiny_model],
        env=os.environ | {"PYTHONPATH": paths, "FATAL_GPU_CUES": str(cues)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = (Case.open(out / "cases" / name).result for name in "ab")
    assert (first.device.name, second.device.name) == (device, GPU)
    said = [[text for text in one.warnings if "GPU" in text] for one in (first, second)]
    assert said == [
        [f"The GPU failed (CUDA error: device-side assert triggered), so the run went on {remedy}"],
        [],
    ]
    assert first.hc == pytest.approx(second.hc, abs=0.005)
    with (out / "worklist.csv").open(encoding="utf-8-sig") as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["scored", "scored"]
    assert (out / "cases/a/inputs.json").exists(), "The next run would not resume."
    left = psutil.process_iter(["environ"])
    assert not [one for one in left if str(cues) in (one.info["environ"] or {}).values()]
