"""`doctor`'s report: gathered in fresh processes without waiting, and safe to paste in public.

A patient's name can't be recognised, so nothing here looks for one. What is known to be harmless
is kept, and the rest goes.
"""

import os
import platform
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from holistic_consistency.core.child_task import BackgroundTask, ChildTask
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.version import VERSION
from holistic_consistency.engine.free_memory import available_bytes
from holistic_consistency.install.probing import PROBE_FILE, Probe, Problem
from holistic_consistency.models.named.store import list_models
from holistic_consistency.results.sharing import PACKAGE, our_files, pieces_of

_GAP = "..."
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in ([\w<>]+)$', re.M)
_FRAMES_SHOWN = 6
_PROGRAM_FILE = re.compile(r"(?:[\w.+-]+\.(?:dll|so|dylib|pyd|py|exe)|python[\d.]*)\b", re.I)
_Rows = dict[str, list[str]]
_LAST_ERROR = "Last error"
_TITLE_WIDTH, _WIDTH = 14, 84
_ALL_WELL, _PARTLY, _CANNOT_SCORE = 0, 1, 2


class Doctor(BackgroundTask):
    """`poll` until it is true, or `wait`. Then read `text` and `status`. Nothing is raised.

    `python` and `environment` are the worker's. `host` has further lines by title, such as
    Slicer's version and "Rendering"; they and `host_problems` are shown as they are. Of
    `last_error` and the worker's `log`, only what can't name a patient is shown.
    """

    def __init__(
        self,
        *,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
        model: str | None = None,
        host: Mapping[str, str] | None = None,
        host_problems: Sequence[Problem] = (),
        last_error: str | None = None,
        log: str = "",
    ) -> None:
        self._python, self._environment, self._model = python, environment, model
        self._host, self._host_problems = host or {}, host_problems
        self._last_error, self._log = last_error, log
        self._probe = Probe(python, environment)
        self._loading: ChildTask | None = None
        self._is_cancelled = False
        self.text, self.status = "", _CANNOT_SCORE

    @property
    def step(self) -> str:
        """What is being checked, for a progress bar."""
        return "Loading the model" if self._loading else self._probe.message

    def poll(self) -> bool:
        if not self._probe.poll():
            return False
        if self._model and self._probe.works and not (self._loading or self._is_cancelled):
            arguments = {"model": self._model}
            self._loading = ChildTask(
                PROBE_FILE, "model_facts", arguments, self._python, self._environment
            )
        if self._loading and not self._loading.poll():
            return False
        if not (self.text or self._is_cancelled):
            self._conclude()
        return True

    def cancel(self) -> None:
        """Go on polling afterwards. There will be no text."""
        self._is_cancelled = True
        self._probe.cancel()
        if self._loading:
            self._loading.cancel()

    def _conclude(self) -> None:
        problems = [
            replace(each, cause=without_folders(each.cause.replace(self._python, "Python")))
            for each in self._probe.problems
        ]
        rows = _rows_of(self._probe.found)
        rows |= {title: [line] for title, line in self._host.items()}
        rows["Model"] = self._of_model(problems)
        rows["Named models"] = [_of_store(problems)]
        if self._last_error:
            rows[_LAST_ERROR] = [in_our_words(self._last_error), *places_in(self._log)]
        problems += self._host_problems
        self.text = _text_of(rows, problems)
        blocked = any(problem.blocks for problem in problems)
        self.status = _CANNOT_SCORE if blocked else _PARTLY if problems else _ALL_WELL

    def _of_model(self, problems: list[Problem]) -> list[str]:
        if not self._loading:
            return ["not tried, since the engine doesn't work" if self._model else "none given"]
        if self._loading.error is None:
            return list(self._loading.result)
        problems.append(
            Problem(
                f"The model can't be loaded: {in_our_words(self._loading.error)}",
                "For the whole message, use the model, or give it to `holistic-consistency "
                "inspect`.",
            )
        )
        return ["it doesn't load"]


