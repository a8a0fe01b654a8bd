"""How fast a long worklist lists, and whether memory stays flat.

    python benchmarks/worklist.py [list] [memory] [--cases N] [--opened N] [--tmp DIR]

The results are synthetic. "Cold" asks Linux to drop the files' contents from its cache; their
folders stay cached. Memory is read from /proc, so this needs Linux.
"""

import argparse
import contextlib
import importlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
# First, as it chooses the renderer.
scenes = importlib.import_module("support.scenes")
phantom = importlib.import_module("support.results")

from holistic_consistency.images.grid import Grid  # noqa: E402
from holistic_consistency.images.mask import Mask  # noqa: E402
from holistic_consistency.images.structure import default_color  # noqa: E402
from holistic_consistency.results.arrays import Difference  # noqa: E402
from holistic_consistency.results.case import RESULT, Case, case_folder  # noqa: E402
from holistic_consistency.results.decisions import write_decision  # noqa: E402
from holistic_consistency.results.record import CaseResult, StructureResult  # noqa: E402
from holistic_consistency.results.writing import (  # noqa: E402
    ResultArrays,
    write_case,
    write_result_file,
)
from holistic_consistency.review.query import Query  # noqa: E402
from holistic_consistency.review.session import ReviewSession  # noqa: E402

STRUCTURES = 100
DISTINCT_RESULTS = 100
OTHER_FILES = ("segmentation.seg.nrrd", "disagreement.nrrd", "doubt.nrrd", "members", "picture.jpg")
RANDOM = np.random.default_rng(0)


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{what}: {wall:.3f} s, {cpu:.3f} s of CPU", flush=True)


def random_result(pattern: CaseResult, count: int) -> CaseResult:
    structures = tuple(
        StructureResult(
            f"structure_number_{n}",
            (n,),
            n,
            default_color(n),
            RANDOM.random(),
            RANDOM.random(),
            RANDOM.random(),
            {name: RANDOM.random() for name in ("hc", "pairwise_dice", "soft_dice")},
        )
        for n in range(1, count + 1)
    )
    return replace(pattern, hc=RANDOM.random(), structures=structures)


def write_large_case(folder: Path, pattern: CaseResult, shape: tuple[int, ...], count: int) -> Grid:
    """Balls in a lattice, each a structure, that fill a third of the scan."""
    labels = np.zeros(shape, np.uint8)
    lattice = (count // 25, 5, 5)
    cell = [size // cells for size, cells in zip(shape, lattice, strict=True)]
    axes = np.ix_(*[np.linspace(-1, 1, size) for size in cell])
    ball = sum(axis**2 for axis in axes) < 0.75
    for value, place in enumerate(np.ndindex(lattice), start=1):
        box = tuple(slice(n * size, (n + 1) * size) for n, size in zip(place, cell, strict=True))
        labels[box] = ball * value
    result, grid = random_result(pattern, count), Grid(shape, np.eye(4))
    mask = Mask.from_labels(labels, result.structures)
    members = [Difference.between(labels, labels)] * len(result.members)
    arrays = ResultArrays(grid, mask, labels, labels, members, labels.astype(np.int16))
    write_case(folder, replace(result, mask_sha256=mask.sha256()), arrays)
    return grid


def measure_listing(out: Path, pattern: CaseResult, cases: int) -> None:
    samples = [out / "samples" / str(n) for n in range(DISTINCT_RESULTS)]
    for sample in samples:
        result = random_result(pattern, STRUCTURES)
        write_result_file(sample, result)
        write_decision(Case(sample, result), "accepted", reviewer="Ada")
    folders = {case_folder(out, f"case_{n:05}"): samples[n % len(samples)] for n in range(cases)}
    for folder, sample in folders.items():
        folder.mkdir(parents=True)
        shutil.copy2(sample / RESULT, folder / RESULT)
        for name in OTHER_FILES:
            (folder / name).touch()
    stage = scenes.Stage()
    for state in ("undecided", "all decided"):
        for folder, sample in folders.items() if state == "all decided" else ():
            shutil.copytree(sample / "decisions", folder / "decisions")
        os.sync()
        for path in out.glob("cases/**/*.json"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for cache in ("cold", "warm"):
            session = ReviewSession(stage.scene)
            with timed(f"List {cases:,} cases of {STRUCTURES} structures, {state}, {cache}"):
                session.worklist.open_folder(out)
                listed, progress = len(session.worklist.rows), session.worklist.progress
            assert (listed, progress.done) == (cases, cases * (state == "all decided"))
            if cache == "warm":
                with timed("Sort them by one structure"):
                    session.worklist.set_query(Query("structure", structure="structure_number_90"))
                    assert len(session.worklist.rows) == cases
            session.close()
    stage.close()


def measure_memory(out: Path, pattern: CaseResult, opened: int) -> None:
    grid = write_large_case(out / "sample", pattern, (64, 128, 128), 25)
    for n in range(opened):
        shutil.copytree(out / "sample", case_folder(out, f"case_{n:05}"))
    stage = scenes.Stage()
    view = stage.add_view()
    session = ReviewSession(stage.scene, reviewer="Ada")
    session.worklist.open_folder(out)
    session.worklist.resume()
    for n in range(1, opened + 1):
        session.overlays.show_members([pattern.members[0].id])
        scenes.paint(session.edits.begin(), "label_1", grid, np.s_[0:2, 0:2, 0:2])
        view.render()
        if n in (1, 10) or n % 50 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes, nodes = (
                pages * os.sysconf("SC_PAGESIZE") / 1e6,
                stage.scene.GetNumberOfNodes(),
            )
            print(f"Case {n} of 128 x 128 x 64, edited: {megabytes:.0f} MB, {nodes} nodes")
        session.decisions.decide("accepted")
    assert session.worklist.progress.done == opened
    session.close()
    stage.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "list"])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--opened", type=int, default=200)
    parser.add_argument("--tmp", type=Path, help="a folder on the disk or share to measure")
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory(dir=options.tmp) as name:
            out, pattern = Path(name, "results"), phantom.write_result(Path(name)).result
            if part == "list":
                measure_listing(out, pattern, options.cases)
            elif part == "memory":
                measure_memory(out, pattern, options.opened)
            else:
                parser.error(f"Choose from list and memory, not {part!r}.")


if __name__ == "__main__":
    main()
