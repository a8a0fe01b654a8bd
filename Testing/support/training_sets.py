"""Small training sets of phantoms: a bright ball and a dark one, on noise."""

import json

import numpy as np

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import write_image

# Not 1 and 2, so that a label's value can't pass for its output channel.
BRIGHT, DARK = 3, 7
GRID = Grid((16, 16, 24), np.eye(4))


def two_balls(seed):
    random = np.random.default_rng(seed)
    indices = np.moveaxis(np.indices(GRID.shape), 0, -1)
    labels = np.zeros(GRID.shape, np.uint8)
    for value, centre in ((BRIGHT, (8, 8, 6)), (DARK, (8, 8, 17))):
        distances = np.linalg.norm(indices - centre - random.uniform(-2, 2, 3), axis=-1)
        labels[distances < random.uniform(4, 5)] = value
    voxels = random.normal(100, 5, GRID.shape) + 50 * (labels == BRIGHT) - 50 * (labels == DARK)
    return voxels.astype(np.float32), labels


def write(path, array, grid=GRID):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(path, array, grid)
    return path


def write_plain_set(folder, cases=2):
    for number in range(cases):
        voxels, labels = two_balls(number)
        write(folder / "images" / f"case{number}.nrrd", voxels)
        write(folder / "labels" / f"case{number}.nrrd", labels)
    return folder


def write_nnunet_set(folder, **changes):
    for number in range(2):
        voxels, labels = two_balls(number)
        write(folder / "imagesTr" / f"case{number}_0000.nii.gz", voxels)
        write(folder / "imagesTr" / f"case{number}_0001.nii.gz", 2 * voxels)
        write(folder / "labelsTr" / f"case{number}.nii.gz", labels)
    content = {
        "channel_names": {"1": "CT", "0": "T1"},
        "labels": {"background": 0, "dark ball": DARK, "bright ball": BRIGHT},
    }
    (folder / "dataset.json").write_text(json.dumps(content | changes))
    return folder
