"""Calling one of our functions in a fresh process, and following it without waiting."""

import contextlib
import json
import os
import pkgutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holistic_consistency.core.child_process import ChildProcess, python_variables
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.user_folder import use_engine

# Not an argument, which other users can read: an address can hold a token.
_VARIABLE = "HOLISTIC_CONSISTENCY_TASK"
_START = (
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
    "from holistic_consistency.core.child_task import serve; serve()"
)


class ChildTask:
    """`poll` until it is true. Then there is a `result` or an `error`, unless it was cancelled.

    `function` is "module:name". It is called with `progress` and the arguments, which are JSON
    like its result.
    """

    def __init__(
        self,
        function: str,
        arguments: Mapping[str, Any],
        python: str,
        environment: Mapping[str, str] | None,
    ) -> None:
        self.fraction, self.message = 0.0, "Starting"
        self.result: Any = None
        self.error: str | None = None
        self._process: ChildProcess | None = None
        self._is_stopped = False
        variables = python_variables(environment) | {_VARIABLE: json.dumps([function, arguments])}
        reading, writing = os.pipe()
        self._lifeline = os.fdopen(writing, "wb")
        try:
            command = [python, "-c", _START, str(Path(__file__).parents[2])]
            self._process = ChildProcess(command, variables, stdin=reading)
        except HolisticConsistencyError as error:
            self.error = str(error)
            self.cancel()
        finally:
            os.close(reading)

    def poll(self) -> bool:
        """Whether the process has gone."""
        if self._process and not self._is_stopped:
            lines, exit_code = self._process.read()
            for line in lines:
                self._take(line)
            if exit_code is not None and not self._is_stopped:
                self.error = (
                    f"Python stopped without a result (exit code {exit_code}). Check that it is "
                    "3.11 or later and that memory is free, then try again."
                )
                self.cancel()
        if self._process and self._is_stopped and self._process.reap():
            self._process = None
        return self._process is None

    def cancel(self) -> None:
        """Go on polling afterwards."""
        self._lifeline.close()
        if self._process and not self._is_stopped:
            self._process.stop()
        self._is_stopped = True

    def _take(self, line: str) -> None:
        event = None
        with contextlib.suppress(ValueError):
            event = json.loads(line)
        match event:
            case {"event": "progress", "fraction": fraction, "message": message}:
                self.fraction, self.message = fraction, message
            case {"event": "ended", "result": result, "error": error}:
                self.result, self.error = result, error
                self.cancel()


def serve() -> None:
    """The child's side. It ends when its input closes, so it never outlives its parent."""
    # On Windows, a pending read of descriptor 0 itself would block the loading of libraries.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        try:
            os.read(lifeline, 1)
        finally:
            os._exit(1)

    def progress(fraction: float, message: str) -> None:
        _say("progress", fraction=fraction, message=message)

    threading.Thread(target=watch, daemon=True).start()
    use_engine()
    function, arguments = json.loads(os.environ.pop(_VARIABLE))
    try:
        result = pkgutil.resolve_name(function)(progress=progress, **arguments)
        _say("ended", result=result, error=None)
    except HolisticConsistencyError as error:
        _say("ended", result=None, error=str(error))
    except Exception as error:
        _say("ended", result=None, error=f"{type(error).__name__}: {error}")
    # At once: a library can hang as it is unloaded.
    os._exit(0)


def _say(event: str, **content: object) -> None:
    # The first newline parts it from anything that a library left unfinished.
    sys.stdout.write(f"\n{json.dumps({'event': event, **content})}\n")
    sys.stdout.flush()
