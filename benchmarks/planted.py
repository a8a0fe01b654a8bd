"""Faults put into a real label map. Each function returns None if the mask has no place for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from holistic_consistency.images.grid import Grid, bounding_box

Random = np.random.Generator
_ORGANS = ("spleen", "kidney_right", "kidney_left", "liver", "stomach", "pancreas", "gallbladder")


@dataclass(frozen=True)
class Sample:
    """A label map whose slices are axial, with the name of each label and any CT."""

    name: str
    labels: np.ndarray
    grid: Grid
    names: dict[int, str]
    scan: np.ndarray | None = None
    is_ct: bool = False

    def present(self, least_ml: float = 0) -> dict[str, int]:
        ml = np.bincount(self.labels[self.labels > 0], minlength=256) * self.grid.voxel_ml
        return {name: value for value, name in self.names.items() if ml[value] > least_ml}

    def organ(self, random: Random, least_ml: float = 20) -> int:
        return int(random.choice([v for n, v in self.present(least_ml).items() if n in _ORGANS]))

    def millimetres_from(self, point: np.ndarray) -> np.ndarray:
        axes = zip(self.labels.shape, point, self.grid.spacing, strict=True)
        along = np.ix_(*(((np.arange(n) - at) * mm).astype(np.float32) for n, at, mm in axes))
        return np.asarray(np.sqrt(along[0] ** 2 + along[1] ** 2 + along[2] ** 2))


# The faulty labels, and those of the structures that a finding may name. None stands for any.
Planted = tuple[np.ndarray, list[int] | None] | None


def deleted(sample: Sample, random: Random) -> Planted:
    present = sample.present(2)
    others = [v for n, v in present.items() if n.startswith(("adrenal", "vertebrae", "aorta"))]
    value = int(random.choice(others)) if others and random.random() < 0.3 else sample.organ(random)
    return np.where(sample.labels == value, 0, sample.labels), [value]


def blob(sample: Sample, random: Random) -> Planted:
    """A ball of 1 to 14 ml, 20 mm or more from its organ."""
    value, radius = sample.organ(random), random.uniform(6, 15)
    box = bounding_box(sample.labels) or ()
    for _ in range(30):
        point = np.array([random.integers(part.start, part.stop) for part in box])
        apart = sample.millimetres_from(point)
        if not sample.labels[*point] and apart[sample.labels == value].min() > radius + 20:
            return np.where((apart < radius) & (sample.labels == 0), value, sample.labels), [value]
    return None


def cavity(sample: Sample, random: Random) -> Planted:
    """A ball of 6 to 20 mm in radius, with a wall of one voxel at least."""
    value = sample.organ(random, 60)
    box = bounding_box(sample.labels == value) or ()
    inner = ndimage.binary_erosion(sample.labels[box] == value)
    depth = ndimage.distance_transform_edt(inner, sample.grid.spacing)
    if depth.max() < 7:
        return None
    radius = random.uniform(6, min(20, depth.max()))
    point = random.choice(np.argwhere(depth >= radius)) + np.array([part.start for part in box])
    return np.where(sample.millimetres_from(point) < radius, 0, sample.labels), [value]


def _slices(sample: Sample, random: Random, value: int) -> slice:
    """3 to 20 mm, somewhere in the middle half of the organ."""
    span = (bounding_box(sample.labels == value) or ())[0]
    count = max(1, round(random.uniform(3, 20) / sample.grid.spacing[0]))
    start = span.start + max(
        1, round(random.uniform(0.25, 0.75) * (span.stop - span.start - count))
    )
    return slice(start, start + count)


def gap(sample: Sample, random: Random) -> Planted:
    value, labels = sample.organ(random), sample.labels.copy()
    part = labels[_slices(sample, random, value)]
    part[part == value] = 0
    return labels, [value]


def slab(sample: Sample, random: Random) -> Planted:
    labels = sample.labels.copy()
    labels[_slices(sample, random, sample.organ(random))] = 0
    return labels, None


def cut(sample: Sample, random: Random) -> Planted:
    """25% to 50% of an organ's voxels are lost beyond a plane of the grid."""
    value, labels = sample.organ(random), sample.labels.copy()
    view = np.moveaxis(labels, random.choice([0, 0, 1, 2]), 0)[:: random.choice([1, -1])]
    so_far = np.cumsum((view == value).sum(axis=(1, 2)))
    part = view[: np.searchsorted(so_far, random.uniform(0.25, 0.5) * so_far[-1]) + 1]
    part[part == value] = 0
    return labels, [value]


