"""One run of pip, and how far it has come."""

import os
import re
import sys
from collections import deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

from holistic_consistency.child_process import ChildProcess
from holistic_consistency.installing.requirements import meets
from holistic_consistency.interpreter import with_python

_LOG_LINES = 200
_UNITS = {"bytes": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
# The user's proxy, mirror and certificate stay. These settings would hide progress or stop pip.
_OVERRIDDEN = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_QUIET": "0", "PIP_NO_DEPS": "0"}
# pip ignores an empty setting, but takes a blank one as an empty list.
_NO_OTHER_SOURCES = {"PIP_EXTRA_INDEX_URL": " ", "PIP_FIND_LINKS": " "}


def into_folder(target: Path) -> list[str]:
    """Arguments that also undo a user's `user`, `prefix` and `root` settings."""
    where = ["--target", str(target), "--no-user", "--prefix=", "--root", target.anchor]
    return ["install", *where, "--no-compile", "--no-warn-conflicts"]


class PipRun:
    """With `one_source`, pip looks only where the arguments say. `python` replaces this one."""

    def __init__(
        self,
        arguments: Sequence[str],
        temporary: Path,
        *,
        one_source: bool,
        python: Path | None = None,
    ) -> None:
        self.exit_code: int | None = None
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        self.package = ""
        # Known once all are downloaded.
        self.to_unpack = 0
        self._temporary = temporary
        self._earlier_bytes = self._bytes = self._size = 0
        options = ["--only-binary=:all:", "--no-cache-dir", "--no-input", "--no-color"]
        options += ["--disable-pip-version-check", f"--progress-bar={_progress_style(python)}"]
        variables = with_python(python, os.environ) if python else dict(os.environ)
        variables |= _OVERRIDDEN | (_NO_OTHER_SOURCES if one_source else {})
        # On the engine's disk, whose space was checked, and where a killed pip's files are found.
        variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
        self.process = ChildProcess([sys.executable, "-m", "pip", *arguments, *options], variables)

    @property
    def downloaded_bytes(self) -> int:
        return self._earlier_bytes + self._bytes

    @property
    def unpacked(self) -> int:
        # pip prints nothing at this stage.
        try:
            return len(list(self._temporary.glob("pip-target-*/*/*/*.dist-info")))
        except OSError:
            return 0

    def poll(self) -> bool:
        """Whether it has ended."""
        lines, self.exit_code = self.process.read()
        for line in lines:
            self._take(line)
        return self.exit_code is not None

    def _take(self, line: str) -> None:
        if progress := re.match(r"Progress (\d+) of", line):
            self._bytes = int(progress[1])
            return
        self.lines.append(line)
        # Any other line means that the download before it has ended.
        self._bytes = max(self._bytes, self._size)
        if wheel := re.match(
            r"\s*(?:Downloading|Processing) (.+\.whl)(?: \(([\d.]+) (\w+)\))?(?!\.)", line
        ):
            self.package = re.split(r"[/\\]", unquote(wheel[1]))[-1].partition("-")[0]
            self._earlier_bytes += self._bytes
            self._bytes, self._size = 0, int(float(wheel[2] or 0) * _UNITS.get(wheel[3], 0))
        elif line.startswith("Installing collected packages:"):
            self.to_unpack = line.count(",") + 1


def _progress_style(python: Path | None) -> str:
    places = python.resolve().parents[1].glob("lib/python*/site-packages") if python else sys.path
    pip = next(iter(metadata.distributions(name="pip", path=list(map(str, places)))), None)
    return "raw" if pip and meets(pip.version, "pip>=24.1") else "off"
