"""How a model wants its input. Axes are those of the network: after orientation and transpose."""

from dataclasses import dataclass
from typing import Literal

Normalization = Literal["z-score", "ct", "min-max", "rgb", "fixed", "fixed-rgb", "none"]


@dataclass(frozen=True)
class Channel:
    name: str
    normalization: Normalization = "z-score"
    # z-score only: measure and scale inside the nonzero part of the scan.
    nonzero_only: bool = False
    # The training foreground's intensities. "ct" clips to low..high and scales by the others.
    # "fixed" only scales by them, and "fixed-rgb" does so after dividing by 255.
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: float | None = None
    # A scan of one channel may be given, and stands for this one and its fellows.
    takes_grey: bool = False


@dataclass(frozen=True)
class Interpolation:
    """Spline orders. Thick slices use `order_z` across them; `separate_z` None detects those."""

    order: int
    order_z: int = 0
    separate_z: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """`spacing` and `patch_size` have two entries for a 2D network, else three.

    An empty `spacing` keeps the scan's own.
    """

    channels: tuple[Channel, ...]
    spacing: tuple[float, ...]
    patch_size: tuple[int, ...]
    # Stretch each whole slice to `patch_size`, in place of tiles at a spacing.
    resize: bool = False
    crop_to_nonzero: bool = True
    # None feeds the voxels in the order in which the file stores them, as nnU-Net does.
    orientation: str | None = None
    transpose: tuple[int, ...] = (0, 1, 2)
    mirror_axes: tuple[int, ...] = ()
    tile_step: float = 0.5
    image_interpolation: Interpolation = Interpolation(order=3)
    logit_interpolation: Interpolation = Interpolation(order=1)
