"""How long a reviewer worked on a case."""

from time import monotonic

# Of a longer stretch without scrolling, painting or clicking, only this much counts.
IDLE_SECONDS = 60.0


class Stopwatch:
    def __init__(self) -> None:
        self._counted = 0.0
        self._last_activity = monotonic()

    @property
    def seconds(self) -> float:
        return self._counted + min(monotonic() - self._last_activity, IDLE_SECONDS)

    def note_activity(self) -> None:
        self.set(self.seconds)

    def set(self, seconds: float) -> None:
        self._counted, self._last_activity = seconds, monotonic()
