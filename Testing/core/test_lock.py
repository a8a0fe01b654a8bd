import errno
import subprocess
import sys

import pytest

from holistic_consistency.core.child_task import PACKAGE_FOLDER
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.lock import try_lock
from holistic_consistency.engine.training.unfinished import locked
from holistic_consistency.models.named.scratch import scratch_folder, sweep

HOLD = """
import sys
from holistic_consistency.core.lock import try_lock
lock = try_lock(sys.argv[1], shared=sys.argv[2] == "True")
print(bool(lock), flush=True)
input()
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="It needs flock.")


@pytest.fixture
def hold(tmp_path):
    """Another process tries the lock. Returns that process, and whether it got it."""
    processes = []

    def start(shared=False):
        command = [sys.executable, "-c", HOLD, tmp_path / "lock", str(shared)]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        processes.append(subprocess.Popen(command, cwd=PACKAGE_FOLDER.parent, text=True, **pipes))
        return processes[-1], processes[-1].stdout.readline() == "True\n"

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_one_process_at_a_time_until_it_closes_or_is_killed(hold, tmp_path):
    with try_lock(tmp_path / "lock") as lock:
        lock.write(b"held")
        assert not hold()[1]
        assert try_lock(tmp_path / "lock") is None
    other, has_it = hold()
    assert has_it
    assert try_lock(tmp_path / "lock") is None
    other.kill()
    other.wait()
    with try_lock(tmp_path / "lock") as lock:
        assert lock.is_enforced
    assert (tmp_path / "lock").read_bytes() == b"held"


@posix_only
def test_shared_locks_keep_out_only_one_that_is_not(hold, tmp_path):
    assert hold(shared=True)[1] and hold(shared=True)[1]
    assert try_lock(tmp_path / "lock") is None


@posix_only
def test_a_disk_without_locks_stops_no_work_and_loses_none(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with scratch_folder(tmp_path) as elsewhere:
        monkeypatch.setattr("fcntl.flock", refuse)
        with try_lock(tmp_path / "lock") as lock, scratch_folder(tmp_path) as here:
            assert not lock.is_enforced
            sweep(tmp_path)
            assert here.exists() and elsewhere.exists()


@posix_only
def test_two_trainings_are_kept_apart_on_a_disk_without_locks(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    for _ in range(2):
        with locked(tmp_path / "lock", tmp_path), pytest.raises(StorageError, match="Another"):
            locked(tmp_path / "lock", tmp_path).__enter__()
