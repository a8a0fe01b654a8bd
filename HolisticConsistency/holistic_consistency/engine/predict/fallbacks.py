"""Trying again with less, when a GPU fails or runs out of memory, or half precision fails."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch

from holistic_consistency.core.errors import HolisticConsistencyError, ModelError
from holistic_consistency.engine.predict.devices import Device, choose_device
from holistic_consistency.engine.predict.logits import NotFiniteError
from holistic_consistency.models.model import NetworkError

Result = TypeVar("Result")


class GpuLostError(HolisticConsistencyError):
    """Only a new process can go on: the networks' weights may be on the lost GPU."""


def with_fallbacks(
    work: Callable[[Device], Result], device: Device, say: Callable[[str], None]
) -> Result:
    """`work(device)`, again with less after each failure. `say` gets a note for each step down.

    Each attempt starts from nothing, so that no result mixes devices or precisions. Raises
    GpuLostError if only a new process can go on.
    """
    device.batches_tried.clear()
    while True:
        try:
            with device.within_memory():
                return work(device)
        except NotFiniteError as error:
            if device.dtype == torch.float32:
                raise ModelError(
                    f"The network {error} gave NaN or infinite outputs. Its weights are damaged, "
                    "or the scan's intensities are far from what it was trained on."
                ) from error
            following, note = _in_float32(device, "Half precision overflowed")
        except (NetworkError, RuntimeError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            if device.is_lost():
                raise GpuLostError(cause) from error
            # float32 would need still more memory.
            is_full = device.name != "cpu" and _is_out_of_memory(error)
            if isinstance(error, NetworkError) and device != device.in_float32() and not is_full:
                problem = "The network can't run in half precision or the channels-last layout"
                following, note = _in_float32(device, problem)
            elif device.name == "cpu":
                raise
            elif is_full:
                following, note = _with_less_memory(device)
            else:
                # Such as an operation that MPS lacks, or a program that was exported for the CPU.
                following, note = after_failure(device, cause)
        # Out here, the error no longer keeps the failed attempt's tensors alive.
        device.release_memory()
        device = following
        say(note)


def after_failure(gpu: Device, cause: str) -> tuple[Device, str]:
    """The CPU, and the note for the user."""
    note = f"The GPU failed ({cause}), so the run went on on the CPU."
    return _cpu_after(gpu, "the GPU failed"), note


def _is_out_of_memory(error: Exception) -> bool:
    # MPS, cuDNN and cuBLAS raise plain RuntimeErrors.
    signs = (
        *("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED"),
        *("unable to find an engine", "Invalid buffer size"),
    )
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(
        sign in str(error) for sign in signs
    )


def _in_float32(device: Device, problem: str) -> tuple[Device, str]:
    return device.in_float32(), f"{problem}, so the run went on in float32."


def _with_less_memory(device: Device) -> tuple[Device, str]:
    if (batch := max(device.batches_tried, default=1)) > 1:
        following = replace(device, batch=batch // 2)
        remedy = f"with batches of at most {following.batch}"
    elif not device.sums_on_host:
        # With no batch tried, the sums alone were too much.
        batch = 1 if device.batches_tried else device.batch
        following = replace(device, batch=batch, sums_on_host=True)
        remedy = "with its sums in the computer's RAM"
    else:
        following, remedy = _cpu_after(device, "the GPU ran out of memory"), "on the CPU"
    return following, f"The GPU ran out of memory, so the run went on {remedy}."


def _cpu_after(gpu: Device, reason: str) -> Device:
    cpu = choose_device("cpu", exact=gpu.exact, half=gpu.dtype != torch.float32)
    return replace(cpu, reason=reason)
