"""A real Dask scheduler and real worker processes, all on the loopback interface."""

import csv
import json
import os
import socket
import subprocess
import sys

import psutil
import pytest
import torch
from distributed import Client, LocalCluster

from holistic_consistency import HolisticConsistencyError, score
from holistic_consistency.engine.cohort import cluster, dispatch
from support.command_line import run_command
from support.scans import phantom, write_scan

CASES = 6
# Run in each worker as it starts. It notes what the worker does, and stages its mishaps.
PRELOAD = """
import os, pathlib, signal
from holistic_consistency.engine.cohort import cluster_tasks
from holistic_consistency.results import writing
here = pathlib.Path(os.environ["NOTES"])

def note(text):
    with open(here / "notes", "a") as file:
        print(os.getpid(), text, file=file)

def load(*given, real=cluster_tasks.Scorer):
    note("loads")
    return real(*given)

def write(folder, result, real=writing.write_result_file):
    note(result.case)
    if (here / result.case).exists():
        (here / result.case).unlink()
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    real(folder, result)

# Dask runs this file more than once.
if isinstance(cluster_tasks.Scorer, type):
    cluster_tasks.Scorer, writing.write_result_file = load, write
"""


class Farm:
    def __init__(self, folder, address):
        self.folder, self.address, self.processes = folder, address, []
        (folder / "preload.py").write_text(PRELOAD)
        self.client = Client(address, set_as_default=False)

    def grow_to(self, count):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--nthreads", "2", "--preload", "preload.py", "--local-directory", "."]
        for _ in range(count - len(self.client.nthreads())):
            environment = os.environ | {"NOTES": str(self.folder)}
            self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment))
        self.client.wait_for_workers(count, timeout=180)
        (self.folder / "notes").write_text("")

    def notes(self):
        return [line.split() for line in (self.folder / "notes").read_text().splitlines()]


def scheduler():
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
    )


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with scheduler() as local:
        made = Farm(tmp_path_factory.mktemp("farm"), local.scheduler_address)
        try:
            yield made
        finally:
            made.client.close()
            for process in made.processes:
                process.kill()
                process.wait()


@pytest.fixture
def scans(tmp_path):
    for number in range(CASES):
        write_scan(tmp_path / "scans" / f"case{number}.nii", phantom(seed=number))
    return tmp_path / "scans"


