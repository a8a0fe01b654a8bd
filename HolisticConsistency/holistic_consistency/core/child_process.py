"""A process that is followed by polling. No thread could do it: in idle Slicer none runs."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import explained_write_errors

# In an engine's environment, if Slicer's own Python can't run that engine.
PYTHON_VARIABLE = "HOLISTIC_CONSISTENCY_ENGINE_PYTHON"
_ARCH = "/usr/bin/arch"
_SLICERS_OWN = ("PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "DYLD_", "ITK_AUTOLOAD_PATH")


def is_under_rosetta() -> bool:
    """Whether this is an Intel program on Apple silicon, as Slicer is there."""
    if sys.platform != "darwin":
        return False
    answer, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    # An Intel Mac doesn't know the name, and leaves the answer at 0.
    ctypes.CDLL(None).sysctlbyname(
        b"sysctl.proc_translated",
        ctypes.byref(answer),
        ctypes.byref(size),
        None,
        ctypes.c_size_t(0),
    )
    return answer.value == 1


def with_python(python: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """An environment in which `python` takes this one's place, without this one's libraries."""
    kept = {name: value for name, value in environment.items() if not name.startswith(_SLICERS_OWN)}
    return kept | {PYTHON_VARIABLE: str(python)}


def real_command(command: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    program, *arguments = command
    if program == sys.executable:
        program = variables.get(PYTHON_VARIABLE) or _behind_launcher(program, variables)
    if program != sys.executable and is_under_rosetta() and shutil.which(program):
        # A program built for both processors would inherit Rosetta, and find no Apple GPU.
        return [_ARCH, "-arm64", "-arm64e", "-x86_64", program, *arguments]
    return [program, *arguments]


def _behind_launcher(python: str, variables: Mapping[str, str]) -> str:
    """On Windows, Slicer 5.10's launcher garbles arguments that aren't ASCII, and its own path.

    All that it does is to set variables, which Slicer's process has already.
    """
    path = Path(python)
    if path.name.lower() == "pythonslicer.exe" and "PYTHONHOME" in variables:
        real = path.with_name("python-real.exe")
        if real.is_file():
            return str(real)
    return python


_EXIT_SECONDS = 5
# Long enough for most killed processes to go, and too short to be felt.
_BRIEF_SECONDS = 0.05
if sys.platform == "win32":
    OWN_PROCESS: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
else:
    OWN_PROCESS: dict[str, Any] = {"start_new_session": True}


def python_variables(environment: Mapping[str, str] | None) -> dict[str, str]:
    variables = dict(os.environ if environment is None else environment)
    return variables | {"PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}


class BackgroundTask(ABC):
    """Work in other processes, which a window polls and a command waits for."""

    @abstractmethod
    def poll(self) -> bool:
        """Whether it has ended."""

    @abstractmethod
    def cancel(self) -> None: ...

    def wait(self) -> Self:
        try:
            while not self.poll():
                time.sleep(_BRIEF_SECONDS)
        finally:
            self.cancel()
        return self


class ChildProcess:
    """A Python whose output goes to a file, which can't fill up as a pipe does.

    Always `stop` and `reap` it, or `close` it.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        # The ID of the interpreter behind a launcher, if it has told us.
        self.interpreter_pid: int | None = None
        self._bytes_read = 0
        self._deadline = 0.0
        variables = python_variables(environment)
        with explained_write_errors(Path(tempfile.gettempdir())):
            self._output = Path(tempfile.mkdtemp(prefix="hc-worker-"), "output.log")
            output = self._output.open("ab")
        try:
            with output:
                self._process = subprocess.Popen(
                    real_command(command, variables),
                    stdin=stdin,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=variables,
                    **OWN_PROCESS,
                )
        except OSError as error:
            busy_files.discard(self._output.parent)
            raise InputError(
                f"{command[0]} can't be started ({error.strerror}). "
                "Choose the executable of a Python that has PyTorch."
            ) from error

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def read(self) -> tuple[list[str], int | None]:
        """The new lines, and the exit code once those are the last."""
        # Asked first, so that all that an ended process printed is there to read.
        exit_code = self._process.poll()
        try:
            with self._output.open("rb") as output:
                output.seek(self._bytes_read)
                fresh = output.read()
        except OSError:
            return [], exit_code
        if exit_code is None:
            fresh = fresh[: fresh.rfind(b"\n") + 1]
        self._bytes_read += len(fresh)
        return [line.decode("utf-8", "replace") for line in fresh.splitlines()], exit_code

    def stop(self) -> None:
        if self._process.returncode is None:
            self._kill()
        self._deadline = time.monotonic() + _EXIT_SECONDS
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_BRIEF_SECONDS)

    def reap(self, *, wait: bool = False) -> bool:
        """Whether the stopped process has gone."""
        try:
            self._process.wait(max(self._deadline - time.monotonic(), 0) if wait else 0)
        except subprocess.TimeoutExpired:
            if not wait and time.monotonic() < self._deadline:
                return False
            self._process.kill()
        busy_files.discard(self._output.parent)
        return True

    def close(self) -> None:
        self.stop()
        self.reap(wait=True)

    def _kill(self) -> None:
        """Kill the whole tree: Slicer's Python is a launcher, whose child does the work."""
        pid = self._process.pid
        if sys.platform == "win32":
            taskkill = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32/taskkill.exe")
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            with contextlib.suppress(OSError):
                command = [str(taskkill), "/F", "/T", "/PID", str(pid)]
                subprocess.Popen(command, **(quiet | OWN_PROCESS))
        else:
            with contextlib.suppress(OSError):
                # A process in a container reports an ID that is someone else's out here.
                if self.interpreter_pid and os.getsid(self.interpreter_pid) == pid:
                    os.kill(self.interpreter_pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