def _swapped(sample: Sample, random: Random, pairs: list[tuple[int, int]]) -> Planted:
    if not pairs:
        return None
    first, second = pairs[random.integers(len(pairs))]
    table = np.arange(256, dtype=np.uint8)
    table[[first, second]] = second, first
    return table[sample.labels], [first, second]


def sides(sample: Sample, random: Random) -> Planted:
    present = sample.present(1)
    twins = ((v, present.get(n.replace("left", "right"))) for n, v in present.items())
    return _swapped(sample, random, [(a, b) for a, b in twins if b and a != b])


def order(sample: Sample, random: Random) -> Planted:
    """Two vertebrae, or two ribs, that follow each other."""
    series = random.choice(["vertebrae", "rib"])
    values = {v for n, v in sample.present(1).items() if n.startswith(series)}
    return _swapped(sample, random, [(v, v + 1) for v in sorted(values) if v + 1 in values])


def shifted(sample: Sample, random: Random) -> Planted:
    """An organ moves by 40 to 100 mm in any direction, over whatever is there."""
    value = sample.organ(random)
    voxels = np.argwhere(sample.labels == value)
    for _ in range(30):
        way = random.normal(size=3)
        way *= random.uniform(40, 100) / np.linalg.norm(way)
        moved = voxels + np.round(way / sample.grid.spacing).astype(int)
        moved = moved[((moved >= 0) & (moved < sample.labels.shape)).all(axis=1)]
        if len(moved) > 0.8 * len(voxels):
            labels = np.where(sample.labels == value, 0, sample.labels)
            labels[*moved.T] = value
            return labels, [value]
    return None


def shrunk(sample: Sample, random: Random) -> Planted:
    """Only the deepest 5% to 15% is left of an organ that is wholly in view."""
    for _ in range(10):
        value = sample.organ(random, 60)
        box = bounding_box(sample.labels == value) or ()
        if box[0].start > 0 and box[0].stop < len(sample.labels):
            inside, labels = sample.labels[box] == value, sample.labels.copy()
            depth = ndimage.distance_transform_edt(np.pad(inside, 1), sample.grid.spacing)
            depth = depth[1:-1, 1:-1, 1:-1]
            labels[box][
                inside & (depth < np.quantile(depth[inside], random.uniform(0.85, 0.95)))
            ] = 0
            return labels, [value]
    return None


def _leak(low: float, high: float) -> Callable[[Sample, Random], Planted]:
    def leak(sample: Sample, random: Random) -> Planted:
        """10 to 100 ml of one tissue, from where the organ comes within 15 mm of it."""
        if sample.scan is None or not sample.is_ct:
            return None
        for _ in range(10):
            value = sample.organ(random)
            inside = sample.labels == value
            tissue = (sample.scan > low) & (sample.scan < high) & ~inside
            reach = [2 * round(15 / mm) + 1 for mm in sample.grid.spacing]
            near = np.argwhere(tissue & ndimage.maximum_filter(inside, reach))
            if len(near) * sample.grid.voxel_ml < 1:
                continue
            apart = sample.millimetres_from(random.choice(near))
            count = round(random.uniform(10, 100) / sample.grid.voxel_ml)
            radius = min(50, np.sort(apart[tissue])[:count][-1])
            added = tissue & (apart <= radius)
            if added.sum() * sample.grid.voxel_ml >= 10:
                return np.where(added, value, sample.labels), [value]
        return None

    return leak


FAULTS: dict[str, Callable[[Sample, Random], Planted]] = {
    "Deleted structure": deleted,
    "Blob": blob,
    "Cavity": cavity,
    "Gap in one organ": gap,
    "Missing slab": slab,
    "Flat cut": cut,
    "Left and right swapped": sides,
    "Vertebrae or ribs swapped": order,
    "Shifted organ": shifted,
    "Shrunken organ": shrunk,
    "Leak into fat": _leak(-190, -40),
    "Leak into air": _leak(-1100, -500),
    "Leak into bone": _leak(150, 3000),
}
