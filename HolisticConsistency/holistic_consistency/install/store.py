"""The installed engines of one kind of Python, and the record that says which is current."""

import logging
import os
import platform
import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

from packaging.requirements import Requirement

from holistic_consistency.core import busy_files
from holistic_consistency.core.child_process import with_python
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import (
    damaged,
    explained_write_errors,
    read_json,
    refuse_newer,
    write_json,
)
from holistic_consistency.core.lock import Lock, try_lock
from holistic_consistency.core.user_folder import ENGINE_VARIABLE, IN_USE, user_folder
from holistic_consistency.install.requirements import REQUIREMENTS, meets

# Short, since torch's own paths come close to Windows' limit. With a suffix it is rubbish.
_ENGINE_NAME = r"[0-9a-f]{6}"
_OUR_FOLDER = rf"{_ENGINE_NAME}(\.t|\.old)?"
_REMEDY = "repair the engine"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Engine:
    """A folder of installed packages."""

    folder: Path
    # By the name of the module.
    versions: Mapping[str, str]
    # None if this Python runs it.
    python: Path | None = None

    @property
    def environment(self) -> dict[str, str]:
        """With which this Python's worker, or its probe, uses the engine."""
        variables = with_python(self.python, os.environ) if self.python else os.environ
        return {**variables, ENGINE_VARIABLE: str(self.folder)}


class Store:
    """The engines in the data folder for this Python's version and processor."""

    def __init__(self) -> None:
        kind = "{}.{}-{}".format(*sys.version_info[:2], platform.machine().lower())
        self.folder = user_folder() / "engine" / kind
        self._record = self.folder / "engine.json"
        self._unfinished: list[Path] = []

    def current(self) -> Engine | None:
        """None if none is set up. Raises StorageError if the record is damaged or too new."""
        if not self._record.exists():
            return None
        record = read_json(self._record, _REMEDY)
        python = Path(str(record["python"])) if record.get("python") else None
        match record:
            case {"folder": str(name), "versions": dict(versions)} if re.fullmatch(
                _ENGINE_NAME, name
            ):
                versions = {module: str(version) for module, version in versions.items()}
                return Engine(self.folder / name, versions, python)
        raise damaged(self._record, "it names no engine", _REMEDY)

    def refuse_newer(self) -> None:
        """A damaged record may be replaced, but not that of a newer extension."""
        refuse_newer(self._record)

    def make_current(self, engine: Engine) -> None:
        """Hold the lock. Workers that start from now on use this engine."""
        record = {"folder": engine.folder.name, "versions": engine.versions}
        write_json(self._record, record | {"python": engine.python and str(engine.python)})
        self._unfinished.clear()

    def new_folders(self) -> tuple[Path, Path]:
        """One for an engine, and one beside it for temporary files."""
        folder = self.folder / secrets.token_hex(3)
        with explained_write_errors(self.folder):
            folder.mkdir()
            folder.with_suffix(".t").mkdir()
        self._unfinished += [folder, folder.with_suffix(".t")]
        return folder, folder.with_suffix(".t")

    def lock(self) -> Lock | None:
        """The right to change the store, until it is closed. None if someone else has it."""
        with explained_write_errors(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            return try_lock(self.folder / "lock")

    def tidy(self) -> Iterator[None]:
        """Remove all but the current engine and those in use, a little at each step.

        Hold the lock.
        """
        try:
            current = self.current()
        except StorageError:
            # Any folder but those that we made may be the current one.
            for folder in self._unfinished:
                yield from remove_unused(folder)
            return
        for folder in sorted(self.folder.iterdir()):
            if re.fullmatch(_OUR_FOLDER, folder.name) and not (
                current and folder == current.folder
            ):
                yield from remove_unused(folder)


def remove_unused(folder: Path) -> Iterator[None]:
    """Remove a folder, one file at each step, unless a process uses the engine in it."""
    if not folder.suffix:
        try:
            if not (lock := try_lock(folder / IN_USE)):
                return
            lock.close()
            # Windows refuses this while a file in it is open.
            folder = busy_files.rename(folder, folder.with_suffix(".old"), busy_files.BRIEF_SECONDS)
        except OSError as error:
            _log.debug("An old engine stays for now (%s).", error.strerror)
            return
    for parent, _, names in os.walk(folder, topdown=False):
        for name in names:
            busy_files.discard(Path(parent, name))
            yield
        busy_files.discard(Path(parent))


def engine_environment() -> dict[str, str] | None:
    """The `environment` for a worker or a probe in this Python. None if no engine is set up."""
    engine = Store().current()
    return engine.environment if engine else None


def why_not_ready(requirements: Mapping[str, str] = REQUIREMENTS) -> str | None:
    """Why this Python can't score, or None. It goes by records, and so misses damage."""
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
