"""Showing a training's progress: bars in a terminal, and plain lines in a log."""

from collections import deque
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from holistic_consistency.api import TrainingStep

_LOG_LINES_PER_MEMBER = 10
_STEPS_IN_MEAN_LOSS = 50


class TrainingDisplay:
    """A bar for each stage, for as long as it is entered."""

    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[loss]}"),
            console=self._console,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._losses: deque[float] = deque(maxlen=_STEPS_IN_MEAN_LOSS)

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def say(self, text: str) -> None:
        """Print a line, above the bars."""
        self._console.print(text)

    def show(self, step: TrainingStep) -> None:
        """Move the stage's bar on. The loss shown is a running mean, as one step's is noisy."""
        stage, done, total = step.stage, step.done, step.total
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage, total=total, loss="")
            self._losses.clear()
        loss = ""
        if step.loss is not None:
            self._losses.append(step.loss)
            loss = f"loss {fmean(self._losses):.3f}"
        self._bars.update(self._tasks[stage], completed=done, loss=loss)
        due = done == total or (loss and done % max(1, total // _LOG_LINES_PER_MEMBER) == 0)
        if due and self._bars.disable:
            self.say(f"{stage}: {done}/{total} {loss}".rstrip())
