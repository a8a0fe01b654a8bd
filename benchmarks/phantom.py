"""A seeded abdominal CT with many organs, each of which can be told by its grain.

Intensity can't name 117 organs to a network that subtracts each tile's mean. So each organ carries
two of sixteen fine waves, which have no mean, and `phantom_network` listens for them.
"""

import gzip
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

MODEL_SPACING = 1.5
# Quarter cycles in a voxel of the model's grid, along k, j and i. A wave that runs along one axis
# alone would be mistaken for a flat edge.
WAVES = [wave for wave in itertools.product(range(3), repeat=3) if wave.count(0) < 2][-16:]
# Any run of these uses all waves about equally.
WAVES_OF_ORGAN = [(n, (n + step) % 16) for step in range(1, 9) for n in range(16)][:120]
WAVE_HU, FAT_HU, AIR_HU = 80, -100, -1000

_NOISE_HU = 10
_EDGE_MM, _FAT_BETWEEN_MM = 4, 3.5
_SHARE_IN_ORGANS = 0.3
_RADIUS_MM = (9, 50)
# Of the scan's height and width.
_BODY_RADII = (0.42, 0.47)
_SLAB_VOXELS = 2**22


@dataclass(frozen=True)
class Organ:
    """An ellipsoid that winds along the body, in millimetres."""

    label: int
    centre: np.ndarray
    radii: np.ndarray
    bend: np.ndarray
    hu: float

    def depth(self, k: np.ndarray, j: np.ndarray, i: np.ndarray) -> np.ndarray:
        """About how far inside each position lies. Negative outside."""
        along = (k - self.centre[0]) / self.radii[0]
        across = [
            (position - self.centre[axis] - self.bend[axis] * np.sin(3 * along)) / self.radii[axis]
            for axis, position in ((1, j), (2, i))
        ]
        return (1 - np.sqrt(along**2 + across[0] ** 2 + across[1] ** 2)) * self.radii.min()


@dataclass(frozen=True)
class Phantom:
    """`shape` and `spacing`, in millimetres, run along k, j and i. `classes` counts background."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    classes: int
    seed: int = 0

    @property
    def model_shape(self) -> tuple[int, ...]:
        """Once it is resampled to MODEL_SPACING."""
        sides = zip(self.shape, self.spacing, strict=True)
        return tuple(round(size * step / MODEL_SPACING) for size, step in sides)

    def write(self, scan: Path, truth: Path, ct: np.ndarray | None = None) -> None:
        """As .nii.gz, a slab at a time. With `ct`, the organs are painted into that."""
        with gzip.open(scan, "wb", 1) as scan_file, gzip.open(truth, "wb", 1) as truth_file:
            for file, dtype in ((scan_file, np.int16), (truth_file, np.uint8)):
                header = nibabel.Nifti1Image(
                    np.broadcast_to(dtype(0), self.shape[::-1]), np.diag([*self.spacing[::-1], 1])
                ).header
                header.set_xyzt_units("mm")
                header.write_to(file)
            for voxels, labels in self.slabs(ct):
                scan_file.write(voxels.tobytes())
                truth_file.write(labels.tobytes())

    def slabs(self, ct: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Hounsfield units and labels."""
        random = np.random.default_rng(self.seed)
        organs = self._organs(random)
        k, j, i = (
            (np.arange(size, dtype=np.float32) + 0.5) * step
            for size, step in zip(self.shape, self.spacing, strict=True)
        )
        extent = np.multiply(self.shape, self.spacing)
        outward = np.hypot(
            (j[:, None] / extent[1] - 0.5) / _BODY_RADII[0], (i / extent[2] - 0.5) / _BODY_RADII[1]
        )
        body = np.where(outward < 1, FAT_HU, AIR_HU).astype(np.float32)
        thickness = max(1, _SLAB_VOXELS // body.size)
        for start in range(0, self.shape[0], thickness):
            rows = slice(start, start + thickness)
            noise = _NOISE_HU * random.standard_normal((len(k[rows]), *body.shape), np.float32)
            behind = body + noise if ct is None else ct[rows].astype(np.float32)
            voxels, labels = behind.copy(), np.zeros(behind.shape, np.uint8)
            for organ in organs:
                reach = (organ.radii + abs(organ.bend)) * (1 + _FAT_BETWEEN_MM / organ.radii.min())
                box = tuple(
                    slice(*np.searchsorted(along, [middle - far, middle + far]))
                    for along, middle, far in zip((k[rows], j, i), organ.centre, reach, strict=True)
                )
                if not labels[box].size:
                    continue
                positions = np.ix_(k[rows][box[0]], j[box[1]], i[box[2]])
                depth = organ.depth(*positions)
                near = depth > -_FAT_BETWEEN_MM
                tissue = organ.hu + noise[box] + self._grain(organ.label, positions)
                share = np.clip(depth / _EDGE_MM + 0.5, 0, 1)
                np.copyto(voxels[box], behind[box] + share * (tissue - behind[box]), where=near)
                np.copyto(labels[box], (depth > 0) * np.uint8(organ.label), where=near)
            yield voxels.round().astype(np.int16), labels

    def _grain(self, label: int, positions: tuple[np.ndarray, ...]) -> np.ndarray:
        """Each wave is 1 or -1 at the centres of the model's voxels."""
        sides = zip(positions, self.model_shape, self.shape, self.spacing, strict=True)
        indices = [at * cells / (size * step) - 0.5 for at, cells, size, step in sides]
        first, second = (
            math.prod(_wave(*pair) for pair in zip(WAVES[wave], indices, strict=True))
            for wave in WAVES_OF_ORGAN[label - 1]
        )
        return WAVE_HU * np.add(first, second)

    def _organs(self, random: np.random.Generator) -> list[Organ]:
        """The largest first, each in the roomiest of many places. Later ones dent earlier ones."""
        extent = np.multiply(self.shape, self.spacing)
        volumes = np.geomspace(100, 1, self.classes - 1)
        volumes *= _SHARE_IN_ORGANS * extent.prod() / volumes.sum()
        sizes = np.clip(np.cbrt(volumes * 3 / (4 * np.pi)), *_RADIUS_MM)
        organs: list[Organ] = []
        for label, size in zip(random.permutation(len(sizes)) + 1, sizes, strict=True):
            stretch = random.uniform(0.8, 1.25, 3)
            # Like vessels and muscles, some run a long way along the body.
            stretch[0] *= 4 if size > 1.5 * _RADIUS_MM[0] and random.random() < 0.25 else 1
            radii = size * stretch / np.cbrt(stretch.prod())
            room = np.maximum(extent * (0.5, *_BODY_RADII) - radii * (0.5, 1, 1), 0)
            places = random.uniform(-1, 1, (300, 3))
            places = extent / 2 + room * places[np.hypot(places[:, 1], places[:, 2]) < 1]
            clear = np.full(len(places), np.inf)
            for other in organs:
                apart = np.linalg.norm((places - other.centre) / (radii + other.radii), axis=1)
                clear = np.minimum(clear, apart)
            bend = radii * random.uniform(-0.3, 0.3, 3) * (0, 1, 1)
            hu = random.uniform(20, 120)
            geometry = np.array([places[clear.argmax()], radii, bend], np.float32)
            organs.append(Organ(int(label), geometry[0], geometry[1], geometry[2], hu))
        return organs


def _wave(quarters: int, index: np.ndarray) -> np.ndarray:
    if quarters == 1:
        return math.sqrt(2) * np.cos(np.pi * (index / 2 + 0.25))
    return np.cos(np.pi * index * (quarters / 2))
