"""Probing a Python in a fresh process, and putting what was found as problems with next steps."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import Requirement

from holistic_consistency.core import child_process, user_folder
from holistic_consistency.core.child_process import python_variables
from holistic_consistency.core.child_task import PACKAGE_FOLDER, ChildTask
from holistic_consistency.install.requirements import OLDEST_PYTHON, REQUIREMENTS, SLOW_TORCH, meets

_SET_UP = "Set up the engine"
_PIP = "python -m pip"
_INTEL_PYTHON = ("darwin", "x86_64")
INTEL_MAC = "PyTorch has no current release for a Python built for Intel Macs."
NATIVE_PYTHON = (
    "On Apple silicon, set up the engine, or choose a native (arm64) Python. On a Mac with an "
    "Intel processor, score on another computer and review the results here."
)
PROBE_FILE = PACKAGE_FOLDER / "engine" / "probe.py"
# A virus scanner can take minutes over torch's first import.
_SILENT_SECONDS = 600


@dataclass(frozen=True)
class Problem:
    """Something wrong with a Python or a machine, as two sentences for the user."""

    cause: str
    next_step: str
    # Otherwise scoring works, only more slowly than it could.
    blocks: bool = True

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}"

    def for_python(self, python: str) -> "Problem":
        """With a pip command that can be pasted: a bare `python` may well be another."""
        program = f'"{python}"' if " " in python else python
        return replace(self, next_step=self.next_step.replace(_PIP, f"{program} -m pip"))


class Probe(ChildTask):
    """`poll` until it is true, or `wait`. Then read `problems`, and `found` for the details.

    `requirements` are pip's, by the name of the module. Nothing is raised.
    """

    def __init__(
        self,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
        requirements: Mapping[str, str] = REQUIREMENTS,
    ) -> None:
        super().__init__(PROBE_FILE, "probe", {"modules": list(requirements)}, python, environment)
        self.message = "Starting Python"
        self.problems: list[Problem] = []
        self._python, self._requirements = python, requirements
        self._is_engine = bool(python_variables(environment).get(user_folder.ENGINE_VARIABLE))
        if self.error:
            cause, _, next_step = self.error.rpartition(". ")
            self.problems = [Problem(f"{cause}.", next_step)]

    @property
    def found(self) -> dict[str, Any]:
        """What `engine.probe.probe` returned. Empty if it gave no answer."""
        return self.result or {}

    @property
    def works(self) -> bool:
        """Whether that Python can score, if perhaps slowly."""
        return bool(self.found) and not any(problem.blocks for problem in self.problems)

    def poll(self) -> bool:
        if not self.process or self._is_stopped:
            return True
        exit_code = self.read()
        if self.found:
            self.problems = problems_in(self.found, self._requirements, is_engine=self._is_engine)
        elif self.error:
            self.problems = [self._no_answer(f"failed ({self.error})")]
        elif exit_code is not None:
            self.problems = [self._no_answer(f"ended with exit code {exit_code}")]
        elif self.silent_seconds > _SILENT_SECONDS:
            self.problems = [self._no_answer("stopped answering")]
        else:
            return False
        self.cancel()
        return True

    def cancel(self) -> None:
        """It waits until the process has gone, since the engine's files may be removed next."""
        super().cancel()
        if self.process:
            self.process.reap(wait=True)

    def _take(self, line: str) -> None:
        step = self.message
        super()._take(line)
        # What an earlier step printed explains nothing.
        if self.message != step:
            self.lines.clear()

    def _no_answer(self, how: str) -> Problem:
        cause = f'{self._python} {how} at the step "{self.message}".{self.last_output}'
        if self._is_engine:
            return Problem(cause, "Repair the engine.")
        return Problem(cause, "Check that it is Python 3.11 or later with a working PyTorch.")


