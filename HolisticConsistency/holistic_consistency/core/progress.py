"""Reporting how far a job has come."""

from collections.abc import Callable
from dataclasses import dataclass

# Called with the share that is done, from 0 to 1, and with what is happening.
Progress = Callable[[float, str], None]


def silent(fraction: float, message: str) -> None:
    """Report nothing."""


def part_of(progress: Progress, start: float, end: float, prefix: str = "") -> Progress:
    """The progress of a step that takes the whole job from `start` to `end`."""
    return lambda fraction, message: progress(start + fraction * (end - start), prefix + message)


class StepCounter:
    """Progress through a known number of equal steps."""

    def __init__(self, progress: Progress, steps: int) -> None:
        self._progress, self._steps = progress, steps
        self._done, self._message = 0, ""

    def say(self, message: str) -> None:
        """Report what is happening now. It stands until the next is said."""
        self._message = message
        self._progress(min(1.0, self._done / self._steps), message)

    def advance(self) -> None:
        """Count one step as done. Steps beyond the last stay at 1."""
        self._done += 1
        self.say(self._message)


@dataclass(frozen=True)
class ProgressState:
    """What a progress bar shows: the share that is done, from 0 to 1, and the present step."""

    fraction: float
    message: str
