"""The rows of speed.py's table: what is compared with what, and the target."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
from speed_runs import Bench, Run

from holistic_consistency.engine.predict.devices import has_native_bfloat16
from holistic_consistency.results.record import CaseResult

HEADER = ("Work", "Measure", "Ours", "Compared with", "Ratio", "Target", "Dice: worst, mean")
GB, MB = 1e9, 1e6

Line = tuple[str, ...]


def dice_by_structure(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each label that either map has. A structure that one of them lacks gets 0."""
    if first.shape != second.shape:
        raise ValueError(f"The masks' shapes differ: {first.shape} and {second.shape}.")
    count = int(max(first.max(), second.max())) + 1
    sizes, shared = np.zeros(count), np.zeros(count)
    for ours, theirs in zip(first, second, strict=True):
        ours, theirs = ours.ravel().astype(int), theirs.ravel().astype(int)
        sizes += np.bincount(ours, minlength=count) + np.bincount(theirs, minlength=count)
        shared += np.bincount(ours[ours == theirs], minlength=count)
    present = np.flatnonzero(sizes[1:]) + 1
    return 2 * shared[present] / sizes[present]


def worst_and_mean(dice: np.ndarray) -> str:
    """Of `dice_by_structure`, as a table's cell."""
    return f"{dice.min():.4f}, {dice.mean():.4f}" if dice.size else "both empty"


def at_most(value: float, limit: float | None, unit: str = "") -> str:
    """The cell that says whether a target is met. Empty with no `limit`."""
    return "" if limit is None else f"≤ {limit:g}{unit}: {_verdict(value <= limit)}"


def compared(
    work: str,
    ours: Run,
    other: Run,
    name: str,
    *,
    time: float | None = None,
    memory: float | None = None,
    same_mask: bool = True,
) -> Iterator[Line]:
    """`time` and `memory` are the targets for the ratios."""
    name += ", measured earlier" if other.reused else ""
    dice = worst_and_mean(dice_by_structure(ours.labels(), other.labels())) if same_mask else ""
    seconds = ours.cost.seconds, other.cost.seconds
    yield work, "time", *_ratio(*seconds, "{:.1f} s", time, f" ({name})"), dice
    peaks = ours.cost.peak_bytes / GB, other.cost.peak_bytes / GB
    yield "", "peak memory", *_ratio(*peaks, "{:.2f} GB", memory), ""
    if all("gpu_bytes" in run.notes for run in (ours, other)):
        peaks = ours.notes["gpu_bytes"] / GB, other.notes["gpu_bytes"] / GB
        yield "", "peak GPU memory", *_ratio(*peaks, "{:.2f} GB"), ""


def organs(bench: Bench) -> Iterator[Line]:
    """Row a: one model against nnU-Net, and the fast path against --exact."""
    yield from _against_nnunet(bench, "a", "One model", (0.2, 0.45), on_cuda=0.25)
    fast, exact = bench.score("a"), bench.score("a", "--exact")
    yield from compared("a. One model, `--exact`", exact, bench.nnunet("a"), "nnU-Net")
    dice = dice_by_structure(fast.labels(), exact.labels())
    target = f"≥ 0.998: {_verdict(dice.size > 0 and dice.min() >= 0.998)}"
    yield "a. Fast against `--exact`", "masks", "", "", "", target, worst_and_mean(dice)
    results = _result(fast), _result(exact)
    pairs = zip(results[0].structures, results[1].structures, strict=True)
    for what, scores in (
        ("HC", [(results[0].hc, results[1].hc)]),
        ("HC of the structure that differs most", [(a.hc, b.hc) for a, b in pairs]),
    ):
        # A score that only one side has counts as 0 on the other.
        ours, theirs = max(((a or 0, b or 0) for a, b in scores), key=lambda s: abs(s[0] - s[1]))
        target = at_most(abs(ours - theirs), 0.005, " apart")
        yield "", what, f"{ours:.4f}", f"{theirs:.4f}", "", target, ""


def classes(bench: Bench) -> Iterator[Line]:
    """Row b: 118 classes and a finer grid, against nnU-Net."""
    title = "Many classes, finer grid"
    yield from _against_nnunet(bench, "b", title, (0.08, 0.15), on_cuda=0.25, memory=0.2)


def folds(bench: Bench) -> Iterator[Line]:
    """Row c: an ensemble against nnU-Net."""
    yield from _against_nnunet(bench, "c", "Folds", (0.4, 0.75), on_cuda=None)


