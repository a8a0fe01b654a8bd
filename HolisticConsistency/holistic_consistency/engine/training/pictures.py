"""Drawing a whole picture, randomly moved and altered."""

import numpy as np
import torch
from torch.nn import functional

from holistic_consistency.engine.training.examples import Example
from holistic_consistency.models.model import Preprocessing

_WARP_CHANCE = 0.7
_MAX_DEGREES = 20
_MAX_LOG_ZOOM = 0.25
# As a share of the picture's side.
_MAX_SHIFT = 0.1
_INTENSITY_CHANCE = 0.7
_MAX_LOG_CONTRAST = 0.25
# In the units of the normalised picture.
_MAX_BRIGHTNESS = 0.3
_MAX_TINT = 0.15


def draw_picture(
    example: Example, steps: Preprocessing, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    pixels, classes = example.read((slice(None),) * 3)
    pixels = pixels[:, 0]
    if random.random() < _INTENSITY_CHANCE:
        pixels *= np.exp(random.uniform(-_MAX_LOG_CONTRAST, _MAX_LOG_CONTRAST))
        pixels += random.uniform(-_MAX_BRIGHTNESS, _MAX_BRIGHTNESS)
        pixels += random.uniform(-_MAX_TINT, _MAX_TINT, (len(pixels), 1, 1))
    matrix = _warp(random)
    for axis in steps.mirror_axes:
        # The matrix counts columns first.
        matrix[:, 1 - axis] *= random.choice([-1, 1])
    grid = functional.affine_grid(
        torch.from_numpy(matrix).float()[None], [1, *pixels.shape], align_corners=False
    )

    def sampled(array: np.ndarray, mode: str) -> torch.Tensor:
        values = torch.from_numpy(array).float()[None]
        return functional.grid_sample(values, grid, mode, align_corners=False)[0]

    return sampled(pixels, "bilinear"), sampled(classes, "nearest")[0].long()


def _warp(random: np.random.Generator) -> np.ndarray:
    """A rotation, zoom and shift, on coordinates that run from -1 to 1."""
    if random.random() >= _WARP_CHANCE:
        return np.eye(2, 3)
    angle = np.radians(random.uniform(-_MAX_DEGREES, _MAX_DEGREES))
    zoom = np.exp(random.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    shift = 2 * random.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2)
    return np.array([[cos, -sin, shift[0]], [sin, cos, shift[1]]])
