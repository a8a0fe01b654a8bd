"""The real worker, in surroundings that defeat other extensions' workers."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from holistic_consistency.core import child_task, worker_client
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.core.user_folder import ENGINE_VARIABLE
from holistic_consistency.engine import worker
from holistic_consistency.results.case import Case
from support.results import scan_paths
from support.scans import write_scan
from support.workers import poll_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses signals and /proc")


@pytest.fixture
def start(tmp_path):
    """`modules` come before the installed ones. A made-up torch is quick, and can misbehave."""
    clients = []

    def start_worker(job=None, variables=None, home=None, **modules):
        (first := tmp_path / "first").mkdir()
        for name, code in modules.items():
            (first / f"{name}.py").write_text(code, encoding="utf-8")
        job = job or Job(ScanInput("case", (tmp_path / "scan.nrrd",)), "demo", tmp_path, Settings())
        environment = os.environ | {"PYTHONPATH": str(first)} | (variables or {})
        clients.append(
            worker_client.WorkerClient(
                job, home or tmp_path, python=sys.executable, environment=environment
            )
        )
        return clients[-1]

    yield start_worker
    for client in clients:
        client.stop()
        client.reap(wait=True)


def pid_of(client):
    poll_until(client, lambda: "pid " in client.log)
    return int(client.log.partition("pid ")[2].split()[0])


def error_of(client):
    poll_until(client, lambda: client.done or client.error)
    return client.error


TELL_PID = "import os, time; print('pid', os.getpid())\n"
WATCH = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork"):
        print("seen:", event)
        raise PermissionError(event)
sys.addaudithook(watch)
"""


def test_a_run_takes_one_process_no_network_and_any_letters(
    start, tiny_model, tmp_path, monkeypatch
):
    home = tmp_path / "Zoë 肝 & 100% [new]"
    package = shutil.copytree(child_task.PACKAGE_FOLDER, home / "holistic_consistency")
    monkeypatch.setattr(worker_client, "WORKER_SCRIPT", package / "engine" / "worker.py")
    monkeypatch.setattr(child_task, "_MAIN", package / "core" / "child_main.py")
    model = shutil.copytree(tiny_model, home / "modèle")
    scan = write_scan(home / "größe.nii.gz")
    job = Job(ScanInput("größe", (scan,)), str(model), home / "结果", Settings())
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TMPDIR": str(home)}
    client = start(job, ascii_only, home, sitecustomize=TELL_PID + WATCH)
    process, helpers = psutil.Process(pid_of(client)), set()

    def has_ended():
        # Afterwards, matplotlib may ask the system for its fonts.
        found = process.children()
        client.poll()
        helpers.update(found if client.progress.fraction < 1 else ())
        return client.done or client.error

    poll_until(client, has_ended)
    assert client.done, client.log
    assert "seen:" not in client.log and not helpers
    assert scan_paths(Case.open(job.out / "cases" / "größe"))[0].samefile(scan)
    assert "größe" in (job.out / "worklist.csv").read_text(encoding="utf-8")


def test_a_stall_is_pointed_out_but_long_work_is_not(start, tmp_path, monkeypatch):
    monkeypatch.setattr(worker_client, "STALLED_SECONDS", 1.0)
    quick = tmp_path / "quick.py"
    quick.write_text(
        "from holistic_consistency.engine import worker\n"
        "worker.BEAT_SECONDS, serve = 0.1, worker.serve"
    )
    monkeypatch.setattr(worker_client, "WORKER_SCRIPT", quick)
    go = tmp_path / "go"
    os.mkfifo(go)
    client = start(torch=f"{TELL_PID}open({str(go)!r})\nwhile True: pass")
    pid_of(client)
    poll_until(client, lambda: "no sign of work" in client.progress.message)
    assert client.error is None

    go.write_text("")
    poll_until(client, lambda: client.progress.message == "Starting the engine")
    end = time.monotonic() + 1.5
    poll_until(client, lambda: time.monotonic() > end or "no sign" in client.progress.message)
    assert client.progress.message == "Starting the engine"
    assert "working" not in client.log


def test_linux_ends_the_worker_first_when_memory_runs_out(start):
    client = start(torch=f"{TELL_PID}time.sleep(60)")
    pid = pid_of(client)
    assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"
    os.kill(pid, signal.SIGKILL)
    assert "lack of memory. Close other programs" in error_of(client)


def test_a_stuck_worker_does_not_outlive_slicer(start):
    client = start(torch=f"{TELL_PID}time.sleep(600)")
    process = psutil.Process(pid_of(client))
    # All that the worker learns of Slicer's crash.
    client._process._cut_lifeline()
    assert process.wait(30) == 1


# As the real one behaves beside numpy 2.
OLD_TORCH = """
__version__ = "2.2.2"
def from_numpy(array):
    raise RuntimeError("Numpy is not available")
"""
INTEL_MAC = "import platform; platform.machine = lambda: 'x86_64'; import sys, numpy, subprocess\n"
IN_SLICER = "import sys; sys.executable = '/Slicer/bin/PythonSlicer'"


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        ({"torch": OLD_TORCH}, "torch is at 2.2.2; torch>=2.6 is needed. With that Python, run"),
        ({"torch": OLD_TORCH, "sitecustomize": IN_SLICER}, "is needed. Set up the engine."),
        ({"torch": f"{OLD_TORCH}{INTEL_MAC}sys.platform = 'darwin'"}, "numpy 2. On Apple silicon"),
        ({"torch": OLD_TORCH.replace("2.2.2", "2.6.0")}, "torch and numpy don't work together"),
        ({"torch": "raise OSError('no\\nDLL')"}, "(OSError: no DLL). Install it there anew"),
        ({"torch": "import lost", "sitecustomize": IN_SLICER}, "'lost'). Set up the engine."),
        ({"sitecustomize": "import sys; sys.version_info = (3, 9, 10)"}, "is too old. Choose"),
    ],
)
def test_an_unfit_python_is_refused_before_the_run(start, modules, expected):
    assert expected in error_of(start(**modules))


def test_an_engine_that_crashes_is_to_be_repaired(start, tmp_path):
    crash = "import os, signal; os.kill(os.getpid(), signal.SIGTERM)"
    client = start(variables={ENGINE_VARIABLE: str(tmp_path / "first")}, torch=crash)
    assert error_of(client).endswith("If it stops again, repair the engine.")


def test_a_package_that_is_missed_in_the_middle_of_a_run_asks_for_a_repair(monkeypatch):
    monkeypatch.setenv(ENGINE_VARIABLE, "engine")
    error = HolisticConsistencyError("Scoring failed unexpectedly.")
    error.__cause__ = ModuleNotFoundError("No module named 'nibabel'")
    message, is_packages = worker._explained(error)
    assert message.endswith("'nibabel'). Repair the engine.") and is_packages
    message, is_packages = worker._explained(KeyError("x"))
    assert "Try again" in message and not is_packages
