"""Giving jobs to the worker, engine/worker.py, and following them without ever waiting."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from holistic_consistency.core.child_process import python_variables
from holistic_consistency.core.child_task import PACKAGE_FOLDER, ChildTask
from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.core.job import Job
from holistic_consistency.core.progress import ProgressState
from holistic_consistency.core.user_folder import ENGINE_VARIABLE

WORKER_SCRIPT = PACKAGE_FOLDER / "engine" / "worker.py"
# Only a warning: a slow disk or a virus scanner looks the same.
STALLED_SECONDS = 120.0
_STALLED = (
    "The worker has shown no sign of work for two minutes. It may be waiting for a disk or the "
    "GPU. Wait, or cancel and try again, on the CPU if it happens again."
)
_STARTING = "Starting"
# SIGKILL, bare or through a shell, and Windows' STATUS_NO_MEMORY.
_OUT_OF_MEMORY_CODES = (-9, 137, 0xC0000017)


class WorkerClient:
    """A worker and its present job. `poll` until that is `done` or has an `error`.

    Then either `send` it another, or `stop` and `reap` it. The job is a file in `folder`.
    Raises InputError if `python` can't be started.
    """

    def __init__(
        self, job: Job, folder: Path, *, python: str, environment: Mapping[str, str] | None = None
    ) -> None:
        self._python, self._cwd = python, Path.cwd()
        self._variables = python_variables(environment)
        self._afterwards: Callable[[], None] | None = None
        self._begin(job, folder)
        self._start()

    def _begin(self, job: Job, folder: Path) -> None:
        self._job, self._job_file = job, folder / "job.json"
        job.write(self._job_file)
        self.progress = ProgressState(0.0, _STARTING)
        self.done = False
        self.error: str | None = None
        # Whether the error is that a package is missing or broken, which a repair can cure.
        self.engine_failed = False

    def _start(self) -> None:
        words = [str(self._job_file)]
        task = ChildTask(WORKER_SCRIPT, "serve", {}, self._python, self._variables, words)
        if not task.process:
            raise InputError(task.error)
        self._task, self._process = task, task.process

    @property
    def is_idle(self) -> bool:
        """Whether its job has ended, and it is still there to take another."""
        return (self.done or self.error is not None) and self._process.is_running

    @property
    def log(self) -> str:
        """The end of what the worker printed during this job, without its progress."""
        return "\n".join(self._task.lines)

    def can_serve(self, python: str, environment: Mapping[str, str] | None) -> bool:
        """Whether it is idle, and was started as a new one would be."""
        alike = (self._python, self._variables, self._cwd)
        return self.is_idle and alike == (python, python_variables(environment), Path.cwd())

    def send(self, job: Job, folder: Path) -> None:
        """Give an idle worker its next job. If it ends before taking it, `poll` starts another."""
        self._begin(job, folder)
        self._task.send(str(self._job_file))

    def poll(self) -> None:
        """Renew `progress`, `done` and `error`. A worker that has lost its GPU is replaced."""
        if self.done or self.error:
            return
        task = self._task
        exit_code, is_gpu_lost = task.read(), task.answer.get("gpu_lost")
        is_stalled = task.silent_seconds > STALLED_SECONDS
        self.progress = ProgressState(task.fraction, _STALLED if is_stalled else task.message)
        if task.answer and not is_gpu_lost:
            self.done, self.error = task.error is None, task.error
            self.engine_failed = bool(task.answer.get("engine"))
        elif exit_code is not None and (is_gpu_lost or not task.is_taken):
            self._replace(gpu_loss=task.error)
        elif exit_code is not None:
            self.error = self._explain_exit(exit_code)
            # A damaged library can crash as it loads.
            is_early = task.message.startswith(_STARTING)
            self.engine_failed = is_early and exit_code not in _OUT_OF_MEMORY_CODES

    def stop(self, afterwards: Callable[[], None] = lambda: None) -> None:
        """End the worker now. `reap` runs `afterwards`, once its files are free."""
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

    def _replace(self, gpu_loss: str | None) -> None:
        self._process.close()
        if gpu_loss:
            self._job = replace(self._job, gpu_losses=(*self._job.gpu_losses, gpu_loss))
        earlier = self._task.lines
        try:
            self._job.write(self._job_file)
            self._start()
            self._task.lines = earlier
        except HolisticConsistencyError as error:
            self.error = str(error)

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
        stopped += self._task.last_output
        if self._variables.get(ENGINE_VARIABLE):
            return f"{stopped} Try again. If it stops again, repair the engine."
        return (
            f"{stopped} Check that {self._python} is Python 3.11 or later with a working "
            "PyTorch, then try again."
        )
