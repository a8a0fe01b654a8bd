"""Prints what this Python can do, as one JSON object: `python probe.py [MODULE ...]`.

It is started by its path, in any Python from 3.7 on, however broken its packages are. Each step
is announced on standard error, since a library can end the process without a word.
install/probing.py reads the result.
"""

from __future__ import annotations

import importlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Importing the top of these loads none of their compiled parts.
_PARTS = {
    "scipy": ["scipy.ndimage", "scipy.special"],
    "PIL": ["PIL.Image"],
    "matplotlib": ["matplotlib.figure"],
    "pydantic": ["pydantic.main"],
}


def _tried(step: str, check: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    print(f"\nChecking {step}", file=sys.stderr, flush=True)
    try:
        return check()
    except (Exception, SystemExit) as error:
        said = " ".join(str(error).split())[:300]
        absent = isinstance(error, ModuleNotFoundError) and error.name == step
        return {"error": f"{type(error).__name__}: {said}", "absent": absent}


def _is_translated() -> bool:
    if sys.platform != "darwin":
        return False
    try:
        asked = ["/usr/sbin/sysctl", "-n", "sysctl.proc_translated"]
        return subprocess.run(asked, capture_output=True, timeout=10).stdout.strip() == b"1"
    except (OSError, subprocess.SubprocessError):
        return False


def _package(name: str) -> dict[str, Any]:
    module = importlib.import_module(name)
    for part in _PARTS.get(name, []):
        importlib.import_module(part)
    return {"version": str(module.__version__)}


def _round_trip() -> dict[str, Any]:
    import numpy
    import torch

    doubled = (torch.from_numpy(numpy.arange(3.0)) * 2).numpy().tolist()
    return {} if doubled == [0, 2, 4] else {"error": "the numbers came back changed"}


def _devices() -> dict[str, Any]:
    import torch

    from holistic_consistency.engine.predict.devices import _problem_with, choose_device

    tried = {name: _problem_with(name) for name in ("cuda", "mps", "cpu")}
    chosen = choose_device()
    found = {"tried": tried, "chosen": chosen.name, "reason": chosen.reason}
    if chosen.name == "cuda":
        return {**found, "cuda": torch.version.cuda, "free_bytes": chosen.free_bytes()}
    return {**found, "cuda": torch.version.cuda}


def _memory() -> dict[str, Any]:
    from holistic_consistency.engine.free_memory import available_bytes

    return {"free_bytes": available_bytes()}


def _gpus() -> dict[str, Any]:
    from holistic_consistency.install.builds import nvidia_gpus

    return {"found": [vars(gpu) for gpu in nvidia_gpus()]}


def _use_our_packages() -> dict[str, Any]:
    # In place of this file's folder, whose module names could hide others'.
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(here.parents[1]), *(p for p in sys.path if Path(p).resolve() != here)]
    from holistic_consistency.core.user_folder import use_engine

    use_engine()
    return {}


def is_slicers() -> bool:
    return Path(sys.executable).stem in ("PythonSlicer", "python-real")


def basics(modules: list[str]) -> dict[str, Any]:
    """The part that is quick enough for the worker to check whenever it starts."""
    packages = {name: _tried(name, lambda name=name: _package(name)) for name in modules}  # type: ignore[misc]
    found: dict[str, Any] = {
        "python": platform.python_version(),
        "system": sys.platform,
        "machine": platform.machine(),
        "rosetta": _is_translated(),
        "slicer": is_slicers(),
        "packages": packages,
    }
    if all("version" in packages.get(name, {}) for name in ("torch", "numpy")):
        found["round_trip"] = _tried("torch with numpy", _round_trip)
    return found


def main(modules: list[str]) -> None:
    _tried("the path", _use_our_packages)
    found = basics(modules)
    found["memory"] = _tried("the memory", _memory)
    found["gpus"] = _tried("the graphics cards", _gpus)
    if "round_trip" in found:
        found["devices"] = _tried("the devices", _devices)
    print("\n" + json.dumps({"event": "probed", **found}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
    # At once: a library can hang as it is unloaded.
    os._exit(0)
