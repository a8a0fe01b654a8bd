"""Running inference/probe.py in a fresh process, without waiting for it."""

import json
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holistic_consistency import engine_path
from holistic_consistency.child_process import ChildProcess, Polled, python_variables
from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.installing.findings import Problem, problems_in
from holistic_consistency.installing.requirements import REQUIREMENTS

_SCRIPT = Path(__file__).parents[1] / "inference" / "probe.py"
# A virus scanner can take minutes over torch's first import.
_SILENT_SECONDS = 600


class Probe(Polled):
    """`poll` until it is true, or `wait`. Then read `problems`, and `found` for the details.

    `found` is the probe's JSON object, or empty if it gave none. Nothing is raised.
    """

    def __init__(
        self,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
        requirements: Mapping[str, str] = REQUIREMENTS,
    ) -> None:
        self.found: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self.step = "Starting Python"
        self._python, self._requirements = python, requirements
        self._is_engine = bool(python_variables(environment).get(engine_path.ENGINE_VARIABLE))
        self._last_line, self._heard_at = "", time.monotonic()
        self._process: ChildProcess | None = None
        try:
            self._process = ChildProcess([python, str(_SCRIPT), *requirements], environment)
        except HolisticConsistencyError as error:
            cause, _, next_step = str(error).rpartition(". ")
            self.problems = [Problem(f"{cause}.", next_step)]

    @property
    def works(self) -> bool:
        return bool(self.found) and not any(problem.blocks for problem in self.problems)

    def poll(self) -> bool:
        if self._process is None:
            return True
        lines, exit_code = self._process.read()
        for line in filter(str.strip, lines):
            self._take(line)
        if self.found:
            self.problems = problems_in(self.found, self._requirements, is_engine=self._is_engine)
        elif exit_code is not None:
            self.problems = [self._silence(f"ended with exit code {exit_code}")]
        elif time.monotonic() - self._heard_at > _SILENT_SECONDS:
            self.problems = [self._silence("stopped answering")]
        else:
            return False
        self.cancel()
        return True

    def cancel(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _take(self, line: str) -> None:
        self._heard_at = time.monotonic()
        if line.startswith('{"event": "probed"') and line.endswith("}"):
            self.found = json.loads(line)
            del self.found["event"]
        elif line.startswith("Checking "):
            self.step, self._last_line = line, ""
        else:
            self._last_line = line.strip().rstrip(".")[:300]

    def _silence(self, how: str) -> Problem:
        said = f" Its last output was: {self._last_line}." if self._last_line else ""
        cause = f'{self._python} {how} at the step "{self.step}".{said}'
        if self._is_engine:
            return Problem(cause, "Repair the engine.")
        return Problem(cause, "Check that it is Python 3.11 or later with a working PyTorch.")
