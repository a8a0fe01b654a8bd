"""Starting the worker process and following it, without ever waiting for it."""

import json
import os
import re
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from holistic_consistency.core import user_folder
from holistic_consistency.core.child_process import ChildProcess, python_variables
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.job import WORKER_SCRIPT, Job

_LOG_LINES = 200
_STARTING = "Starting"
# Only a warning: a slow disk or a virus scanner looks the same.
STALLED_SECONDS = 120.0
_STALLED = (
    "The worker has shown no sign of work for two minutes. It may be waiting for a disk or the "
    "GPU. Wait, or cancel and try again, on the CPU if it happens again."
)
# SIGKILL, bare or through a shell, and Windows' STATUS_NO_MEMORY.
_OUT_OF_MEMORY_CODES = (-9, 137, 0xC0000017)


@dataclass(frozen=True)
class Progress:
    fraction: float
    message: str


class WorkerClient:
    """A worker and its present job. `poll` until that is `done` or has an `error`.

    Then either `send` it another, or `stop` and `reap` it. The job is a file in `folder`.
    """

    done: bool
    _heard_at: float

    def __init__(
        self, job: Job, folder: Path, *, python: str, environment: Mapping[str, str] | None = None
    ) -> None:
        self._python, self._cwd = python, Path.cwd()
        self._variables = python_variables(environment)
        self.error: str | None = None
        self._lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._afterwards: Callable[[], None] | None = None
        self._pipe: list[BinaryIO] = []
        self._begin(job, folder)
        try:
            self._start()
        except BaseException:
            self._close_pipe()
            raise

    def can_serve(self, python: str, environment: Mapping[str, str] | None) -> bool:
        """Whether it is idle, and was started as a new one would be."""
        alike = (self._python, self._variables, self._cwd)
        return self.is_idle and alike == (python, python_variables(environment), Path.cwd())

    @property
    def is_idle(self) -> bool:
        return (self.done or self.error is not None) and self._process.is_running

    def send(self, job: Job, folder: Path) -> None:
        """Give an idle worker its next job. If it ends before taking it, `poll` starts another."""
        self._read_output()
        self._begin(job, folder)
        self._is_taken = False
        self._pipe[1].write(json.dumps(str(self._job_file)).encode() + b"\n")

    @property
    def log(self) -> str:
        """The end of what the worker printed, without its progress."""
        return "\n".join(self._lines)

    def poll(self) -> None:
        if self.done or self.error:
            return
        exit_code = self._read_output()
        is_stalled = time.monotonic() - self._heard_at > STALLED_SECONDS
        self.progress = replace(self._reported, message=_STALLED) if is_stalled else self._reported
        if exit_code is None or self.done or self.error:
            return
        if self._is_taken:
            self.error = self._explain_exit(exit_code)
            # A damaged library can crash as it loads.
            is_early = self._reported.message.startswith(_STARTING)
            self.engine_failed = is_early and exit_code not in _OUT_OF_MEMORY_CODES
            return
        self._process.close()
        try:
            self._job.write(self._job_file)
            self._start()
        except HolisticConsistencyError as error:
            self.error = str(error)

    def stop(self, afterwards: Callable[[], None] = lambda: None) -> None:
        """End the worker now. `reap` runs `afterwards`, once its files are free."""
        self._close_pipe()
        self._process.stop()
        self._afterwards = afterwards

    def reap(self, *, wait: bool = False) -> bool:
        """Whether the stopped worker has gone. No thread does this: in idle Slicer none runs."""
        if not self._process.reap(wait=wait):
            return False
        afterwards, self._afterwards = self._afterwards, None
        if afterwards:
            afterwards()
        return True

    def _begin(self, job: Job, folder: Path) -> None:
        self._job, self._job_file = job, folder / "job.json"
        job.write(self._job_file)
        self.progress = self._reported = Progress(0.0, _STARTING)
        self._heard_at = time.monotonic()
        self.done = False
        # Whether the error is that a package is missing or broken, which a repair can cure.
        self.engine_failed = False
        self.error = None
        self._lines.clear()

    def _start(self) -> None:
        self._is_taken = True
        self._close_pipe()
        # We keep both ends: writing to a pipe that nobody can read would end Slicer with SIGPIPE.
        reading, writing = os.pipe()
        self._pipe = [os.fdopen(reading, "rb", buffering=0), os.fdopen(writing, "wb", buffering=0)]
        command = [self._python, str(WORKER_SCRIPT), str(self._job_file)]
        self._process = ChildProcess(command, self._variables, stdin=reading)

    def _close_pipe(self) -> None:
        while self._pipe:
            self._pipe.pop().close()

    def _read_output(self) -> int | None:
        lines, exit_code = self._process.read()
        for line in lines:
            self._heard_at = time.monotonic()
            self._take(line)
        return exit_code

    def _take(self, line: str) -> None:
        try:
            # A library's unfinished line can come before an event.
            event, _ = json.JSONDecoder().raw_decode(line, line.index('{"event"'))
        except ValueError:
            event = None
        match event:
            case {"event": "started", "pid": int(pid)}:
                self._process.interpreter_pid, self._is_taken = pid, True
            case {"event": "progress", "fraction": float() | int() as fraction}:
                self._reported = Progress(min(max(fraction, 0), 1), str(event.get("message", "")))
            case {"event": "working"}:
                pass
            case {"event": "gpu lost", "cause": str(cause)}:
                # `poll` starts a new worker once this one has ended.
                self._job = replace(self._job, gpu_losses=(*self._job.gpu_losses, cause))
                self._is_taken = False
            case {"event": "done"}:
                self.done = True
            case {"event": "failed"}:
                self.error = str(event.get("message") or "The worker failed. See its log.")
                self.engine_failed = bool(event.get("engine"))
            case _ if line.strip():
                self._lines.append(line)

    def _explain_exit(self, exit_code: int) -> str:
        if missing := re.findall(r"ModuleNotFoundError: No module named '(\w+)", self.log):
            return (
                f"{self._python} lacks the package {missing[-1]}. "
                "Install it there, or choose a Python that has it."
            )
        stopped = f"The worker stopped without a result (exit code {exit_code})."
        if exit_code in _OUT_OF_MEMORY_CODES or "MemoryError" in self.log:
            return (
                f"{stopped} It was ended from outside, most often for lack of memory. "
                "Close other programs or choose a region of interest, then try again."
            )
        last_line = self.log.strip().rpartition("\n")[2].strip().rstrip(".")[:300]
        said = f" Its last output was: {last_line}." if last_line else ""
        if self._variables.get(user_folder.ENGINE_VARIABLE):
            return f"{stopped}{said} Try again. If it stops again, repair the engine."
        return (
            f"{stopped}{said} Check that {self._python} is Python 3.11 or later with a working "
            "PyTorch, then try again."
        )
