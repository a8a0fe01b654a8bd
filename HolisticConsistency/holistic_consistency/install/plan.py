"""What an installation will do, to be shown before it starts."""

import contextlib
import platform
import re
import shutil
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from holistic_consistency.core import child_process
from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.install import builds
from holistic_consistency.install.builds import GIGABYTE, STANDARD, Gpu, nvidia_gpus
from holistic_consistency.install.probing import INTEL_MAC, NATIVE_PYTHON, is_intel_mac
from holistic_consistency.install.requirements import SLOW_TORCH

# Slicer's version, so that one folder of wheels suits any Mac.
PYTHON_VERSION = "{}.{}".format(*sys.version_info)
_PROGRAM = f"bin/python{PYTHON_VERSION}"
# Those of python.org and of Homebrew, which are always native.
NATIVE_PYTHONS: Sequence[Path] = (
    Path("/Library/Frameworks/Python.framework/Versions", PYTHON_VERSION, _PROGRAM),
    Path("/opt/homebrew", _PROGRAM),
)
INSTALL_PYTHON = f"Install Python {PYTHON_VERSION} from python.org, then set up the engine again."
_OWN_INDEX = "the package index that pip is set to use (normally pypi.org)"
# A folder may hold many wheels that are not ours.
_MOST_UNPACKED = 8 * GIGABYTE


@dataclass(frozen=True)
class Plan:
    """Where the engine goes, and where its packages come from. `system` is a `sys.platform`."""

    folder: Path
    requirements: Mapping[str, str]
    system: str
    gpus: list[Gpu]
    # In the order to try.
    builds: list[str]
    torch_index: str
    wheels: Path | None = None
    unpacked_wheels: int = 0
    # Under Rosetta the engine has a Python of its own: `python`, or else one that is downloaded.
    is_native: bool = False
    python: Path | None = None

    def sizes(self, build: str) -> tuple[int, int]:
        """Bytes to download, and bytes once unpacked."""
        return (
            (0, self.unpacked_wheels) if self.wheels else builds.estimated_bytes(build, self.system)
        )

    def check_space(self, build: str) -> None:
        """Raises StorageError unless the disk can hold the download and the unpacked engine."""
        existing = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        free, needed = shutil.disk_usage(existing).free, sum(self.sizes(build))
        if free < needed:
            raise StorageError(
                f"The installation needs about {_amount(needed)} in {self.folder}, and "
                f"{_amount(free)} is free. Make room, or set HOLISTIC_CONSISTENCY_HOME to a folder "
                "on another disk."
            )

    @property
    def description(self) -> str:
        """For the user to agree to: the sizes, and each host that will be contacted."""
        first = self.builds[0]
        download, unpacked = self.sizes(first)
        names = ", ".join(re.split("[<>=]", one)[0] for one in self._without_torch)
        cost = (
            f"The engine takes an estimated {_amount(unpacked)} in {self.folder}. "
            "Slicer's own packages are not changed."
        )
        if self.wheels:
            lines = [f"PyTorch, {names} are taken from {self.wheels}. Nothing is downloaded."]
        else:
            source = _OWN_INDEX if first == STANDARD else _host(self.torch_index)
            of_others = "the same place" if first == STANDARD else _OWN_INDEX
            lines = [
                self._graphics,
                f"{builds.title(first, self.system)} is downloaded from {source}.",
                f"{names} and what they need come from {of_others}.",
            ]
            cost = f"The download is an estimated {_amount(download)}. {cost}"
        if others := self.builds[1:]:
            tried = ", then ".join(
                f"{builds.title(one, self.system)}, at an estimated {_amount(self.sizes(one)[0])}"
                for one in others
            )
            lines.append(f"If that build can't be had or doesn't start, the next is {tried}.")
        return "\n".join([cost, "", *filter(None, [self._about_python, *lines])])

    @property
    def download_commands(self) -> str:
        """What fills a folder of wheels for this computer, on another with the same system."""
        options = f"--only-binary=:all: --python-version {PYTHON_VERSION}"
        start = f"python -m pip download {options} -d wheels"
        if self.builds[0] == STANDARD:
            return " ".join([start, *(f'"{one}"' for one in self.requirements.values())])
        index = f"--index-url {self.torch_index}/{self.builds[0]}"
        rest = " ".join(f'"{one}"' for one in self._without_torch)
        return f'{start} {index} "{self.requirements["torch"]}"\n{start} {rest}'

    @property
    def _without_torch(self) -> list[str]:
        return [one for module, one in self.requirements.items() if module != "torch"]

    @property
    def _about_python(self) -> str:
        if not self.is_native:
            return ""
        why = "To use Apple's processor and GPU, the engine runs in"
        if self.python:
            return f"{why} {self.python}, which is not changed."
        return (
            f"{why} its own Python {PYTHON_VERSION}. The tool uv, from pip's index, "
            "downloads that from astral.sh or github.com."
        )

    @property
    def _graphics(self) -> str:
        if self.system == "darwin":
            return ""
        found = ", ".join(f"{gpu.name} (driver {gpu.driver})" for gpu in self.gpus)
        if not found:
            return "No NVIDIA GPU with a working driver was found."
        if builds.builds_for(self.gpus, self.system)[0] in (builds.CPU, STANDARD):
            return f"Found: {found}. No build of PyTorch suits it; a newer driver may help."
        return f"Found: {found}."


