"""One patch of the five-stage U-Net: our CPU path against torch.compile and other runtimes.

    pip install --target DIR --no-deps openvino onnxruntime onnx protobuf ml_dtypes flatbuffers
    PYTHONPATH=DIR python benchmarks/runtimes.py [--threads N] [--repeats N] [--work DIR]

All give every head's logits, in the precision and layout that suit them. The reference is
nnU-Net's own network in float32. The telemetry of both runtimes is switched off.
torch.compile needs a C++ compiler. It caches what it builds, so a second run starts sooner.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from phantom_network import stock_network
from speed import cores, hardware
from speed_inputs import prepare
from speed_rows import dice_by_structure, worst_and_mean
from speed_sizes import SIZES
from tables import print_table

from holistic_consistency.engine.predict.devices import Device, has_native_bfloat16
from holistic_consistency.engine.predict.memory import freed_memory_kept
from holistic_consistency.engine.predict.passes import put_on_device
from holistic_consistency.models.loading import load_model

PACKAGES = ("openvino", "onnxruntime", "onnx")
HEADER = (
    *("Runtime", "Import, load and compile", "First patch", "Later patches", "Share of stock"),
    *("Dice: worst, mean", "Largest difference of a logit"),
)

# From a tile to the finest head's logits.
Predict = Callable[[torch.Tensor], Any]


def stock(model: Path) -> Predict:
    """nnU-Net's own network, in float32."""
    network = stock_network(model)
    return lambda tile: network(tile)[0]


def compiled(model: Path, dtype: torch.dtype) -> Predict:
    """nnU-Net's own network, with its weights frozen into the compiled code."""
    return as_we_run(torch.compile(stock_network(model), options={"freezing": True}), dtype)


def ours(model: Path, dtype: torch.dtype) -> Predict:
    """Our U-Net with the same weights, in the channels-last layout."""
    network = load_model(model).networks[0]
    put_on_device(network, 3, Device("cpu", dtype, True, ""))
    return as_we_run(network.module, dtype)


def as_we_run(network: Callable[[torch.Tensor], Any], dtype: torch.dtype) -> Predict:
    """In this precision, on channels-last tiles."""
    device = Device("cpu", dtype, True, "")

    def predict(tile: torch.Tensor) -> torch.Tensor:
        with device.precision():
            return network(tile.to(memory_format=device.memory_format(3)))[0]

    return predict


def openvino(file: Path, threads: int, precision: str) -> Predict:
    """`file` is the ONNX export, and `precision` is "f32" or "bf16"."""
    # Without this package it falls back on a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    options = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        # It would otherwise use one thread for each physical core, whatever was asked for.
        "ENABLE_HYPER_THREADING": True,
    }
    network = importlib.import_module("openvino").Core().compile_model(file, "CPU", options)
    return lambda tile: network(tile.numpy(), share_outputs=True)[0]


def onnx_runtime(file: Path, threads: int) -> Predict:
    """`file` is the ONNX export. It runs in float32."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = importlib.import_module("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda tile: session.run(None, {"tile": tile.numpy()})[0]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Its result, and the seconds that it took."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(
    load: Callable[[], Predict], tile: torch.Tensor, repeats: int
) -> tuple[np.ndarray, list[float]]:
    """The logits, and the seconds for loading, the first patch and the median later one."""
    predict, loading = timed(load)
    with torch.inference_mode(), freed_memory_kept():
        output, first = timed(lambda: predict(tile))
        logits = torch.as_tensor(output)[0].float().numpy().copy()
        later = statistics.median(timed(lambda: predict(tile))[1] for _ in range(repeats))
    return logits, [loading, first, later]


def compare(options: argparse.Namespace, work: Path, file: Path) -> None:
    """Export the network to `file`, time each runtime, and print the table."""
    workload, threads = SIZES[options.sizes]["a"], options.threads
    model = prepare(workload, work).model
    tile, _ = workload.network.central_tile(workload.phantom())
    export = partial(torch.onnx.export, input_names=["tile"], dynamo=False)
    network = stock_network(model)
    _, exporting = timed(lambda: export(network, (tile,), file))
    runtimes: dict[str, Callable[[], Predict]] = {
        "Stock PyTorch, float32": partial(stock, model),
        "Ours, float32": partial(ours, model, torch.float32),
        "torch.compile, float32": partial(compiled, model, torch.float32),
        "OpenVINO, float32": partial(openvino, file, threads, "f32"),
        "ONNX Runtime, float32": partial(onnx_runtime, file, threads),
    }
    if has_native_bfloat16():
        runtimes["Ours, bfloat16"] = partial(ours, model, torch.bfloat16)
        runtimes["torch.compile, bfloat16"] = partial(compiled, model, torch.bfloat16)
        runtimes["OpenVINO, bfloat16"] = partial(openvino, file, threads, "bf16")
    results = {name: measure(load, tile, options.repeats) for name, load in runtimes.items()}
    reference, (*_, stock_seconds) = next(iter(results.values()))
    rows = [
        (
            *(name, *(f"{part:.2f} s" for part in seconds), f"{seconds[-1] / stock_seconds:.2f}"),
            worst_and_mean(dice_by_structure(logits.argmax(0), reference.argmax(0))),
            f"{np.abs(logits - reference).max():.2g}",
        )
        for name, (logits, seconds) in results.items()
    ]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
    print(f"{hardware('cpu', threads)}, {versions}.")
    widths = ", ".join(map(str, workload.network.widths))
    print_table(f"One patch of {workload.network.patch}³, widths {widths}", HEADER, rows)
    print(f"\nLater patches: the median of {options.repeats}. PyTorch's import is not counted.")
    print(f"Both other runtimes also need an export to ONNX, which took {exporting:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=cores())
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--sizes", choices=("cpu", "toy"), default="cpu")
    parser.add_argument("--work", type=Path, help="the work folder of speed.py")
    options = parser.parse_args()
    if min(options.threads, options.repeats) < 1:
        parser.error("--threads and --repeats must be at least 1.")
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        parser.error(f"Install {', '.join(missing)} first, as --help shows.")
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as temporary:
        compare(options, options.work or Path(temporary), Path(temporary) / "network.onnx")


if __name__ == "__main__":
    main()
