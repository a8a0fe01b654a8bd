"""What a Python can do, found out inside it: the functions that `Probe` and `Doctor` call there.

This file runs in any Python from 3.7 on, however broken its packages are, so its imports are late.
Each step is announced first, since a library can end the process without a word.
"""

from __future__ import annotations

import importlib
import platform
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holistic_consistency.core.progress import Progress

# Importing the top of these loads none of their compiled parts.
_PARTS = {
    "scipy": ["scipy.ndimage", "scipy.special"],
    "PIL": ["PIL.Image"],
    "matplotlib": ["matplotlib.figure"],
    "pydantic": ["pydantic.main"],
}


def probe(modules: list[str], progress: Progress) -> dict[str, Any]:
    """What each check found, as JSON. One that failed holds an "error" instead."""
    found = basics(modules, progress)
    found["memory"] = _tried(progress, "the memory", _memory)
    found["gpus"] = _tried(progress, "the graphics cards", _gpus)
    if "round_trip" in found:
        found["devices"] = _tried(progress, "the devices", _devices)
    return found


def basics(modules: list[str], progress: Progress = lambda *_: None) -> dict[str, Any]:
    """The part of `probe` that is quick enough for the worker to check whenever it starts."""
    packages = {name: _tried(progress, name, partial(_package, name)) for name in modules}
    found: dict[str, Any] = {
        "python": platform.python_version(),
        "system": sys.platform,
        "machine": platform.machine(),
        "rosetta": _tried(progress, "the processor", _processor).get("rosetta", False),
        "slicer": is_slicers(),
        "packages": packages,
    }
    if all("version" in packages.get(name, {}) for name in ("torch", "numpy")):
        found["round_trip"] = _tried(progress, "torch with numpy", _round_trip)
    return found


def model_facts(model: str, progress: object) -> list[str]:
    """Load a model, and describe it. No name or path is among the lines: users chose those."""
    from holistic_consistency.core.settings import Settings
    from holistic_consistency.engine.predict.network_ensemble import NetworkEnsemble
    from holistic_consistency.engine.predict.opening import open_ensemble
    from holistic_consistency.models.reference import ModelReference
    from holistic_consistency.models.summary import summary_of_model
    from holistic_consistency.results.estimates.calibration import MODELS_OWN
    from holistic_consistency.results.wording import counted

    reference = ModelReference.parse(model)
    if reference.kind == "masks":
        return ["a folder of masks, which was not opened"]
    if reference.path and summary_of_model(reference.path).runs_code:
        return ["one that runs its own code, so it was not loaded"]
    ensemble = open_ensemble(reference, Settings(device="cpu"))
    record = ensemble.record
    kind = ensemble.model.summary if isinstance(ensemble, NetworkEnsemble) else record.name
    folder = Path(record.path).parent if Path(record.path).is_file() else Path(record.path)
    given = "by name" if reference.is_named else "by path"
    given = given if reference.kind == "files" else str(reference)
    return [
        f"{given}; it loads; hash {record.sha256[:12]}",
        kind,
        f"{counted(ensemble.size, 'model')} ({record.ensemble}), "
        f"{counted(len(ensemble.structures), 'structure')}, "
        f"{'a' if (folder / MODELS_OWN).is_file() else 'no'} calibration of its own",
    ]


def is_slicers() -> bool:
    """Whether this is Slicer's own Python, with or without its launcher."""
    return Path(sys.executable).stem in ("PythonSlicer", "python-real")


def _tried(progress: Progress, step: str, check: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    progress(0.0, f"Checking {step}")
    try:
        return check()
    except (Exception, SystemExit) as error:
        said = " ".join(str(error).split())[:300]
        absent = isinstance(error, ModuleNotFoundError) and error.name == step
        return {"error": f"{type(error).__name__}: {said}", "absent": absent}


def _processor() -> dict[str, Any]:
    from holistic_consistency.core.child_process import is_under_rosetta

    return {"rosetta": is_under_rosetta()}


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

    from holistic_consistency.engine.predict.devices import choose_device, problem_with

    tried = {name: problem_with(name) for name in ("cuda", "mps", "cpu")}
    chosen = choose_device()
    found = {"tried": tried, "chosen": chosen.name, "reason": chosen.reason}
    if chosen.name == "cuda":
        return {**found, "cuda": torch.version.cuda, "free_bytes": chosen.free_bytes()}
    return {**found, "cuda": torch.version.cuda}


def _memory() -> dict[str, Any]:
    from holistic_consistency.engine.free_memory import available_bytes

    return {"free_bytes": available_bytes()}


def _gpus() -> dict[str, Any]:
    from holistic_consistency.install.builds import gpus_as_json

    return {"found": gpus_as_json()}
