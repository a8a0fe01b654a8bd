"""Result folders of small, varied masks that were checked with no model. No anatomy knows them."""

from dataclasses import replace

import numpy as np

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.checking import check_and_store
from holistic_consistency.results.writing import write_result_file

SHAPE = (24, 40, 40)
NAMES = ("alpha", "beta", "gamma", "delta")
STRUCTURES = tuple(Structure.of_label(name, n) for n, name in enumerate(NAMES, 1))
CENTERS = ((12, 10, 10), (12, 10, 29), (12, 29, 10), (12, 29, 29))
LEVELS = np.array([10, 100, 200, 300, 400])


def balls(seed, **radii):
    """A label map. A radius of 0 leaves a structure out."""
    random, labels = np.random.default_rng(seed), np.zeros(SHAPE, np.uint8)
    for structure, center in zip(STRUCTURES, CENTERS, strict=True):
        offsets = np.indices(SHAPE).T - np.add(center, random.uniform(-0.5, 0.5, 3))
        radius = radii.get(structure.name, random.uniform(5.8, 6.2))
        labels[radius > np.linalg.norm(offsets, axis=-1).T] = structure.value
    return labels


def write_balls(out, case, seed, *, labels=None, scan_of=None, **radii):
    """Each seed has its own origin and gain. The scan shows `scan_of`, or else the mask."""
    labels = balls(seed, **radii) if labels is None else labels
    affine = np.diag([2.0, 2.0, 2.0, 1.0])
    affine[:3, 3] = 37 * seed
    voxels = (LEVELS[labels if scan_of is None else scan_of] * (1 + seed)).astype(np.float32)
    scan = Image(voxels[None], Grid(SHAPE, affine))
    return check_and_store(case_folder(out, case), Mask.from_labels(labels, STRUCTURES), scan)


def write_peers(out, count=10):
    for seed in range(count):
        write_balls(out, f"peer{seed}", seed)
    return out


def amend(case, **fields):
    write_result_file(case.folder, replace(case.result, **fields))
    return Case.open(case.folder)
