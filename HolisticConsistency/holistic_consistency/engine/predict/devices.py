"""Choosing where, and in what precision, the networks run."""

import contextlib
import functools
import gc
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.record import DeviceRecord

# bfloat16 moves about one voxel in a thousand, so a processor scores in it only on request.
BFLOAT16 = "HOLISTIC_CONSISTENCY_BFLOAT16"
_GPU_BATCH = 8
# Of the GPU's memory, what is left for the kernels that CUDA loads and for the screen.
_SPARED_BYTES = 2**28
_CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Device:
    """Where and how one attempt at a case runs. `reason` tells the user why there."""

    name: str
    dtype: torch.dtype
    channels_last: bool
    reason: str
    # Nothing is left out to save time or memory.
    exact: bool = False
    # The most passes that run at once.
    batch: int = 1
    # Only the network runs on the device.
    sums_on_host: bool = False
    # Often below `batch`. Only a batch smaller than these would save memory.
    batches_tried: set[int] = field(default_factory=set, init=False, compare=False)

    @property
    def sums_on(self) -> str:
        """The torch device that holds the scan and the blended outputs."""
        return "cpu" if self.sums_on_host else self.name

    @property
    def blends_in(self) -> torch.dtype:
        """float16 is at least as fine as a network's half precision of either kind."""
        return torch.float32 if self.dtype == torch.float32 else torch.float16

    def free_bytes(self) -> int | None:
        """Of a CUDA device, with what torch holds but doesn't use."""
        if self.name != "cuda":
            return None
        return max(0, _cuda_allowance() - torch.cuda.memory_allocated())

    @contextlib.contextmanager
    def within_memory(self) -> Iterator[None]:
        """Have torch refuse what doesn't fit the card.

        On Windows and WSL the driver would lend the computer's RAM instead, at a crawl.
        """
        if self.name != "cuda":
            yield
            return
        before = torch.cuda.get_per_process_memory_fraction()
        torch.cuda.set_per_process_memory_fraction(_cuda_allowance() / torch.cuda.mem_get_info()[1])
        try:
            yield
        finally:
            # It fails after a fatal error, which is the one to report.
            with contextlib.suppress(RuntimeError):
                torch.cuda.set_per_process_memory_fraction(before)

    def is_lost(self) -> bool:
        """After a fatal error, such as an illegal address, CUDA fails until the process ends."""
        if self.name != "cuda":
            return False
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return True
        return False

    def release_memory(self) -> None:
        """Give the GPU's cached memory back, after a failed attempt."""
        if self.name in ("cuda", "mps"):
            gc.collect()
            getattr(torch, self.name).empty_cache()

    def in_float32(self) -> "Device":
        """The same device in plain float32, without the channels-last layout."""
        return replace(self, dtype=torch.float32, channels_last=False)

    def memory_format(self, spatial_axes: int) -> torch.memory_format:
        """For the weights and tiles of a 2D or 3D network."""
        if not self.channels_last:
            return torch.contiguous_format
        return torch.channels_last_3d if spatial_axes == 3 else torch.channels_last

    @contextlib.contextmanager
    def precision(self) -> Iterator[None]:
        """Run a network in this device's precision."""
        with contextlib.ExitStack() as stack:
            if self.dtype != torch.float32:
                stack.enter_context(torch.autocast(self.name, self.dtype))
            elif self.name == "cuda":
                # Left alone, cuDNN would round float32 to 10 bits.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            yield

    def record(self) -> DeviceRecord:
        """As result.json states it."""
        return DeviceRecord(self.name, str(self.dtype).removeprefix("torch."), self.reason)


def upload(array: np.ndarray, device: str | torch.device) -> torch.Tensor:
    """On a torch device, without waiting for the work that CUDA has queued."""
    tensor, kind = torch.from_numpy(array), torch.device(device).type
    if kind == "cuda":
        tensor = tensor.pin_memory()
    # MPS would read the array later, when it may be gone.
    return tensor.to(device, non_blocking=kind != "mps")


def choose_device(requested: str = "auto", *, exact: bool = False, half: bool = True) -> Device:
    """With "auto": CUDA if it really works, else MPS, else the CPU.

    Without `half`, networks run in plain float32, as they do if `exact`.
    """
    name, reason = _working_device(requested)
    batch = _GPU_BATCH if name == "cuda" else 1
    if exact or not half or name == "mps":
        return Device(name, torch.float32, False, reason, exact, batch)
    if name == "cuda":
        return Device(name, torch.float16, False, reason, batch=batch)
    is_rounded = os.environ.get(BFLOAT16) == "1" and has_native_bfloat16()
    return Device(name, torch.bfloat16 if is_rounded else torch.float32, True, reason)


def _working_device(requested: str) -> tuple[str, str]:
    if requested == "cpu":
        return "cpu", "chosen by you"
    problems: list[str] = []
    for name in ("cuda", "mps") if requested == "auto" else (requested,):
        try:
            return name, "; ".join([*problems, f"{_tested(name)} passed a test convolution"])
        except InputError as problem:
            problems.append(str(problem))
    if requested != "auto":
        raise InputError(
            f"The device {requested} can't be used: {problems[0]}. Choose auto or cpu."
        )
    return "cpu", "; ".join(problems)


@functools.cache
def _tested(name: str) -> str:
    """The GPU's name. Once it has passed, it stays chosen: a new process can use a lost one."""
    if problem := problem_with(name):
        raise InputError(problem)
    return torch.cuda.get_device_name() if name == "cuda" else "the Apple GPU"


def _cuda_allowance() -> int:
    """The most that torch may hold: what it has and what is free, within the user's own limit."""
    free, total = torch.cuda.mem_get_info()
    own_limit = int(torch.cuda.get_per_process_memory_fraction() * total)
    return min(torch.cuda.memory_reserved() + max(0, free - _SPARED_BYTES), own_limit)


def problem_with(name: str) -> str | None:
    if name == "cuda" and not torch.cuda.is_available():
        built = torch.backends.cuda.is_built()
        return "no CUDA GPU or driver was found" if built else "this torch build has no CUDA"
    if name == "mps" and not torch.backends.mps.is_available():
        return "no Apple GPU was found"
    # A GPU can be listed and still have no kernels in this build of torch.
    try:
        ones = torch.ones(1, 1, 3, 3, 3, device=name)
        total = functional.conv3d(functional.conv_transpose3d(ones, ones), ones).max().item()
    except (RuntimeError, AssertionError) as error:
        return f"{name.upper()} failed a test convolution ({str(error).strip().splitlines()[0]})"
    # Some of cuDNN's algorithms round.
    return None if abs(total - 7**3) < 0.5 else f"{name.upper()} got a test convolution wrong"


def has_native_bfloat16() -> bool:
    """oneDNN also emulates it on older processors, which is slower than float32."""
    native = not _processor_features().isdisjoint({"avx512_bf16", "amx_bf16"})
    return native and torch.backends.mkldnn.is_available()


def _processor_features() -> set[str]:
    """An older torch can't say. Then Linux can, and elsewhere float32 is the safe choice."""
    if hasattr(torch.cpu, "get_capabilities"):
        return {name for name, value in torch.cpu.get_capabilities().items() if value is True}
    try:
        return set(_CPU_INFO.read_text(encoding="utf-8").split())
    except OSError:
        return set()
