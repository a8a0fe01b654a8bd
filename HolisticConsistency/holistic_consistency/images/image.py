"""Voxels with their geometry."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import Grid

# A 512 x 512 x 2000 whole-body CT has a quarter of this.
MAX_VOXELS = 2**31


@dataclass(frozen=True, eq=False)
class Image:
    """`voxels` is indexed [channel, k, j, i]. A 2D picture has one slice."""

    voxels: np.ndarray
    grid: Grid
    warnings: tuple[str, ...] = ()
    # False where Slicer would refuse the file, or place it elsewhere than we do.
    loads_in_slicer: bool = True
    header: dict[str, str] = field(default_factory=dict)


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse from the header's shape, before anything is allocated."""
    size = " x ".join(str(length) for length in shape)
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{path} has {size} voxels, more than the limit of {MAX_VOXELS:,}. Crop it first."
        )
    if math.prod(shape) <= 0:
        raise InputError(f"{path} has {size} voxels, so it holds no image. Export it again.")
