"""Scaling intensities as the model was trained."""

import numpy as np
from scipy import ndimage

from holistic_consistency.errors import InputError
from holistic_consistency.models.preprocessing import Channel

_TINY = 1e-8


def normalized(voxels: np.ndarray, channels: tuple[Channel, ...]) -> np.ndarray:
    """A float32 copy of [channel, k, j, i] voxels."""
    result = voxels.astype(np.float32, order="C")
    nonzero = None
    if any(channel.nonzero_only for channel in channels):
        nonzero = ndimage.binary_fill_holes(result.any(axis=0))
    for values, channel in zip(result, channels, strict=True):
        if channel.normalization == "z-score":
            inside = nonzero if channel.nonzero_only else ...
            counted = values[inside]
            values[inside] = (counted - counted.mean()) / max(counted.std(), _TINY)
        elif channel.normalization == "ct":
            np.clip(values, channel.low, channel.high, out=values)
        elif channel.normalization == "min-max":
            values -= values.min()
            values /= max(values.max(), _TINY)
        elif channel.normalization in ("rgb", "fixed-rgb"):
            if values.min() < 0 or values.max() > 255:
                raise InputError(
                    f"The model takes colours from 0 to 255, but channel {channel.name} runs from "
                    f"{values.min():g} to {values.max():g}. Give it an 8-bit picture."
                )
            values /= 255
        if channel.normalization in ("ct", "fixed", "fixed-rgb"):
            values -= channel.mean or 0
            values /= max(channel.std or 0, _TINY)
    return result
