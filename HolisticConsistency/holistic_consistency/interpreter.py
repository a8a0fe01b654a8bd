"""Which program really runs when Slicer starts a Python."""

import ctypes
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# In an engine's environment, if Slicer's own Python can't run that engine.
PYTHON_VARIABLE = "HOLISTIC_CONSISTENCY_ENGINE_PYTHON"
_ARCH = "/usr/bin/arch"
_SLICERS_OWN = ("PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "DYLD_", "ITK_AUTOLOAD_PATH")


def is_under_rosetta() -> bool:
    """Whether this is an Intel program on Apple silicon, as Slicer is there."""
    if sys.platform != "darwin":
        return False
    answer, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    # An Intel Mac doesn't know the name, and leaves the answer at 0.
    ctypes.CDLL(None).sysctlbyname(
        b"sysctl.proc_translated",
        ctypes.byref(answer),
        ctypes.byref(size),
        None,
        ctypes.c_size_t(0),
    )
    return answer.value == 1


def with_python(python: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """An environment in which `python` takes this one's place, without this one's libraries."""
    kept = {name: value for name, value in environment.items() if not name.startswith(_SLICERS_OWN)}
    return kept | {PYTHON_VARIABLE: str(python)}


def real_command(command: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    program, *arguments = command
    if program == sys.executable:
        program = variables.get(PYTHON_VARIABLE) or _behind_launcher(program, variables)
    if program != sys.executable and is_under_rosetta() and shutil.which(program):
        # A program built for both processors would inherit Rosetta, and find no Apple GPU.
        return [_ARCH, "-arm64", "-arm64e", "-x86_64", program, *arguments]
    return [program, *arguments]


def _behind_launcher(python: str, variables: Mapping[str, str]) -> str:
    """On Windows, Slicer 5.10's launcher garbles arguments that aren't ASCII, and its own path.

    All that it does is to set variables, which Slicer's process has already.
    """
    path = Path(python)
    if path.name.lower() == "pythonslicer.exe" and "PYTHONHOME" in variables:
        real = path.with_name("python-real.exe")
        if real.is_file():
            return str(real)
    return python