def make_plan(
    folder: Path,
    requirements: Mapping[str, str],
    *,
    torch_index: str,
    wheels: Path | None = None,
    build: str | None = None,
    gpus: list[Gpu] | None = None,
    system: str = sys.platform,
    machine: str = platform.machine(),
) -> Plan:
    """From a folder of `wheels`, or else the network. `build` overrules the choice of torch.

    Without `gpus` it waits for NVIDIA's driver to list them. Raises InputError on an Intel Mac, and
    for a folder with no wheels or an unknown build.
    """
    if is_intel_mac(system, machine):
        raise InputError(f"{INTEL_MAC} {NATIVE_PYTHON}")
    requirements = {**requirements, "torch": f"{requirements['torch']},!={SLOW_TORCH}"}
    if system == "win32":
        # 2.13 fails to install in Slicer on Windows.
        requirements = {**requirements, "torch": f"{requirements['torch']},<2.13"}
    is_native = child_process.is_under_rosetta()
    python = next((place for place in NATIVE_PYTHONS if is_native and place.is_file()), None)
    planned = partial(Plan, folder, requirements, system, is_native=is_native, python=python)
    if wheels:
        if is_native and not python:
            raise InputError(
                "On Apple silicon the engine needs a native (arm64) Python, which no wheel holds. "
                + INSTALL_PYTHON
            )
        wheels = Path(wheels).expanduser().absolute()
        return planned([], [STANDARD], "", wheels, _unpacked(wheels))
    gpus = nvidia_gpus() if gpus is None else gpus
    order = builds.builds_for(gpus, system) if torch_index else [STANDARD]
    if build:
        if not re.fullmatch(rf"cu\d{{3}}|cpu|{STANDARD}" if torch_index else STANDARD, build):
            known = ", ".join(builds.BUILDS if torch_index else [STANDARD])
            raise InputError(f"{build!r} is no build of PyTorch. Choose one of: {known}.")
        order = [build]
    return planned(gpus, order, torch_index)


def _unpacked(wheels: Path) -> int:
    if not (files := list(wheels.glob("*.whl"))):
        raise InputError(
            f"{wheels} holds no wheels (.whl files). Choose the folder that pip download filled."
        )
    total = 0
    for file in files:
        # pip names a damaged wheel, if it is one that we need.
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as wheel:
            total += sum(member.file_size for member in wheel.infolist())
    return min(total, _MOST_UNPACKED)


def _host(url: str) -> str:
    """Without the password that a mirror's address may hold."""
    return urlsplit(url).hostname or url


def _amount(size: int) -> str:
    return f"{size / GIGABYTE:.1f} GB"
