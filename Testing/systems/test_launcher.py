"""Slicer 5.10 on Windows, injected here: no UTF-8 mode, and a launcher that garbles arguments."""

import os
import sys
import time

import pytest

from holistic_consistency.core.child_process import ChildProcess

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Its programs are scripts.")

# It gets its arguments in the system's code page, and takes them for UTF-8.
LAUNCHER = f"""#!{sys.executable} -I
import os, sys
words = [word.encode("cp1252", "replace").decode("utf-8", "replace") for word in sys.argv[1:]]
os.execv(sys.executable, [sys.executable, "-E", *words])
"""
REAL = f'#!/bin/sh\nunset PYTHONHOME\nexec "{sys.executable}" "$@"\n'


def test_paths_and_output_that_are_not_ascii_arrive_whole(tmp_path, monkeypatch):
    for name, text in (("PythonSlicer.exe", LAUNCHER), ("python-real.exe", REAL)):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    script = tmp_path / "Zoë 张" / "worker.py"
    script.parent.mkdir()
    script.write_text("import sys; print(sys.argv[1], sys.flags.utf8_mode)")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "PythonSlicer.exe"))
    slicers = {"PYTHONHOME": str(tmp_path), "PYTHONIOENCODING": "cp1252", "LC_ALL": "C.UTF-8"}
    child = ChildProcess([sys.executable, str(script), str(script.parent)], slicers)
    while child.is_running:
        time.sleep(0.02)
    assert child.read() == ([f"{script.parent} 1"], 0)
    child.close()
