"""Calling one of our functions in a fresh Python, and following it without waiting.

This is the parent's side. child_main.py is the child's, and lists the events.
"""

import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from holistic_consistency.core import child_main
from holistic_consistency.core.child_process import ChildProcess, python_variables
from holistic_consistency.core.errors import HolisticConsistencyError

PACKAGE_FOLDER = Path(__file__).parents[1]
_MAIN = Path(child_main.__file__)
_LOG_LINES = 200
_POLL_SECONDS = 0.05


class BackgroundTask(ABC):
    """Work in other processes, which a window polls and a command waits for."""

    @abstractmethod
    def poll(self) -> bool:
        """Whether it has ended."""

    @abstractmethod
    def cancel(self) -> None:
        """End it now. Go on polling afterwards."""

    def wait(self) -> Self:
        """Poll until it has ended. Ctrl-C cancels it."""
        try:
            while not self.poll():
                time.sleep(_POLL_SECONDS)
        finally:
            self.cancel()
        return self


class ChildTask(BackgroundTask):
    """`poll` until it is true. Then there is a `result` or an `error`, unless it was cancelled.

    `function` in `file` is called with `progress` and the `arguments`, which are JSON like its
    result. `words` become its `sys.argv[1:]`, which other users can read. Nothing is raised.
    """

    def __init__(
        self,
        file: Path,
        function: str,
        arguments: Mapping[str, Any],
        python: str,
        environment: Mapping[str, str] | None,
        words: Sequence[str] = (),
    ) -> None:
        self.error: str | None = None
        self._begin(is_taken=True)
        self._is_stopped = False
        # None if it could not start.
        self.process: ChildProcess | None = None
        command = [python, str(_MAIN), str(file), *words]
        try:
            self.process = ChildProcess(command, python_variables(environment), lifeline=True)
            self.process.send([function, arguments])
        except HolisticConsistencyError as error:
            self.error = str(error)

    def _begin(self, *, is_taken: bool) -> None:
        self.fraction, self.message = 0.0, "Starting"
        # The event "done" or "failed", once it has come.
        self.answer: dict[str, Any] = {}
        self.result: Any = None
        self.error = None
        # The end of what the child printed, without its events.
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        # False while a request lies unread.
        self.is_taken = is_taken
        self._heard_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        """The time since `read` last found any output."""
        return time.monotonic() - self._heard_at

    @property
    def last_output(self) -> str:
        """A sentence after a space, to append to an error. Empty if nothing was printed."""
        line = self.lines[-1].strip().rstrip(".")[:300] if self.lines else ""
        return f" Its last output was: {line}." if line else ""

    def poll(self) -> bool:
        if self.process and not self._is_stopped:
            exit_code = self.read()
            if exit_code is not None and not self.answer:
                self.error = (
                    f"Python stopped without a result (exit code {exit_code}). Check that it is "
                    "3.11 or later and that memory is free, then try again."
                )
            if not (self.answer or self.error):
                return False
            self.cancel()
        return not self.process or self.process.reap()

    def cancel(self) -> None:
        if self.process and not self._is_stopped:
            self.process.stop()
        self._is_stopped = True

    def read(self) -> int | None:
        """Take in the child's new output, and leave it running. Returns its exit code, if any."""
        assert self.process
        lines, exit_code = self.process.read()
        for line in filter(str.strip, lines):
            self._heard_at = time.monotonic()
            self._take(line)
        return exit_code

    def send(self, request: object) -> None:
        """Forget the last answer, and give a child that stays its next request."""
        assert self.process
        self.read()
        self._begin(is_taken=False)
        self.process.send(request)

    def _take(self, line: str) -> None:
        try:
            # A library's unfinished line can come before an event.
            event, _ = json.JSONDecoder().raw_decode(line, line.index('{"event"'))
        except ValueError:
            # Plain output, for the log.
            event = None
        match event:
            case {"event": "started", "pid": int(pid)} if self.process:
                self.process.interpreter_pid, self.is_taken = pid, True
            case {"event": "progress", "fraction": float() | int() as fraction}:
                self.fraction = min(max(fraction, 0), 1)
                self.message = str(event.get("message", ""))
            case {"event": "done" | "failed" as kind} if self.is_taken and not self.answer:
                self.answer, self.result = event, event.get("result")
                if kind == "failed":
                    self.error = str(event.get("message") or "The worker failed. See its log.")
            case {"event": "working"}:
                pass
            case _:
                self.lines.append(line)
