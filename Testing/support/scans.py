"""Small made-up scans, and Dice worked out with no help from the product."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


def phantom(shape=(16, 16, 16), seed=0, margin=0):
    """Smooth random tissue from 20 to 200, inside a margin of zeros."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    tissue = 20 + 180 * (noise - noise.min()) / np.ptp(noise)
    return np.pad(tissue, [(margin, 2 * margin)] * len(shape)).astype(np.float32)


def write_scan(path, voxels=None, *, spacing=(1, 1, 1), origin=(0, 0, 0), direction=None):
    """`spacing` is in the array's order; `origin` and `direction` are ITK's."""
    image = sitk.GetImageFromArray(phantom() if voxels is None else voxels, isVector=False)
    image.SetSpacing([float(step) for step in spacing[::-1]])
    image.SetOrigin([float(position) for position in origin])
    if direction is not None:
        image.SetDirection(np.ravel(direction).astype(float).tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def read_voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def dice(first, second):
    return (
        2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))
    )
