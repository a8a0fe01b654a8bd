import os
import sys
import threading
import time

import pytest

from holistic_consistency.inference.job import Job
from holistic_consistency.inference.settings import CaseInput, Settings
from holistic_consistency.review import worker_client
from holistic_consistency.review.worker_client import Progress, WorkerClient


@pytest.fixture
def start(tmp_path, monkeypatch):
    clients = []

    def start_worker(code=None, **options):
        if code:
            (tmp_path / "worker.py").write_text(code, encoding="utf-8")
            monkeypatch.setattr(worker_client, "WORKER_SCRIPT", tmp_path / "worker.py")
        job = Job(CaseInput("case", (tmp_path / "scan.nrrd",)), "demo", tmp_path, Settings())
        clients.append(WorkerClient(job, tmp_path, python=sys.executable, **options))
        return clients[-1]

    yield start_worker
    for client in clients:
        client.stop()
        client.reap(wait=True)


def poll_until(client, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, client.log
        client.poll()
        time.sleep(0.01)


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
    assert client.progress == Progress(0.5, "Modèle 2")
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
