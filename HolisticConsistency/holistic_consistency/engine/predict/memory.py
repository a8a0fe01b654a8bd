"""How much memory a run takes, known before it starts, and how to spend what is spare."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial

import torch

from holistic_consistency.core.errors import InputError
from holistic_consistency.engine.free_memory import available_bytes
from holistic_consistency.engine.predict.blocks import BLOCK_POINTS
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.logits import Shortcuts
from holistic_consistency.engine.predict.passes import last_layer
from holistic_consistency.engine.predict.prepared_scan import model_shape
from holistic_consistency.images.image import Image
from holistic_consistency.models.model import Head, Model

# Where the system pages to disk, a run can finish with less than it needs.
UNCHECKED = "HOLISTIC_CONSISTENCY_NO_MEMORY_CHECK"
# For each voxel of a patch, beside the logits: about seven of nnU-Net's finest feature maps.
_FEATURES_ALIVE = 220
# For each of the scan's voxels, once the networks have run: the mask, two heatmaps and copies.
_RESULT_BYTES = 6
# The same for the confidence and entropy maps, with their copies.
_MAP_BYTES = 12
# And while it is normalised and resampled, beside its channels in float32.
_NORMALISING_BYTES = 9
# The temporary arrays of one block on the scan's grid.
_BLOCK_BYTES = 2**27
# Voxels for each value of a lean mean's sketch.
_SKETCH_CELL = 40
# An Apple GPU has no memory of its own.
_IN_RAM = ("cpu", "mps")
# There, some operations on a larger tensor end the process.
_MPS_TENSOR_BYTES = 2**32
# Channels in a block of a lean mean, averaged over a scan.
_CONTENDERS = 4
# Neighbouring blocks each hold the points between them.
_SHARED_POINTS = 1.3
# Of what is free, the share that is spent only to be faster.
_SPARE_SHARE = 0.4
_MAX_RUNS_AT_ONCE = 10
# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Setting any of them stops glibc adapting the thresholds, so they get the values it adapts up to.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}


def check_memory(
    model: Model, shape: Sequence[int], scan_voxels: int, shortcuts: Shortcuts, device: Device
) -> None:
    """Raises InputError if the run won't fit the free RAM. `shape` is the model's grid's.

    Sums that won't fit the GPU raise torch's own error now, not after most of a model's passes.
    """
    sums = _sum_bytes(model, shape, shortcuts, device)
    room = _MPS_TENSOR_BYTES if device.name == "mps" else device.free_bytes()
    if sums and room is not None and sums > room:
        raise torch.cuda.OutOfMemoryError("The sums would run the GPU out of memory.")
    needed = host_bytes(model, shape, scan_voxels, shortcuts, device)
    fast = host_bytes(model, shape, scan_voxels, Shortcuts(shortcuts.channels, exact=False), device)
    _check(needed, shape, "--exact", fast)


def check_growth(count: int, device: str) -> None:
    """Of the models' mean, by so many bytes. No estimate foresees how unsure the models are."""
    if device not in _IN_RAM or count < _BLOCK_BYTES or os.environ.get(UNCHECKED):
        return
    # Growing takes a copy.
    if (free := available_bytes()) is not None and 2 * count > free:
        raise InputError(
            "Memory is running out, since the models hesitate between many labels in much of "
            "this scan. Check that they are trained, and suit it. Or crop it, close other "
            f"programs, or use a larger machine. To try all the same, set {UNCHECKED}=1."
        )


def check_memory_for_confidence(model: Model, scan: Image, device: Device, *, mirror: bool) -> None:
    """Saving confidence also keeps the first model's output under each flip."""
    shape = model_shape(scan, model.preprocessing)
    shortcuts = Shortcuts(model.labelling.channels, device.exact)
    run = partial(host_bytes, model, shape, math.prod(scan.grid.shape), shortcuts, device)
    steps = model.preprocessing
    flips = 2 ** len(steps.mirror_axes) if mirror and steps.averages_flips else 1
    needed = run(kept_flips=flips if flips > 1 else 0, with_maps=True)
    _check(needed, shape, "--save-confidence", run())


