"""A Slicer whose own Python can't score, and engines that are small enough to install in a test."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import slicer

from holistic_consistency.install import store
from holistic_consistency.install.requirements import REQUIREMENTS
from support.wheels import SMALL_ENGINE, isolate_pip, serving, write_wheel

# A worker drops its Python's own packages for the engine's. This one hands it the real ones.
_FORWARD = """
import importlib, sys
with open({witness!r}, "a") as witness:
    print(sys.argv[0], __file__, file=witness)
if sys.argv[0].endswith("worker.py"):
    sys.path.insert(0, {packages!r})
    del sys.modules[__name__]
    importlib.import_module(__name__)
"""


def run_in_place_of_slicers_python(user):
    """The real PyTorch is built for the driver's Python, and Slicer's own could not load it."""
    variables = slicer.util.startupEnvironment()
    with pytest.MonkeyPatch.context() as patch, mock.patch.dict(os.environ, variables, clear=True):
        patch.setattr(sys, "executable", user.driver.python)
        user.run()


def write_working_torch(folder, witness, python):
    """Whichever process imports it says so in `witness`."""
    ask = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    packages = subprocess.check_output(ask, env=slicer.util.startupEnvironment(), text=True).strip()
    code = _FORWARD.format(witness=str(witness), packages=packages)
    return write_wheel(folder, "torch", "2.8.0", code=code)


def write_small_engine(folder, version="2.8.0", **options):
    write_wheel(folder, "tiny", "1.0")
    return write_wheel(folder, "torch", version, **options).parent


def bare_slicer(stack, monkeypatch, folder, gpu="No devices were found"):
    """Returns the package index, on loopback, that is all that pip can reach."""
    server = stack.enter_context(serving(folder / "served"))
    stack.enter_context(mock.patch.dict(REQUIREMENTS, SMALL_ENGINE, clear=True))
    isolate_pip(monkeypatch, f"{server.url}/simple")
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_TORCH_INDEX", server.url)
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(folder / "Zoë's data"))
    monkeypatch.setattr(store, "_is_here", lambda *_: False)
    monkeypatch.setattr("holistic_consistency.install.builds.GIGABYTE", 10**6)
    driver = folder / "bin" / "nvidia-smi"
    driver.parent.mkdir()
    driver.write_text(f"#!/bin/sh\ntouch \"$0.asked\"\necho '{gpu}'\n")
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", f"{driver.parent}{os.pathsep}{os.environ['PATH']}")
    return server
