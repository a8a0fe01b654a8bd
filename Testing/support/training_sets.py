"""Small training sets of phantoms: a bright ball and a dark one, on noise."""

import json

import numpy as np
from PIL import Image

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


def red_disc(seed, colour=True):
    """A picture and its mask. In colour, a green disc of the same brightness is a decoy."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(60, 90, 2))
    rows, columns = np.indices(shape)
    discs = [
        np.hypot(rows / shape[0] - random.uniform(0.3, 0.7), columns / shape[1] - across) < 0.22
        for across in random.permutation([0.25, 0.75])
    ]
    pixels = random.normal(80, 5, (*shape, 3))
    pixels[discs[0], 0] += 120
    pixels[discs[1], 1] += 120
    pixels = pixels.astype(np.uint8)
    return pixels if colour else pixels[..., 0], discs[0].astype(np.uint8)


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_picture_set(folder, cases=2, colour=True):
    """In nnU-Net's layout, where one file holds all three colours."""
    for number in range(cases):
        pixels, mask = red_disc(number, colour)
        write_picture(folder / "imagesTr" / f"case{number}_0000.png", pixels)
        write_picture(folder / "labelsTr" / f"case{number}.png", mask)
    content = {
        "channel_names": dict(enumerate("RGB" if colour else ["X-ray"])),
        "labels": {"background": 0, "disc": 1},
    }
    (folder / "dataset.json").write_text(json.dumps(content))
    return folder