def outcome(out):
    with (out / "worklist.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return rows, {path.relative_to(out): path.read_bytes() for path in out.rglob("*.nrrd")}


def on_worker(farm, code, worker):
    farm.client.run(exec, code, {}, workers=[worker])


@pytest.mark.parametrize(
    ("fault", "repair", "cause"),
    [
        (
            "import holistic_consistency.core.version as v; v.kept, v.VERSION = v.VERSION, '0.0.0'",
            "import holistic_consistency.core.version as v; v.VERSION = v.kept",
            "It has Holistic Consistency 0.0.0",
        ),
        (
            "import sys; sys.kept = sys.modules['holistic_consistency.core.version'];"
            "sys.modules['holistic_consistency.core.version'] = None",
            "import sys; sys.modules['holistic_consistency.core.version'] = sys.kept",
            "can't import holistic_consistency",
        ),
    ],
    ids=["version", "package"],
)
def test_a_worker_with_other_software_is_left_out(
    farm, scans, tiny_model, tmp_path, fault, repair, cause
):
    farm.grow_to(2)
    words = ("--model", tiny_model, "--out", tmp_path, "--scheduler", farm.address)
    on_worker(farm, fault, odd := min(farm.client.nthreads()))
    done = run_command("score", scans, *words)
    on_worker(farm, repair, odd)
    assert done.status == 0
    assert f"The worker at {odd} can't be used" in done.out
    assert cause in done.out
    assert len({process for process, _ in farm.notes()}) == 1


@pytest.mark.parametrize(
    ("stand_in", "cause"),
    [
        ("identity", "Its copy of the weights"),
        ("files_seen", "does not see the same files of case"),
        ("new_stage", "can't write to"),
        ("_removed", "is not this machine's"),
    ],
)
def test_workers_that_see_other_files_stop_the_run_and_spoil_nothing(
    farm, scans, tiny_model, tmp_path, monkeypatch, stand_in, cause
):
    """All processes here share one disk, so it is the caller that is made to see otherwise."""
    farm.grow_to(2)
    score(scans / "case0.nii", model=tiny_model, out=tmp_path)
    before = outcome(tmp_path)
    other = {
        "identity": {"weights": "0" * 64, "calibration": None},
        "files_seen": "other",
        "new_stage": tmp_path / "not mounted" / "mark",
        "_removed": False,
    }
    monkeypatch.setattr(dispatch, stand_in, lambda *_: other[stand_in])
    with pytest.raises(HolisticConsistencyError, match=cause):
        score(scans, model=tiny_model, out=tmp_path, scheduler=farm.address, force=True)
    assert outcome(tmp_path) == before


def test_a_killed_worker_changes_no_result(farm, scans, tiny_model, tmp_path, monkeypatch):
    farm.grow_to(2)
    write_scan(scans / "blank.nii", phantom() * 0)
    score(scans, model=tiny_model, out=tmp_path / "single")
    (farm.folder / "case3").touch()
    # The workers have another working folder.
    monkeypatch.chdir(tmp_path)
    words = ("score", "scans", "--model", os.path.relpath(tiny_model), "--out", "spread")
    done = run_command(*words, "--scheduler", farm.address)
    assert (done.status, "is blank" in done.err) == (1, True)
    assert "was lost, with case3" in done.out
    assert outcome(tmp_path / "spread") == outcome(tmp_path / "single")
    assert not list((tmp_path / "spread").rglob(".*"))
    loads = [process for process, what in farm.notes() if what == "loads"]
    assert len(loads) == len(set(loads)) == 2
    assert len({process for process, what in farm.notes() if what == "case3"}) == 2
    assert f"Skipped {CASES} finished cases" in run_command(*words).out


def test_a_case_that_kills_its_workers_fails_alone(farm, scans, tiny_model, tmp_path, monkeypatch):
    farm.grow_to(2)
    monkeypatch.setattr(dispatch, "MAX_DEATHS", 1)
    (farm.folder / "case1").touch()
    entries = score(scans, model=tiny_model, out=tmp_path, scheduler=farm.address)
    assert [entry.status for entry in entries] == ["failed"] + ["scored"] * (CASES - 1)
    assert (
        "died while scoring"
        in json.loads((tmp_path / "cases/case1/failure.json").read_text())["error"]
    )


def test_a_scheduler_that_cant_be_used_is_explained(scans, tiny_model, tmp_path, monkeypatch):
    words = ("score", scans, "--model", tiny_model, "--out", tmp_path / "out", "--scheduler")
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        errors = [run_command(*words, text) for text in (address, " ")]
        monkeypatch.setitem(sys.modules, "distributed", None)
        errors.append(run_command(*words, address))
    causes = (f"No Dask scheduler answers at {address}", "is empty", "extra `cluster`")
    for done, cause in zip(errors, causes, strict=True):
        assert (done.status, cause in done.err, done.err.count("\n")) == (2, True, 1)
    assert not (tmp_path / "out").exists()


def test_a_scheduler_with_no_workers_is_pointed_out(scans, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "WITHOUT_WORKERS_SECONDS", 0)
    with scheduler() as empty:
        words = ("--model", tiny_model, "--out", tmp_path, "--scheduler", empty.scheduler_address)
        done = run_command("score", scans, *words)
    assert "has no workers yet" in done.out
    assert (done.status, "Start some with `dask worker`" in done.err) == (2, True)


def test_the_visible_gpus_are_shared_out(monkeypatch):
    said = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert cluster.gpus_to_share("auto", said.append) == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab12,-1,0")
    assert cluster.gpus_to_share("cuda", said.append) == ["3", "GPU-ab12"]
    assert cluster.gpus_to_share("cpu", said.append) == said == []
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert cluster.gpus_to_share("auto", said.append) == []
    assert "Only one of the 2 GPUs is used" in said[0]


def test_several_gpus_get_a_private_cluster(scans, tiny_model, tmp_path, monkeypatch):
    """The GPUs are only claimed, so each worker finds none and takes the CPU."""
    monkeypatch.setattr(cluster, "gpus_to_share", lambda *_: ["71", "72"])
    own = psutil.Process()
    earlier, started, hosts, gpus = set(own.children(recursive=True)), set(), set(), set()
    earlier_ports = {link.laddr for link in own.net_connections()}

    def look(fraction, message):
        if " worker" in message and not started:
            started.update(set(own.children(recursive=True)) - earlier)
            links = [link for process in (own, *started) for link in process.net_connections()]
            listening = {link.laddr for link in links if link.status == "LISTEN"} - earlier_ports
            hosts.update(address.ip for address in listening)
            gpus.update(process.environ().get("CUDA_VISIBLE_DEVICES") for process in started)

    entries = score(scans, model=tiny_model, out=tmp_path, progress=look)
    assert [entry.status for entry in entries] == ["scored"] * CASES
    assert (hosts, gpus) == ({"127.0.0.1"}, {"71", "72"})
    _, alive = psutil.wait_procs(started, timeout=1)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