def in_our_words(message: str) -> str:
    """Only the phrases that stand in this package's source. All that was filled in goes."""
    kept = (
        text if is_ours or not text.strip(" .,:;()\n") else f" {_GAP} "
        for text, is_ours in pieces_of(message)
    )
    return " ".join("".join(kept).split())


def places_in(log: str) -> list[str]:
    """The last steps of a log's tracebacks that lie in this package, without their messages."""
    places = []
    for path, line, function in _FRAME.findall(log):
        inner = path.replace("\\", "/").rpartition(f"/{PACKAGE.name}/")[2]
        if inner in our_files():
            places.append(f"{inner}:{line} in {function}")
    return places[-_FRAMES_SHOWN:]


def without_folders(text: str) -> str:
    """For what a library says as it loads. It has seen no scan, but names where it is installed.

    Folder names can hold spaces, so all goes from the first path to the last.
    """
    paths = re.search(r"[^\s(]*[\\/](?:.*[\\/])?", text, re.S)
    if not paths:
        return text
    rest = text[paths.end() :]
    return f"{text[: paths.start()]}{_GAP}{rest if _PROGRAM_FILE.match(rest) else ''}"


def _rows_of(found: Mapping[str, Any]) -> _Rows:
    """`found` is the probe's, and empty if it gave nothing."""
    system = f"{platform.system()} {platform.release()}, {platform.machine()}"
    rows = {"Version": [f"Holistic Consistency {VERSION}"]}
    rows["System"] = [f"{system}, {os.cpu_count()} processors"]
    rows["Python"] = ["it gave no answer"]
    if found:
        rosetta = ", under Rosetta" if found["rosetta"] else ""
        rows["Python"] = [f"{found['python']}, {found['machine']}{rosetta}"]
        packages = (f"{name}={_version(each)}" for name, each in found["packages"].items())
        rows["Packages"] = textwrap.wrap(", ".join(packages), _WIDTH)
    return rows | {"Device": _of_device(found), "Memory": [_of_memory(found)]}


def _text_of(rows: _Rows, problems: Sequence[Problem]) -> str:
    lines = [
        f"{'' if index else title:<{_TITLE_WIDTH - 1}} {line}"
        for title, own in rows.items()
        for index, line in enumerate(own)
    ]
    for problem in sorted(problems, key=lambda problem: not problem.blocks):
        lines += ["", f"{'Problem' if problem.blocks else 'Warning'}: {problem.cause}"]
        lines.append(f"Next step: {problem.next_step}")
    if not problems:
        lines += ["", f"No {'other ' if _LAST_ERROR in rows else ''}problem was found."]
    return "\n".join(lines)


def _version(package: Mapping[str, Any]) -> str:
    return package.get("version") or ("missing" if package.get("absent") else "broken")


def _of_device(found: Mapping[str, Any]) -> list[str]:
    devices, lines = found.get("devices", {}), ["none, since torch doesn't work"]
    if "chosen" in devices:
        lines = [f"{devices['chosen']} ({without_folders(devices['reason'])})"]
        lines += [f"torch is built for CUDA {devices['cuda']}"] if devices["cuda"] else []
    for gpu in found.get("gpus", {}).get("found", ()):
        lines.append(f"{gpu['name']}, driver {gpu['driver']}, capability {gpu['capability']}")
    return lines


def _of_memory(found: Mapping[str, Any]) -> str:
    free = found.get("memory", {}).get("free_bytes") or available_bytes()
    text = "unknown" if free is None else f"{free / 2**30:.1f} GiB free"
    if on_gpu := found.get("devices", {}).get("free_bytes"):
        return f"{text}, and {on_gpu / 2**30:.1f} GiB on the GPU"
    return text


def _of_store(problems: list[Problem]) -> str:
    try:
        models, faults = list_models()
    except StorageError as error:
        models, faults = [], [str(error)]
    if faults:
        cause = f"A named model can't be used: {in_our_words(faults[0])}"
        problems.append(Problem(cause, "`holistic-consistency models` says which.", blocks=False))
    return str(len(models))
