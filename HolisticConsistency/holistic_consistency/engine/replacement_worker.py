"""Scoring in another process, once a fatal CUDA error has shut this one out of the GPU."""

import sys
import tempfile
import time
import weakref
from pathlib import Path

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.job import Job
from holistic_consistency.core.progress import Progress
from holistic_consistency.core.worker_client import WorkerClient

_POLL_SECONDS = 0.05


class ReplacementWorker:
    """The worker that Slicer uses. It keeps its model loaded, and ends when this is dropped."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="hc-job-"))
        self._workers: list[WorkerClient] = []
        weakref.finalize(self, _end, self._workers, self._folder)

    def score(self, job: Job, progress: Progress) -> None:
        """Wait until the case is stored. Raises HolisticConsistencyError if it failed."""
        if self._workers:
            self._workers[0].send(job, self._folder)
        else:
            self._workers.append(WorkerClient(job, self._folder, python=sys.executable))
        (worker,) = self._workers
        try:
            while not (worker.done or worker.error):
                time.sleep(_POLL_SECONDS)
                worker.poll()
                progress(worker.progress.fraction, worker.progress.message)
        except BaseException:
            _stop(self._workers)
            raise
        if worker.error:
            raise HolisticConsistencyError(worker.error)


def _stop(workers: list[WorkerClient]) -> None:
    while workers:
        worker = workers.pop()
        worker.stop()
        worker.reap(wait=True)


def _end(workers: list[WorkerClient], folder: Path) -> None:
    _stop(workers)
    busy_files.discard(folder)