def host_bytes(
    model: Model,
    shape: Sequence[int],
    scan_voxels: int,
    shortcuts: Shortcuts,
    device: Device,
    *,
    kept_flips: int = 0,
    with_maps: bool = False,
) -> int:
    """About the peak of RAM beyond the scan and the weights. `shape` is the model's grid's."""
    voxels, inputs = math.prod(shape), len(model.preprocessing.channels)
    is_cascade = model.first_stage is not None
    held = 4 * voxels * (inputs + is_cascade * shortcuts.channels)
    preparing = held + scan_voxels * (4 * inputs + _NORMALISING_BYTES)
    # Label maps become dense only once the blends are gone.
    per_voxel = max(
        1 + len(model.networks[0].heads) + kept_flips, _RESULT_BYTES + with_maps * _MAP_BYTES
    )
    running, finishing = 0, scan_voxels * per_voxel
    if device.sums_on in _IN_RAM:
        held += _mean_bytes(voxels, len(model.networks), shortcuts)
        held += min(_BLOCK_BYTES, 16 * shortcuts.channels * scan_voxels)
        running += _blend_bytes(model, shape, shortcuts, device, kept_flips)
    if device.name in _IN_RAM:
        running += _pass_bytes(model, device)
    return max(preparing, held + max(running, finishing))


def batch_size(model: Model, shape: Sequence[int], shortcuts: Shortcuts, device: Device) -> int:
    """As many passes at once as the device is allowed, and as fit beside the sums to come."""
    size = device.batch
    if size > 1 and (free := device.free_bytes()) is not None:
        free -= _sum_bytes(model, shape, shortcuts, device)
        size = max(1, min(size, int(_SPARE_SHARE * free / _pass_bytes(model, device))))
    device.batches_tried.add(size)
    return size


def runs_at_once(
    model: Model, shape: Sequence[int], scan_voxels: int, shortcuts: Shortcuts, device: Device
) -> int:
    """How many dropout runs can share one pass of the encoder, each with its own sums."""
    free = [available_bytes(), None if device.sums_on == "cpu" else device.free_bytes()]
    known = min((amount for amount in free if amount is not None), default=0)
    each = _blend_bytes(model, shape, shortcuts, device) + scan_voxels * (
        1 + len(model.networks[0].heads)
    )
    return max(1, min(_MAX_RUNS_AT_ONCE, int(_SPARE_SHARE * known / each)))


@contextlib.contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc returns each large tensor to the system, which must clear its pages for the next."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        yield
        return
    for parameter, value in _KEEPING.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


def _check(needed: int, shape: Sequence[int], option: str, needed_without: int) -> None:
    free = available_bytes()
    if free is None or needed <= free or os.environ.get(UNCHECKED):
        return
    leave = f"Leave {option} out, which cuts that to {_gigabytes(needed_without)}. Or crop"
    raise InputError(
        f"This scan needs about {_gigabytes(needed)} of memory, and {_gigabytes(free)} is free. "
        f"On the model's grid it has {' x '.join(map(str, shape[::-1]))} voxels. "
        f"{leave if needed_without <= free else 'Crop'} it or choose a region of interest, close "
        f"other programs, or use a larger machine. To try all the same, set {UNCHECKED}=1."
    )


def _sum_bytes(model: Model, shape: Sequence[int], shortcuts: Shortcuts, device: Device) -> int:
    """What a GPU holds beside the network's passes."""
    if device.sums_on == "cpu":
        return 0
    means = _mean_bytes(math.prod(shape), len(model.networks), shortcuts)
    return means + _blend_bytes(model, shape, shortcuts, device)


def _mean_bytes(voxels: int, models: int, shortcuts: Shortcuts) -> int:
    """Logits take 4 bytes, and probabilities 4, or 2 if lean."""
    if not shortcuts.is_lean:
        return int(_SHARED_POINTS * voxels * 8 * shortcuts.channels)
    each = 6.0 * _CONTENDERS
    if models > 1:
        # Models differ in their runners-up: five folds have twice as many as one.
        runners_up = shortcuts.runners_up(int(_SHARED_POINTS * voxels)) * math.sqrt(models)
        each += 4 * min(runners_up, shortcuts.channels) + 2 * shortcuts.channels / _SKETCH_CELL
    return int(_SHARED_POINTS * voxels * each)


def _pass_bytes(model: Model, device: Device) -> int:
    logits = 0 if last_layer(model.networks[0], None, model) else model.labelling.channels
    size = torch.finfo(device.dtype).bits // 8
    return math.prod(model.preprocessing.patch_size) * size * (_FEATURES_ALIVE + logits)


def _blend_bytes(
    model: Model, shape: Sequence[int], shortcuts: Shortcuts, device: Device, kept_flips: int = 0
) -> int:
    network, channels = model.networks[0], model.labelling.channels
    depth = (1, *model.preprocessing.patch_size)[-3] + BLOCK_POINTS

    def width(head: Head | None) -> int:
        linear = last_layer(network, head, model)
        return linear[0].shape[1] if linear else channels

    own = width(None)
    heads = sum(width(head) / math.prod(shortcuts.step_of(head)) for head in network.heads)
    size = torch.finfo(device.blends_in).bits // 8
    each = (4 + size * own) * (1 + kept_flips) + size * heads
    return int(min(shape[0], depth) * shape[1] * shape[2] * each)


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
