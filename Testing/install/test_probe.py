import os
import sys
import time

import pytest

from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.core.user_folder import ENGINE_VARIABLE
from holistic_consistency.core.worker_client import WorkerClient
from holistic_consistency.install.probing import Probe, problems_in

NEEDED = {"torch": "torch>=2.6", "numpy": "numpy>=1.26"}
GPU = {"found": [{"name": "RTX 5090", "driver": "572.16", "capability": 12.0}]}
SOUND = {
    "python": "3.12.10",
    "system": "linux",
    "machine": "x86_64",
    "rosetta": False,
    "packages": {"torch": {"version": "2.6.0a0+git"}, "numpy": {"version": "2.0.2"}},
    "gpus": {"found": []},
}
OLD_TORCH = {"packages": SOUND["packages"] | {"torch": {"version": "2.2.2"}}}
SLOW_TORCH = {
    "packages": SOUND["packages"] | {"torch": {"version": "2.9.1+cu128"}},
    "gpus": GPU,
    "devices": {"chosen": "cuda"},
}


def beside_gpu(cuda, failure):
    return {"gpus": GPU, "devices": {"chosen": "cpu", "cuda": cuda, "tried": {"cuda": failure}}}


def test_this_python_works():
    probe = Probe().wait()
    assert probe.works, probe.problems
    assert probe.found["round_trip"] == {}
    assert probe.found["devices"]["tried"]["cpu"] is None
    assert probe.found["memory"]["free_bytes"] > 0


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import lost", "torch is installed but broken (ModuleNotFoundError"),
        ("print('no newline', end=''); raise SystemExit(2)", "torch is installed but broken"),
        ("import os; os._exit(7)", 'exit code 7 at the step "Checking torch"'),
        ("__version__ = '2.2.2'", "torch is at 2.2.2; torch>=2.6 is needed"),
    ],
)
def test_a_broken_torch(tmp_path, code, expected):
    (tmp_path / "torch.py").write_text(code)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    probe = Probe(sys.executable, environment, {"torch": "torch>=2.6"}).wait()
    assert not probe.works
    assert expected in probe.problems[0].cause


def test_no_such_python(tmp_path):
    probe = Probe(str(tmp_path / "python")).wait()
    assert not probe.works
    assert "can't be started" in probe.problems[0].cause


@pytest.mark.parametrize(
    ("change", "expected", "blocks"),
    [
        ({"python": "3.9.10"}, "Use Python 3.11 or later", True),
        (OLD_TORCH | {"system": "darwin"}, "native (arm64) Python", True),
        ({"round_trip": {"error": "Numpy is not available"}}, "don't work together", True),
        (OLD_TORCH | {"slicer": True}, "is needed. Set up the engine.", True),
        (SLOW_TORCH, 'pip install "torch!=2.9.*"', False),
        (beside_gpu(None, "no CUDA"), "CPU build, so the RTX 5090 is not used", False),
        (beside_gpu("12.6", "no kernel image is available"), "no kernels for the RTX 5090", False),
        (beside_gpu("13.0", "no driver was found"), "Update NVIDIA's driver, now 572.16", False),
    ],
)
def test_problems_of_other_computers(change, expected, blocks):
    assert problems_in(SOUND, NEEDED, is_engine=False) == []
    (problem,) = problems_in(SOUND | change, NEEDED, is_engine=False)
    assert expected in str(problem)
    assert problem.blocks == blocks


def test_the_worker_takes_its_packages_from_the_engine_and_asks_for_a_repair(tmp_path):
    for name in ("numpy", "torch"):
        (tmp_path / f"{name}.py").write_text("raise OSError('a library is missing')")
    job = Job(ScanInput("case", (tmp_path / "scan.nrrd",)), "demo", tmp_path, Settings())
    environment = os.environ | {ENGINE_VARIABLE: str(tmp_path)}
    worker = WorkerClient(job, tmp_path, python=sys.executable, environment=environment)
    while not (worker.done or worker.error):
        worker.poll()
        time.sleep(0.02)
    worker.stop()
    worker.reap(wait=True)
    assert worker.error.endswith("(OSError: a library is missing). Repair the engine.")
