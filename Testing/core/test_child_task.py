import ast
import re
import sys
import tempfile

import psutil
import pytest

from holistic_consistency.core.child_process import StartError, run_program
from holistic_consistency.core.child_task import PACKAGE_FOLDER, ChildTask

FUNCTIONS = """
import os, time
from holistic_consistency.core.errors import InputError

def echo(progress, text):
    print("unfinished", end="")
    progress(0.5, "Größe")
    return [text]

def refuse(progress):
    raise InputError("No good.")

def stumble(progress):
    return {}["key"]

def die(progress):
    os._exit(3)

def linger(progress, token):
    progress(1.0, str(os.getpid()))
    time.sleep(600)
"""


@pytest.fixture
def call(tmp_path, monkeypatch):
    (tmp_path / "functions.py").write_text(FUNCTIONS, encoding="utf-8")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield lambda name, **arguments: ChildTask(
        tmp_path / "functions.py", name, arguments, sys.executable, None
    )
    assert not list(temporary.iterdir())


def test_progress_and_the_result_come_back(call):
    task = call("echo", text="肝").wait()
    assert (task.result, task.error, task.fraction, task.message) == (["肝"], None, 0.5, "Größe")


@pytest.mark.parametrize(
    ("name", "error"),
    [("refuse", "No good."), ("stumble", "KeyError: 'key'"), ("die", "Python stopped without")],
)
def test_a_failure_is_put_in_words(call, name, error):
    assert call(name).wait().error.startswith(error)


def test_arguments_are_hidden_from_other_users_and_cancelling_is_no_error(call):
    task = call("linger", token="s3cret")
    while not task.fraction:
        assert not task.poll()
    child = psutil.Process(int(task.message))
    assert "s3cret" not in " ".join(child.cmdline())
    task.cancel()
    assert task.wait().error is None
    assert not child.is_running()


def test_another_program_is_run_to_its_end_or_its_time_limit(call, tmp_path):
    assert run_program([sys.executable, "-c", "print('a'); exit(4)"]) == ("a", 4)
    assert run_program([sys.executable, "-c", "while True: pass"], seconds=0.1) == ("", None)
    with pytest.raises(StartError, match="can't be started"):
        run_program([str(tmp_path / "absent")])


@pytest.mark.parametrize(
    "name", ["core/child_main", "core/lock", "core/user_folder", "engine/probe", "engine/worker"]
)
def test_what_tells_an_old_python_so_can_be_read_by_it(name):
    ast.parse((PACKAGE_FOLDER / f"{name}.py").read_bytes(), feature_version=(3, 7))


@pytest.mark.parametrize(
    ("pattern", "only_in"),
    [
        # list2cmdline only quotes a command, for the user to paste.
        (r"\bsubprocess\.(?!list2cmdline)\w|from subprocess|\bos\.(system|popen)", "child_process"),
        (r"(import|from) (fcntl|msvcrt|filelock)\b", "lock"),
        (r"\bos\.dup\(0\)|dumps\(\{\"event\"", "child_main"),
        (r"case \{\"event\"", "child_task"),
    ],
)
def test_there_is_one_of_each(pattern, only_in):
    files = PACKAGE_FOLDER.rglob("*.py")
    found = [path for path in files if re.search(pattern, path.read_text(encoding="utf-8"))]
    assert found == [PACKAGE_FOLDER / "core" / f"{only_in}.py"]


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper is a shell script")
def test_a_wrapper_may_drop_the_environment(tmp_path):
    wrapper, file = tmp_path / "python", tmp_path / "task.py"
    wrapper.write_text(f'#!/bin/sh\nexec env -i "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    file.write_text("def double(progress, number): return 2 * number")
    task = ChildTask(file, "double", {"number": 21}, str(wrapper), None).wait()
    assert (task.result, task.error) == (42, None)
