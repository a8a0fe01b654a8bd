"""The speed benchmark's own arithmetic, inputs and measuring. No figure of ours is judged here."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

import phantom
import speed_runs
from phantom_network import PhantomNetwork
from processes import Cost, ProcessFailed, measure
from speed_inputs import Inputs, margins, prepare
from speed_rows import compared, dice_by_structure
from speed_runs import Bench, Run
from speed_sizes import Workload

from holistic_consistency.images.reading import read_image

TOY = Workload(PhantomNetwork(7, (32,) * 4, 48), (72, 72, 72), (1.0, 1.0, 1.0))
HOLD = "import time; held = b'x' * 150_000_000; time.sleep(1.5)"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("speed")


def test_dice_counts_a_structure_that_one_side_lacks():
    first, second = np.array([[1, 1, 1, 0, 2, 0]]), np.array([[1, 0, 0, 0, 2, 5]])
    assert dice_by_structure(first, second).tolist() == [0.5, 1, 0]


def test_a_ratio_is_ours_over_theirs_and_is_held_against_its_target(tmp_path):
    ours = Run(tmp_path, Cost(2, 3 * 10**9), {"gpu_bytes": 1e9})
    theirs = Run(tmp_path, Cost(10, 6 * 10**9), {"gpu_bytes": 4e9}, reused=True)
    time, memory, gpu = compared("", ours, theirs, "it", time=0.25, memory=0.25, same_mask=False)
    assert time[2:6] == ("2.0 s", "10.0 s (it, measured earlier)", "0.20", "≤ 0.25: met")
    assert memory[2:6] == ("3.00 GB", "6.00 GB", "0.50", "≤ 0.25: **missed**")
    assert gpu[4] == "0.25"


def test_peak_memory_adds_up_the_children_and_leaves_out_the_caller(tmp_path):
    child = f"import subprocess, sys; child = subprocess.Popen([sys.executable, '-c', {HOLD!r}])"
    both = measure([sys.executable, "-c", f"{child}; {HOLD}; child.wait()"], tmp_path / "log", {})
    assert 300e6 < both.peak_bytes < 400e6
    assert measure([sys.executable, "-c", ""], tmp_path / "log", {}).peak_bytes < 100e6


def test_a_failed_process_gives_no_figure(tmp_path):
    with pytest.raises(ProcessFailed, match="no such model"):
        measure([sys.executable, "-c", "exit('no such model')"], tmp_path / "log", {})


def test_the_phantom_is_the_same_in_slabs_of_any_thickness(tmp_path, monkeypatch):
    small = phantom.Phantom((30, 40, 50), (2.0, 1.0, 0.5), 4)
    [(voxels, labels)] = small.slabs()
    monkeypatch.setattr(phantom, "_SLAB_VOXELS", 7 * 40 * 50)
    small.write(tmp_path / "scan.nii.gz", tmp_path / "truth.nii.gz")
    for name, expected in (("scan", voxels), ("truth", labels)):
        image = sitk.ReadImage(tmp_path / f"{name}.nii.gz")
        assert image.GetSpacing() == (0.5, 1, 2)
        assert np.array_equal(sitk.GetArrayFromImage(image), expected)
    assert len(set(map(frozenset, phantom.WAVES_OF_ORGAN))) >= 117


def test_the_score_command_finds_the_organs_with_a_trained_networks_margins(work):
    bench = Bench(work=work, workloads={"a": TOY})
    run, inputs = bench.score("a"), bench.inputs("a")
    result = run.cases()[0].result
    assert result.device.precision == "float32" and not result.settings["exact"]
    assert [member.kind for member in result.members] == ["model", "sub-model"]
    assert dice_by_structure(run.labels(), read_image(inputs.truth).voxels[0]).mean() > 0.8
    assert all(8 < median < 20 for _, median, _ in margins(TOY, inputs))


def test_organs_are_painted_into_a_ct_with_thick_slices(work, tmp_path):
    ct = sitk.GetImageFromArray(np.full((20, 60, 64), -70, np.int16))
    ct.SetSpacing((0.9, 0.9, 3))
    sitk.WriteImage(ct, tmp_path / "ct.nrrd")
    inputs = prepare(TOY, work, tmp_path / "ct.nrrd")
    scan, truth = read_image(inputs.scans[0]), read_image(inputs.truth).voxels[0]
    assert scan.grid.shape == (40, 60, 64)
    assert scan.grid.spacing == pytest.approx((1.5, 0.9, 0.9))
    assert np.median(scan.voxels[0][truth == 0]) == -70
    assert scan.voxels[0][truth > 0].mean() > 0


def test_nnunets_figures_are_reused_only_for_the_same_work(tmp_path, monkeypatch):
    def count(words, log, variables):
        words[2].write_text("{}")
        caps.append(variables["nnUNet_def_n_proc"])
        return Cost(len(caps), 0)

    def nnunet(inputs, **options):
        monkeypatch.setattr(Bench, "inputs", lambda *_: inputs)
        run = Bench(work=tmp_path, workloads={}, **options).nnunet("a")
        return run.cost.seconds, run.reused

    caps = []
    monkeypatch.setattr(speed_runs, "measure", count)
    (tmp_path / "scan").touch()
    inputs = Inputs(tmp_path, (tmp_path / "scan",), mirror=False)
    assert nnunet(inputs) == (1, False)
    assert nnunet(inputs, reuse_nnunet=True) == (1, True)
    assert nnunet(inputs) == (2, False)
    assert nnunet(inputs, reuse_nnunet=True, threads=16) == (3, False)
    assert nnunet(replace(inputs, mirror=True), reuse_nnunet=True) == (4, False)
    assert caps == ["1", "1", "16", "1"]