def problems_in(
    found: Mapping[str, Any], requirements: Mapping[str, str], *, is_engine: bool
) -> list[Problem]:
    """`is_engine`: the packages are those that we installed, so the remedy is our repair."""
    if tuple(map(int, found["python"].split(".")[:2])) < OLDEST_PYTHON:
        oldest = ".".join(map(str, OLDEST_PYTHON))
        return [Problem(f"Python {found['python']} is too old.", f"Use Python {oldest} or later.")]
    # Slicer's own packages are shared with other extensions, so pip is never advised for them.
    button = "Repair the engine" if is_engine else _SET_UP if found.get("slicer") else None
    blocking = [*_of_packages(found["packages"], requirements, button), *_of_torch(found, button)]
    if blocking and (found["system"], found["machine"]) == _INTEL_PYTHON:
        return [Problem(f"{INTEL_MAC} Its last, 2.2, doesn't work with numpy 2.", NATIVE_PYTHON)]
    return blocking or list(_of_gpu(found, button))


def is_intel_mac(system: str, machine: str) -> bool:
    """Of this process. Under Rosetta, Apple silicon too reports an Intel processor."""
    return (system, machine) == _INTEL_PYTHON and not child_process.is_under_rosetta()


def _remedy(button: str | None, options: str, requirements: list[str]) -> str:
    if button:
        return f"{button}."
    quoted = " ".join(f'"{requirement}"' for requirement in requirements)
    return f"With that Python, run: {_PIP} install {options}{quoted}"


def _of_packages(
    packages: Mapping[str, Any], requirements: Mapping[str, str], button: str | None
) -> Iterator[Problem]:
    absent = []
    for module, requirement in requirements.items():
        package, name = packages.get(module, {"absent": True}), Requirement(requirement).name
        if package.get("absent"):
            absent.append(requirement)
        elif "error" in package:
            remedy = _remedy(button, "--force-reinstall ", [requirement])
            yield Problem(f"{name} is installed but broken ({package['error']}).", remedy)
        elif not meets(package["version"], requirement):
            remedy = _remedy(button, "", [requirement])
            yield Problem(f"{name} is at {package['version']}; {requirement} is needed.", remedy)
    if absent:
        names = ", ".join(Requirement(requirement).name for requirement in absent)
        verb = "is" if len(absent) == 1 else "are"
        yield Problem(f"{names} {verb} not installed.", _remedy(button, "", absent))


def _of_torch(found: Mapping[str, Any], button: str | None) -> Iterator[Problem]:
    devices = found.get("devices", {})
    if error := found.get("round_trip", {}).get("error"):
        remedy = _remedy(button, "--upgrade ", ["torch", "numpy"])
        yield Problem(f"torch and numpy don't work together ({error}).", remedy)
    elif error := devices.get("error") or devices.get("tried", {}).get("cpu"):
        remedy = _remedy(button, "--force-reinstall ", ["torch"])
        yield Problem(f"torch can't run a network ({error}).", remedy)


def _of_gpu(found: Mapping[str, Any], button: str | None) -> Iterator[Problem]:
    devices, gpus = found.get("devices"), found.get("gpus", {}).get("found")
    if found["rosetta"]:
        yield Problem("This Python runs under Rosetta, which is slow.", NATIVE_PYTHON, False)
    if not devices or not gpus:
        return
    if devices["chosen"] == "cuda":
        version, faster = found["packages"]["torch"]["version"], f"torch!={SLOW_TORCH}"
        if not meets(version, faster):
            cause = f"torch {version} runs 3D networks several times more slowly than others do."
            yield Problem(cause, _remedy(button, "", [faster]), blocks=False)
        return
    gpu, failure = gpus[0], devices["tried"]["cuda"]
    another = button or "Install a CUDA build of torch that suits it"
    if not devices["cuda"]:
        cause = f"This torch is a CPU build, so the {gpu['name']} is not used."
        step = f"{another}, after updating NVIDIA's driver if it is old."
    elif "no kernel image" in failure:
        cause = (
            f"This torch (CUDA {devices['cuda']}) has no kernels for the {gpu['name']} "
            f"(compute capability {gpu['capability']}), so the CPU is used."
        )
        step = f"{another} with another build of PyTorch." if button else f"{another}."
    else:
        cause = f"torch (CUDA {devices['cuda']}) can't use the {gpu['name']}: {failure}."
        step = f"Update NVIDIA's driver, now {gpu['driver']}, and restart. The CPU works meanwhile."
    yield Problem(cause, step, blocks=False)
