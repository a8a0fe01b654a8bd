"""What a model takes as input. Reading a scan needs this, and no torch."""

from dataclasses import dataclass
from typing import Literal

Normalization = Literal["z-score", "ct", "min-max", "rgb", "fixed", "fixed-rgb", "none"]


@dataclass(frozen=True)
class Channel:
    """One input channel, and how its intensities are normalised."""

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
