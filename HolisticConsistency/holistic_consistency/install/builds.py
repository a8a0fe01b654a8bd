"""This computer's GPUs, and the build of torch that suits them, for releases up to 2.14."""

import logging
import math
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from holistic_consistency.core.child_process import run_program
from holistic_consistency.core.errors import HolisticConsistencyError

INDEX_VARIABLE = "HOLISTIC_CONSISTENCY_TORCH_INDEX"
_PYTORCH_INDEX = "https://download.pytorch.org/whl"
GIGABYTE = 10**9
CPU = "cpu"
# Whatever pip's own index has: with CUDA on Linux, and without it elsewhere.
STANDARD = "standard"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Cuda:
    oldest_driver: int
    lowest_capability: float
    highest_capability: float = math.inf


# Best first. cu128 ended with torch 2.11, and is for RTX 50 cards with a driver before 580.
_CUDA = {
    "cu130": _Cuda(580, 7.5),
    "cu126": _Cuda(525, 5.0, 9.0),
    "cu128": _Cuda(525, 7.5),
}


BUILDS = (*_CUDA, CPU, STANDARD)


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA card, with its driver's version and its CUDA compute capability."""

    name: str
    driver: str
    capability: float


def nvidia_gpus() -> list[Gpu]:
    """Empty without a working driver, or with one too old to tell a card's compute capability."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    asked = [program, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        told, _ = run_program(asked, seconds=10)
    except HolisticConsistencyError as error:
        _log.debug("nvidia-smi can't be run (%s).", type(error).__name__)
        return []
    rows = re.findall(r"^(.+), (\d[\d.]*), (\d+\.\d+)", told, re.M)
    return [Gpu(name, driver, float(capability)) for name, driver, capability in rows]


def gpus_as_json(progress: object = None) -> list[dict[str, object]]:
    """`nvidia_gpus` for a `ChildTask`, since the driver can take seconds to answer."""
    return [vars(gpu) for gpu in nvidia_gpus()]


def torch_index() -> str:
    """PyTorch's own index, or the user's mirror of it. Empty if the user wants neither."""
    return os.environ.get(INDEX_VARIABLE, _PYTORCH_INDEX).strip().rstrip("/")


def builds_for(gpus: Sequence[Gpu], system: str) -> list[str]:
    """In the order to try. The last needs neither this table nor PyTorch's index."""
    if system == "darwin":
        return [STANDARD]
    # CUDA's first device, which the worker uses, is the fastest.
    gpu = max(gpus, key=lambda one: one.capability, default=None)
    suited = [
        name
        for name, cuda in _CUDA.items()
        if gpu
        and int(gpu.driver.partition(".")[0]) >= cuda.oldest_driver
        and cuda.lowest_capability <= gpu.capability <= cuda.highest_capability
    ]
    return [*(suited or [CPU] * (system == "linux")), STANDARD]


def title(build: str, system: str) -> str:
    """As the user reads it, such as "PyTorch for CUDA 12.6". `system` is a `sys.platform`."""
    if build == STANDARD:
        return "PyTorch's standard build" + (" (CPU only)" if system == "win32" else "")
    if build == CPU:
        return "PyTorch for the CPU"
    return f"PyTorch for CUDA {build[2:-1]}.{build[-1]}"


def estimated_bytes(build: str, system: str) -> tuple[int, int]:
    """The whole engine's download, and its size once unpacked."""
    if not _has_cuda(build, system):
        return 4 * GIGABYTE // 10, 15 * GIGABYTE // 10
    return (
        (3 * GIGABYTE, 6 * GIGABYTE)
        if build in ("cu130", STANDARD)
        else (4 * GIGABYTE, 8 * GIGABYTE)
    )


def _has_cuda(build: str, system: str) -> bool:
    return system == "linux" if build == STANDARD else build != CPU
