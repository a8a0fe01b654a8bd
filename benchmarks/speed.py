"""Our mask, score and heatmaps against nnUNetPredictor's mask alone: time, memory and agreement.

    python benchmarks/speed.py [--device cuda] [--only a b] [--work DIR] [--ct FILE [--model DIR]]

    a  one full-width model, 25 classes   d  a and b against our own plain prediction
    b  118 classes and a finer grid       e  HC_mc against HC_core
    c  five folds                         f  ten times the voxels or cases; starting up
    g  a 512 x 512 x 1000 scan, ours alone and only on request

Every figure is that of a whole process, from its start until its files are written. It needs the
test extra and requirements/oracles.txt, and no network.
"""

import argparse
import contextlib
import math
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import psutil
import torch

# This checkout's package, whether or not it is the installed one.
sys.path.insert(0, str(Path(__file__).parents[1] / "HolisticConsistency"))

from processes import ProcessFailed
from speed_inputs import margins
from speed_rows import GB, HEADER, ROWS, Line, dice_by_structure, worst_and_mean
from speed_runs import Bench
from speed_sizes import SIZES
from tables import print_table

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.version import VERSION
from holistic_consistency.images.reading import read_image

NETWORKS = """
The networks are nnU-Net's own, at 1.5 mm, with weights set by formula to find the phantom's organs
(benchmarks/phantom_network.py). They are not trained. "Lead" is how far the best logit is ahead, at
least three voxels from an edge, in the phantom's central tile: median (5th to 95th percentile)."""


def hardware(device: str, threads: int) -> str:
    """The machine and the versions, in one line to print above a table."""
    processor = platform.processor() or platform.machine()
    # Only Linux names its processor there.
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
        processor = next(line for line in lines if "model name" in line).partition(": ")[2]
    gpu = f", {torch.cuda.get_device_name()}" if device == "cuda" else ""
    return (
        f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {threads} threads on "
        f"{cores()} cores, {psutil.virtual_memory().total / GB:.0f} GB{gpu}; {platform.system()}, "
        f"Python {platform.python_version()}, torch {torch.__version__}, "
        f"Holistic Consistency {VERSION}"
    )


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _measured(bench: Bench, rows: list[str], failures: list[str]) -> Iterator[Line]:
    for row in rows:
        try:
            yield from ROWS[row](bench)
        except ProcessFailed as error:
            failures.append(f"Row {row} failed: {error}")
            yield f"{row}.", "**failed**", "", "", "", "", ""


def _print_workloads(bench: Bench) -> None:
    lines = []
    for name, run in bench.scored.items():
        workload, inputs, result = bench.workloads[name], bench.inputs(name), run.cases()[0].result
        shape, spacing = result.scan.shape, result.scan.spacing
        scan = f"{_by(shape)} at {_by(spacing)} mm"
        line = [name, len(inputs.scans), scan, "on" if inputs.mirror else "off"]
        if inputs.truth is None:
            lines.append([*line, f"{result.model.name}, {len(result.structures)} structures"])
            continue
        network = workload.network
        grid = replace(workload.phantom(), shape=shape, spacing=spacing).model_shape
        tiles = math.prod(max(1, math.ceil(2 * size / network.patch) - 1) for size in grid)
        line.append(
            f"{network.folds} x widths {', '.join(map(str, network.widths))}; "
            f"{network.classes} classes; {tiles} tiles of {network.patch}³"
        )
        truth = read_image(inputs.truth).voxels[0]
        line.append(worst_and_mean(dice_by_structure(run.labels(), truth)))
        leads = margins(workload, inputs)
        lines.append(line + [f"{mid:.0f} ({low:.0f} to {high:.0f})" for low, mid, high in leads])
    header = ["Row", "Cases", "Scan", "Mirroring", "Networks", "Dice with the phantom: worst, mean"]
    print_table("What was run", [*header, "Lead in organs", "Lead in background"], lines)
    if bench.ct and not bench.model:
        print("\nRows a to e ran on your CT, with the phantom's organs painted into a copy.")
    print(NETWORKS)


def _by(sides: tuple[float, ...]) -> str:
    return " x ".join(f"{side:.4g}" for side in sides[::-1])


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=list(ROWS), default=list("abcdef"), metavar="ROW")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--sizes", choices=list(SIZES), help="by default, those meant for the device")
    add("--threads", type=int, default=cores())
    add("--mirror", action=argparse.BooleanOptionalAction, help="in all rows, or in none")
    add("--repeats", type=int, default=1, help="report the quickest of so many runs")
    add("--work", type=Path, help="keep scans, models and results here, and use them again")
    add("--reuse-nnunet", action="store_true", help="take nnU-Net's figures from --work")
    add("--prepare", action="store_true", help="only make the scans and models, and list them")
    add("--ct", type=Path, help="for rows a to e. Without --model, organs are painted into a copy")
    add("--model", type=Path, help="your nnU-Net folder, for --ct as it is. It suits --only a")
    options = parser.parse_args()
    if min(options.threads, options.repeats) < 1:
        parser.error("--threads and --repeats must be at least 1.")
    if options.model and not options.ct:
        parser.error("--model needs --ct: a trained model finds nothing in the phantom.")
    if (options.reuse_nnunet or options.prepare) and not options.work:
        parser.error("--reuse-nnunet and --prepare need --work.")
    for path in (options.ct, options.model):
        if path and not path.exists():
            parser.error(f"{path} does not exist. Check the path.")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("This torch finds no CUDA GPU. Use --device cpu.")
    return options


def run(options: argparse.Namespace, work: Path) -> list[str]:
    """Returns what failed."""
    workloads = SIZES[options.sizes or options.device]
    if options.mirror is not None:
        workloads = {name: replace(w, mirror=options.mirror) for name, w in workloads.items()}
    bench = Bench(
        work=work.resolve(),
        workloads=workloads,
        device=options.device,
        threads=options.threads,
        repeats=options.repeats,
        reuse_nnunet=options.reuse_nnunet,
        ct=options.ct and options.ct.resolve(),
        model=options.model and options.model.resolve(),
    )
    rows = sorted(set(options.only))
    needed = "".join(rows).replace("d", "ab")
    prepared = {name: bench.inputs(name) for name in workloads if name[0] in needed}
    if options.prepare:
        lines = [(name, inputs.model, inputs.scans[0]) for name, inputs in prepared.items()]
        print_table("Inputs", ("Row", "Model", "First scan"), lines)
        return []
    # Otherwise the first tool to run would pay for reading and compiling the libraries.
    bench.launch("warm-up", "warm_up", repeats=1)
    print(f"{hardware(bench.device, bench.threads)}, nnU-Net {metadata.version('nnunetv2')}.")
    print("One run each." if bench.repeats == 1 else f"The quickest of {bench.repeats} runs each.")
    failures: list[str] = []
    # Line by line, so that a run which is cut short still leaves its figures.
    print_table("Speed", HEADER, [])
    for line in _measured(bench, rows, failures):
        print(f"| {' | '.join(line)} |", flush=True)
    _print_workloads(bench)
    return failures


def main() -> None:
    options = _parse_options()
    with tempfile.TemporaryDirectory() as temporary:
        try:
            failures = run(options, options.work or Path(temporary))
        except (HolisticConsistencyError, ProcessFailed) as error:
            failures = [f"Error: {error}"]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
