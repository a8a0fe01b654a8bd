"""Run scripts in a desktop Slicer that has our archive installed, and leave that Slicer alone.

with installed_in(Path("Slicer")) as slicer:
    slicer.run(Path("script.py"), "an argument")
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import extension_archive
import psutil
from slicer_copy import SlicerError, copy_slicer
from virtual_screen import screen

INSIDE = Path(__file__).resolve().parent / "inside"
_LAST_LINES = 40


class Slicer:
    """Each `run` is a new start. Settings and files last from one to the next, in `folder`."""

    def __init__(self, executable: Path, folder: Path, variables: Mapping[str, str]) -> None:
        self.folder = folder
        self.log = ""
        self._executable = executable
        self._variables = variables

    def run(self, script: Path, *arguments: object, seconds: float = 3600) -> None:
        """Run it as `__main__` once the window is up, show what it prints, and close Slicer.

        Raises SlicerError unless both end well. `log` is then Slicer's log of this start.
        """
        work = Path(tempfile.mkdtemp(dir=self.folder))
        job = {"argv": [str(word) for word in (script.resolve(), *arguments)], "folder": str(work)}
        # Slicer would take some arguments for its own, or for files to load.
        variables = {**self._variables, "HOLISTIC_CONSISTENCY_SCRIPT": json.dumps(job)}
        options = ("--no-splash", "--ignore-slicerrc", "--python-script", INSIDE / "start.py")
        (work / "printed").touch()
        with (work / "console").open("wb") as console:
            try:
                process = psutil.Popen(
                    [self._executable, *options],
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                )
            except OSError as error:
                raise SlicerError(f"Slicer can't be started: {error.strerror}.") from error
            try:
                code = _follow(process, work / "printed", seconds)
            finally:
                _end(process)
        self.log = _read(Path(_read(work / "log_path"))) if (work / "log_path").exists() else ""
        if problem := _problem(code, work, seconds):
            last = "\n".join(_read(work / "console").splitlines()[-_LAST_LINES:])
            raise SlicerError(f"{problem} Its last lines were:\n{last}")
        if ending := _read(work / "ended"):
            raise SlicerError(f"{script.name} failed in Slicer: {ending}")


@contextlib.contextmanager
def installed_in(executable: Path) -> Iterator[Slicer]:
    """Scripts find a Python that can score in HOLISTIC_CONSISTENCY_PYTHON: the one running this."""
    with contextlib.ExitStack() as stack:
        # So that being terminated tidies up as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, before)
        temporary = tempfile.TemporaryDirectory(prefix="hc", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(temporary)).resolve()
        twin = copy_slicer(executable, folder)
        slicer = Slicer(twin, folder, _variables(folder) | stack.enter_context(screen()))
        anywhere, macos = extension_archive.build(folder, extension_archive.RELEASES)
        archive = macos if sys.platform == "darwin" else anywhere
        slicer.run(INSIDE / "install.py", archive, folder, seconds=600)
        yield slicer


def _variables(folder: Path) -> dict[str, str]:
    (folder / "tmp").mkdir()
    own = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), "tmp") | {
        "XDG_CONFIG_HOME": "config",
        "XDG_CACHE_HOME": "cache",
        "XDG_DATA_HOME": "data",
        "HOLISTIC_CONSISTENCY_HOME": "engine",
    }
    # Through these, Slicer would find the clone's code, or the user's own settings.
    foreign = ("PYTHONPATH", "PYTHONHOME", "SLICER_HOME")
    return (
        {name: value for name, value in os.environ.items() if name not in foreign}
        | {name: str(folder / part) for name, part in own.items()}
        | {"HOLISTIC_CONSISTENCY_PYTHON": sys.executable}
    )


def _follow(process: psutil.Popen, printed: Path, seconds: float) -> int | None:
    """The exit code, or None if the time ran out. A file, since on Windows there is no console."""
    deadline = time.monotonic() + seconds
    with printed.open("rb") as output:
        while True:
            code: int | None = process.poll()
            sys.stdout.flush()
            sys.stdout.buffer.write(output.read())
            if code is not None or time.monotonic() > deadline:
                sys.stdout.flush()
                return code
            time.sleep(0.1)


def _end(launcher: psutil.Popen) -> None:
    """The application and its workers are the launcher's descendants."""
    if launcher.poll() is not None:
        return
    family: list[psutil.Process] = [launcher]
    with contextlib.suppress(psutil.NoSuchProcess):
        family += launcher.children(recursive=True)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, timeout=5)


def _problem(code: int | None, work: Path, seconds: float) -> str | None:
    if code is None:
        return f"Slicer had not finished after {seconds:g} seconds, and was stopped."
    if not (work / "log_path").exists():
        return f"Slicer never ran the script, and ended with code {code}."
    if not (work / "ended").exists():
        return f"Slicer ended in the middle of the script, with code {code}."
    return f"Slicer crashed while closing, with code {code}." if code else None


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
