"""How long agreement, hot spots and the heatmap take to follow a stroke on a large scan.

python benchmarks/live_agreement.py LABELS, where LABELS is a many-organ label map. It is stretched
to 512 x 512 x 300. The 12 members are simulated: warped, blocky copies with patches of error.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import segment_id
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import RESULT, StoredCase, case_folder

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

from holistic_consistency.scene.guide import Guide
from holistic_consistency.scene.workbench import Workbench
from support.drawn_cases import ensemble, write_drawn_case  # type: ignore[import-not-found]
from support.scenes import Stage, paint  # type: ignore[import-not-found]

SHAPE = (300, 512, 512)
SPACING = (1.0, 0.7, 0.7)
STRIDES = (1, 2, 4, 8)
STROKES = 24
OVERLAPPING_STROKES = 6
FAULTS = 40
# In voxels: a dab in one slice, a sweep across one slice, and a large 3D brush.
BRUSHES = {"dab": (1, 12, 12), "sweep": (1, 40, 160), "3D brush": (30, 44, 44)}


def stretched(labels: np.ndarray, stride: int, random: np.random.Generator | None) -> np.ndarray:
    indices = []
    for size, source in zip(SHAPE, labels.shape, strict=True):
        at = np.arange(size) // stride * stride + stride / 2
        if random:
            at = at + np.interp(at, np.linspace(0, size, 20), random.normal(0, 0.8, 20))
        indices.append(np.clip(at * source / size, 0, source - 1).astype(int))
    return labels[indices[0]][:, indices[1]][:, :, indices[2]]


def box_at(centre: np.ndarray, size: tuple[int, ...]) -> tuple[slice, ...]:
    starts = np.clip(centre - np.array(size) // 2, 0, np.array(SHAPE) - size).tolist()
    return tuple(slice(start, start + length) for start, length in zip(starts, size, strict=True))


def organ_voxels(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Large organs are picked most often, and they are the slowest to follow."""
    return random.choice(np.argwhere(labels[::4, ::4, ::4]) * 4, count)


def write_large_case(source: Path, out: Path) -> None:
    small = read_with_itk(source).voxels[0].astype(np.uint8)
    random = np.random.default_rng(0)
    labels = stretched(small, 1, None)
    values = np.unique(small)[1:].tolist()
    maps = [stretched(small, stride, random) for _ in range(3) for stride in STRIDES]
    for centre in organ_voxels(labels, FAULTS, random):
        box = box_at(centre, tuple(random.integers(10, 50, 3)))
        label = random.choice([0, labels[tuple(centre)]])
        for member in random.choice(len(maps), random.integers(2, 8), replace=False):
            maps[member][box] = label
    doubt = sum((member != labels) * np.uint8(255 // len(maps)) for member in maps)
    mask = Mask.from_labels(labels, [Structure.of_label(f"organ {n}", n) for n in values])
    members = ensemble(cells=[stride**3 for stride in STRIDES[1:]])
    write_drawn_case(out, mask, members, maps, spacing=SPACING, doubt=doubt)


def measure(case: StoredCase) -> None:
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def timed(name: str, action: Callable[..., object], *arguments: object) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        action(*arguments)
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu))

    def follow() -> object:
        guide.tick()
        return guide.agreement, guide.hot_spots, guide.versions

    stage = Stage()
    bench = Workbench(stage.scene)
    guide = Guide(stage.scene, bench)
    bench.open_case(case.folder)
    while guide.loading:
        timed("a tick while loading", guide.tick)
    times["loading in all"].append(tuple(np.sum(times["a tick while loading"], axis=0)))
    assert guide.agreement and guide.agreement.value == case.result.hc
    mask, grid = case.read_mask()
    labels, random = mask.to_labels(), np.random.default_rng(1)
    disputed = np.count_nonzero(case.read_heatmap("disagreement"))
    print(f"{len(mask.structures)} structures, {np.count_nonzero(labels):,} voxels in the mask,")
    print(f"{disputed:,} with dissent. {guide.hot_spot_line}\n")

    node = bench.begin_editing()
    segmentation = node.GetSegmentation()
    follow()
    structures = {structure.value: structure for structure in mask.structures}
    for number, centre in enumerate(organ_voxels(labels, STROKES + OVERLAPPING_STROKES, random)):
        timed("next hot spot", guide.next_hot_spot)
        timed("idle tick", guide.tick)
        brush = list(BRUSHES)[number % len(BRUSHES)]
        key = segment_id(structures[labels[tuple(centre)]])
        layers, before = segmentation.GetNumberOfLayers(), guide.agreement
        # The last strokes may overlap other organs, which makes Slicer split their layer.
        overwrite = number < STROKES
        erase = overwrite and number % 2 == 0
        paint(node, key, grid, box_at(centre, BRUSHES[brush]), erase=erase, overwrite=overwrite)
        is_split = segmentation.GetNumberOfLayers() > layers
        name = f"after a stroke: {'layer split' if is_split else brush}"
        timed(name, follow)
        if guide.agreement == before:
            # It fell wholly inside its own organ.
            times[name].pop()
    guide.go_to_hot_spot(1)
    timed("preview a version", guide.next_version)
    timed("adopt", guide.adopt, next(v.id for v in guide.versions if "ml" in v.change))
    assert guide.hot_spot
    timed("heatmap of one structure", guide.set_heatmap_structure, guide.hot_spot.structure)
    timed("heatmap of all again", guide.set_heatmap_structure, None)

    print(f"{'ms':28}{'n':>4}{'median':>9}{'longest':>9}{'CPU median':>12}{'CPU longest':>13}")
    for name, pairs in sorted(times.items()):
        wall, cpu = 1000 * np.array(pairs).T
        print(
            f"{name:28}{len(pairs):4}{np.median(wall):9.0f}{wall.max():9.0f}"
            f"{np.median(cpu):12.0f}{cpu.max():13.0f}"
        )
    guide.close()
    bench.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the case for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        out = arguments.keep or Path(temporary)
        if not (case_folder(out, "drawn") / RESULT).exists():
            write_large_case(arguments.labels, out)
        measure(StoredCase.open(case_folder(out, "drawn")))


if __name__ == "__main__":
    main()
