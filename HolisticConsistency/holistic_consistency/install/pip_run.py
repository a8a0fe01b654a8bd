"""One run of pip: how far it has come, and why it failed."""

import os
import re
import sys
from collections import deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

from holistic_consistency.core.child_process import ChildProcess, with_python
from holistic_consistency.install.requirements import meets

_LOG_LINES = 200
_UNITS = {"bytes": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}
# The user's proxy, mirror and certificate stay. These settings would hide progress or stop pip.
_OVERRIDDEN = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_QUIET": "0", "PIP_NO_DEPS": "0"}
# pip ignores an empty setting, but takes a blank one as an empty list.
_NO_OTHER_SOURCES = {"PIP_EXTRA_INDEX_URL": " ", "PIP_FIND_LINKS": " "}
_OFFLINE = "or set up from a folder of wheels."
# The first that matches counts. A failed connection also ends in "No matching distribution".
_CAUSES = {
    r"No space left|Errno 28\b|Disk quota|WinError 112\b": (
        "The disk filled up. Make room, or set HOLISTIC_CONSISTENCY_HOME to a folder on another "
        "disk."
    ),
    r"Long Path|WinError 206\b|name too long": (
        "A file's path is longer than the system allows. Set HOLISTIC_CONSISTENCY_HOME to a short "
        "path such as C:\\hc, or turn on long paths in Windows."
    ),
    r"Errno 13\b|WinError (5|32)\b": (
        "A file could not be written. Check the folder's permissions, and whether a virus scanner "
        "blocks it."
    ),
    r"No module named pip": "This Python has no pip. Choose a Python that has PyTorch.",
    r"Wheel .* is invalid|BadZipFile|DO NOT MATCH THE HASHES": (
        "A wheel is damaged or incomplete; the details name it. Download or copy it again."
    ),
    r"CERTIFICATE_VERIFY_FAILED|SSLError|TLS CA certificate": (
        "The server's certificate was not accepted, as happens behind a hospital's proxy. Ask for "
        f"the network's certificate file and name it in PIP_CERT, {_OFFLINE}"
    ),
    r"ProxyError|407 Proxy": (
        f"The proxy refused or did not answer. Check HTTPS_PROXY and pip's settings, {_OFFLINE}"
    ),
    r"ConnectionError|ConnectTimeout|ReadTimeout|Connection broken|incomplete-download|"
    r"connection broken by|HTTP error \d+": (
        "The download failed. Check the network and try again. Behind a proxy, set HTTPS_PROXY, "
        f"{_OFFLINE}"
    ),
}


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
        """Of all wheels so far. With a pip before 24.1, only whole wheels count."""
        return self._earlier_bytes + self._bytes

    @property
    def unpacked(self) -> int:
        """The number of packages so far, counted on disk: pip prints nothing at this stage."""
        try:
            return len(list(self._temporary.glob("pip-target-*/*/*/*.dist-info")))
        except OSError:
            # pip is moving them into place.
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


def into_folder(target: Path) -> list[str]:
    """Arguments that also undo a user's `user`, `prefix` and `root` settings."""
    where = ["--target", str(target), "--no-user", "--prefix=", "--root", target.anchor]
    return ["install", *where, "--no-compile", "--no-warn-conflicts"]


def explain(log: str, wheels: Path | None) -> str:
    """The cause and the next step, from a failed pip's output. `wheels` is its source, if local."""
    for pattern, explanation in _CAUSES.items():
        if re.search(pattern, log):
            return explanation
    if missing := re.search(r"No matching distribution found for ([^\s;]+)", log):
        if wheels:
            return (
                f"{wheels} has no wheel of {missing[1]} for this Python and system. Fill it by "
                "running the download commands on a computer with the same system."
            )
        return (
            f"The package index offers no wheel of {missing[1]} for this Python and system. "
            f"Check pip's index and whether the network blocks it, {_OFFLINE}"
        )
    lines = re.findall(r"^ERROR: (.+)", log, re.M) or log.strip().splitlines()[-1:] or ["no output"]
    return (
        f"pip failed ({lines[0].rstrip('.')[:300]}). "
        "Try again, or choose a Python that has PyTorch."
    )


def _progress_style(python: Path | None) -> str:
    places = python.resolve().parents[1].glob("lib/python*/site-packages") if python else sys.path
    pip = next(iter(metadata.distributions(name="pip", path=list(map(str, places)))), None)
    return "raw" if pip and meets(pip.version, "pip>=24.1") else "off"
