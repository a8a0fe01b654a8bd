import os
import shutil
import sys
import threading
import time

import pytest

from holistic_consistency.core import child_task
from holistic_consistency.core.job import Job
from holistic_consistency.core.progress import ProgressState
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.core.worker_client import WorkerClient
from holistic_consistency.results.case import Case
from support.scans import write_scan
from support.workers import poll_until


@pytest.fixture
def start(tmp_path, monkeypatch):
    clients = []

    def start_worker(code=None, job=None, **options):
        if code:
            (tmp_path / "worker.py").write_text(code, encoding="utf-8")
            monkeypatch.setattr(child_task, "_MAIN", tmp_path / "worker.py")
        job = job or Job(ScanInput("case", (tmp_path / "scan.nrrd",)), "demo", tmp_path, Settings())
        clients.append(WorkerClient(job, tmp_path, python=sys.executable, **options))
        return clients[-1]

    yield start_worker
    for client in clients:
        client.stop()
        client.reap(wait=True)


def test_events_are_found_among_other_output(start):
    client = start(r"""
import sys
sys.stdout.buffer.write(b'\xff\xfe noise\n' * 50000)
print('Größe 肝')
print('50%|##  {"event": "progress", "fraction": 0.5, "message": "Mod\\u00e8le 2"}')
print('{"event": "progress", "fraction": "half"}\n{"event": ')
print('{"event": "done"}', end="")
""")
    poll_until(client, lambda: client.done)
    assert client.progress == ProgressState(0.5, "Modèle 2")
    assert "Größe 肝" in client.log
    assert client.error is None


def test_a_line_is_read_only_once_it_is_whole(start, tmp_path):
    client = start(f"""
import os, time
print('ready\\n{{"event": "failed", "mess', end="")
while not os.path.exists({str(tmp_path / "go")!r}):
    time.sleep(0.01)
print('age": "No good."}}')
""")
    poll_until(client, lambda: "ready" in client.log)
    (tmp_path / "go").touch()
    poll_until(client, lambda: client.error)
    assert client.error == "No good."


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("pass", "stopped without a result (exit code 0)"),
        ("raise SystemExit('bad driver')", "Its last output was: bad driver."),
        ("import os; os._exit(137)", "lack of memory"),
        ("import a_missing_package.part", "lacks the package a_missing_package"),
    ],
)
def test_a_worker_that_dies_is_explained(start, code, message):
    client = start(code)
    poll_until(client, lambda: client.error)
    assert message in client.error
    assert not client.done


def test_the_real_worker_names_a_missing_torch(start, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    client = start(environment=os.environ | {"PYTHONPATH": str(tmp_path)})
    poll_until(client, lambda: client.error)
    assert "torch" in client.error
    assert "Install" in client.error


@pytest.mark.parametrize("own_group", [False, True])
def test_stopping_ends_a_deaf_interpreter_behind_a_launcher(start, tmp_path, own_group):
    pulse = tmp_path / "pulse"
    (tmp_path / "interpreter.py").write_text(f"""
import json, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if {own_group} and hasattr(os, "setpgid"):
    os.setpgid(0, 0)
print(json.dumps({{"event": "started", "pid": os.getpid()}}))
with open({str(pulse)!r}, "wb", buffering=0) as pulse:
    print("beating")
    for _ in range(1000):
        pulse.write(b".")
        time.sleep(0.01)
""")
    interpreter = str(tmp_path / "interpreter.py")
    client = start(f"import subprocess, sys; subprocess.run([sys.executable, {interpreter!r}])")
    poll_until(client, lambda: "beating" in client.log)
    ended = []
    client.stop(lambda: ended.append(threading.current_thread()))
    poll_until(client, client.reap)
    assert client.reap()
    assert ended == [threading.current_thread()]
    time.sleep(0.2)
    beats = pulse.stat().st_size
    time.sleep(0.3)
    assert pulse.stat().st_size == beats


# The real worker, which also prints a line whenever it loads a model.
WATCHED = f"""
import os, runpy, sys
sys.path.insert(0, {str(child_task.PACKAGE_FOLDER.parent)!r})
from holistic_consistency.core import child_main
from holistic_consistency.engine import scorer_cache, worker
real, real_say = scorer_cache.Scorer, worker.say
scorer_cache.Scorer = lambda *given: print("loaded") or real(*given)
worker.FEW_CASES, worker.PAUSE_SECONDS = 2, 1.5
def say(event, **content):
    if event == "started":
        print("process", os.getpid())
    if event == "done" and os.path.exists(os.environ["LAST"]):
        worker.IDLE_SECONDS = 3
    real_say(event, **content)
worker.say = child_main.say = say
runpy.run_path = lambda _: vars(worker)
child_main.main()
"""


def test_the_worker_keeps_its_model_until_something_changes(start, tiny_model, tmp_path):
    model, out = shutil.copytree(tiny_model, tmp_path / "model"), tmp_path / "out"
    scan = write_scan(tmp_path / "scan.nrrd")

    def job(name, image=scan, **settings):
        return Job(ScanInput(name, (image,)), str(model), out, Settings(**settings))

    def loads_for(next_job=None):
        if next_job:
            client.send(next_job, tmp_path)
            assert not client.done
        poll_until(client, lambda: client.done or client.error)
        processes.update(line for line in client.log.splitlines() if line.startswith("process"))
        return client.log.splitlines().count("loaded")

    def listed():
        return (out / "worklist.csv").read_text(encoding="utf-8").count("\n") - 1

    environment = os.environ | {"LAST": str(tmp_path / "last")}
    client, processes = start(WATCHED, job("a"), environment=environment), set()
    assert loads_for() == 1
    assert client.can_serve(sys.executable, environment)
    assert not client.can_serve(sys.executable, None)
    assert not client.can_serve("another python", environment)
    assert (loads_for(job("b")), listed()) == (0, 2)
    assert loads_for(job("c", tmp_path / "missing.nrrd")) == 0
    assert "does not exist" in client.error
    assert not client.done
    assert (loads_for(job("c")), client.error) == (0, None)

    with (model / "dataset.json").open("a") as file:
        file.write(" ")
    assert loads_for(job("d")) == 1
    hashes = {Case.open(out / "cases" / name).result.model.sha256 for name in "cd"}
    assert len(hashes) == 2
    shutil.copytree(model / "fold_1", model / "fold_2")
    assert loads_for(job("e")) == 1
    (tmp_path / "last").touch()
    assert loads_for(job("f", exact=True)) == 1
    assert len(processes) == 1
    poll_until(client, lambda: listed() == 6)
    poll_until(client, lambda: not client.is_idle)
    assert (client.done, client.error) == (True, None)


ONE_JOB = """
input()
print('{"event": "started", "pid": 0}\\n{"event": "done"}')
input()
"""


def test_a_worker_that_ends_before_taking_a_job_is_replaced(start, tmp_path):
    client = start(ONE_JOB)
    poll_until(client, lambda: client.done)
    client.send(Job.read(tmp_path / "job.json"), tmp_path)
    poll_until(client, lambda: client.done or client.error)
    assert client.done


def test_a_worker_that_dies_in_its_second_job_is_not_done(start, tmp_path):
    client = start(ONE_JOB + """print('{"event": "started", "pid": 0}')""")
    poll_until(client, lambda: client.done)
    client.send(Job.read(tmp_path / "job.json"), tmp_path)
    poll_until(client, lambda: client.done or client.error)
    assert "stopped without a result" in client.error
    assert not client.done
