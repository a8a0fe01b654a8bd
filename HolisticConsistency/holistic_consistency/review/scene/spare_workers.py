"""The workers that have no run: one that waits with its model loaded, and those that are ending."""

from collections.abc import Mapping

from holistic_consistency.core.worker_client import WorkerClient


class SpareWorkers:
    def __init__(self) -> None:
        # It ends by itself after a while.
        self.idle: WorkerClient | None = None
        self._ending: list[WorkerClient] = []

    @property
    def are_ending(self) -> bool:
        return bool(self._ending)

    def idle_for(self, python: str, environment: Mapping[str, str] | None) -> WorkerClient | None:
        """An idle worker that was started otherwise is stopped."""
        if self.idle and not self.idle.can_serve(python, environment):
            self.stop_idle()
        return self.idle

    def stop_idle(self) -> None:
        worker, self.idle = self.idle, None
        if worker:
            worker.stop()
            self.see_off(worker)

    def see_off(self, stopped: WorkerClient) -> None:
        if not stopped.reap():
            self._ending.append(stopped)

    def reap(self) -> bool:
        """Whether any has gone since the last call."""
        before = len(self._ending)
        self._ending = [worker for worker in self._ending if not worker.reap()]
        return len(self._ending) < before

    def close(self) -> None:
        self.stop_idle()
        while self._ending:
            self._ending.pop().reap(wait=True)