def scoring(bench: Bench) -> Iterator[Line]:
    """Row d: what scores and heatmaps add to our own plain prediction."""
    for name, target in (("a", 1.1), ("b", 1.25)):
        work = f"d. Scores and heatmaps for {name}"
        yield from compared(
            work, bench.score(name), bench.plain(name), "our mask alone", time=target
        )


def dropout(bench: Bench) -> Iterator[Line]:
    """Row e: ten dropout runs against none."""
    core, sampled = bench.score("e"), bench.score("e", "--dropout-runs", "10")
    yield from compared("e. HC_mc, T = 10", sampled, core, "HC_core", time=9)
    yield _without_start(sampled, core, 9)


def scaling(bench: Bench) -> Iterator[Line]:
    """Row f: ten times the voxels or the cases, and starting up."""
    for what, small, large, memory in (
        ("voxels", "f-short", "f-long", None),
        # "Flat", with room for the allocator's whims.
        ("cases", "f-few", "f-many", 1.1),
    ):
        tenth, whole, work = bench.score(small), bench.score(large), f"f. Ten times the {what}"
        yield from compared(work, whole, tenth, "a tenth", time=12, memory=memory, same_mask=False)
        yield _without_start(whole, tenth, 12)
    usage = bench.launch("help", "command", "--help", repeats=3)
    yield from _start("f. `--help`", usage, usage.cost.seconds)
    work = "f. Opening the module in a stand-in for Slicer"
    if all(find_spec(name) for name in ("slicer", "PySide6")):
        bytecode = bench.work / "bytecode"
        bench.launch("panel-warm-up", "panel", bytecode, repeats=1)
        opened = bench.launch("panel", "panel", bytecode)
        yield from _start(work, opened, opened.notes["open_seconds"])
    else:
        yield work, "not run: needs the extras `web` and `test`", "", "", "", "", ""


def largest(bench: Bench) -> Iterator[Line]:
    """Row g: time, memory and disk for a very large scan."""
    run = bench.score("g")
    peak = run.cost.peak_bytes / GB
    disk = sum(file.stat().st_size for file in run.out.rglob("*") if file.is_file()) / MB
    work = f"g. A very large scan, {_result(run).device.precision}"
    yield work, "time", f"{run.cost.seconds:.0f} s", "", "", "", ""
    yield "", "peak memory", f"{peak:.2f} GB", "", "", at_most(peak, 6, " GB"), ""
    if "gpu_bytes" in run.notes:
        yield "", "peak GPU memory", f"{run.notes['gpu_bytes'] / GB:.2f} GB", "", "", "", ""
    yield "", "result folder", f"{disk:.0f} MB", "", "", at_most(disk, 300, " MB"), ""


ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    "a": organs,
    "b": classes,
    "c": folds,
    "d": scoring,
    "e": dropout,
    "f": scaling,
    "g": largest,
}


def _against_nnunet(
    bench: Bench,
    name: str,
    title: str,
    on_cpu: tuple[float, float],
    on_cuda: float | None,
    memory: float | None = None,
) -> Iterator[Line]:
    """`on_cpu` holds the targets in bfloat16 and in float32."""
    runs = [bench.score(name)]
    if bench.device == "cpu" and has_native_bfloat16():
        runs.append(bench.score(name, bfloat16=True))
    for run in runs:
        precision = _result(run).device.precision
        target = on_cpu[precision != "bfloat16"] if bench.device == "cpu" else on_cuda
        work = f"{name}. {title}, {precision}"
        yield from compared(work, run, bench.nnunet(name), "nnU-Net", time=target, memory=memory)


def _without_start(ours: Run, other: Run, target: float) -> Line:
    """Starting Python and loading the model take the same time twice, which flatters a ratio."""
    first, second = (sum(case.result.seconds for case in run.cases()) for run in (ours, other))
    return "", "time in the cases alone", *_ratio(first, second, "{:.1f} s", target), ""


def _start(work: str, run: Run, seconds: float) -> Iterator[Line]:
    yield work, "time", f"{seconds:.2f} s", "", "", at_most(seconds, 0.5, " s"), ""
    torch = run.notes["imported_torch"]
    yield "", "imports torch", "yes" if torch else "no", "", "", f"no: {_verdict(not torch)}", ""


def _ratio(
    ours: float, other: float, form: str, target: float | None = None, remark: str = ""
) -> Line:
    ratio = ours / other if other else np.nan
    return form.format(ours), form.format(other) + remark, f"{ratio:.2f}", at_most(ratio, target)


def _result(run: Run) -> CaseResult:
    return run.cases()[0].result


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"
