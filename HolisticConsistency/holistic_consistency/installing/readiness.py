"""Whether this Python can score, and with which packages. Quick: nothing is started or imported."""

from collections.abc import Mapping
from importlib import metadata, util

from packaging.requirements import Requirement

from holistic_consistency.errors import StorageError
from holistic_consistency.installing.requirements import REQUIREMENTS, meets
from holistic_consistency.installing.store import Store


def engine_environment() -> dict[str, str] | None:
    """The `environment` for a worker or a probe in this Python. None if no engine is set up."""
    engine = Store().current()
    return engine.environment if engine else None


def why_not_ready(requirements: Mapping[str, str] = REQUIREMENTS) -> str | None:
    try:
        engine = Store().current()
    except StorageError as error:
        return str(error)
    if engine is None:
        if all(_is_here(module, requirement) for module, requirement in requirements.items()):
            return None
        return "The engine, which runs the models, is not set up yet."
    if not engine.folder.is_dir():
        return f"The engine's folder {engine.folder} is gone. Repair the engine."
    if engine.python and not engine.python.is_file():
        return f"The engine's Python, {engine.python}, is gone. Repair the engine."
    unmet = [
        requirement
        for module, requirement in requirements.items()
        if module not in engine.versions or not meets(engine.versions[module], requirement)
    ]
    if unmet:
        return (
            f"This version of the extension needs {', '.join(unmet)}, which the engine lacks. "
            "Repair the engine."
        )
    return None


def _is_here(module: str, requirement: str) -> bool:
    try:
        return meets(metadata.version(Requirement(requirement).name), requirement)
    except metadata.PackageNotFoundError:
        # What was built with Slicer may have no metadata.
        return util.find_spec(module) is not None
