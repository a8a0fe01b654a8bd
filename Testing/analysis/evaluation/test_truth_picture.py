"""The pictures of missed cases."""

import base64
import io

import numpy as np
import pytest
from PIL import Image as Picture
from PIL import ImageColor

from holistic_consistency.analysis.evaluation.plots import MASK_COLOR, TRUTH_COLOR, truth_picture
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image


@pytest.mark.parametrize(
    ("channels", "depth", "x_step", "truth_is_left"),
    # A scan's last axis runs to the patient's right if x grows, which is the page's left.
    [(3, 1, 1, True), (1, 6, -1, True), (1, 6, 1, False)],
)
def test_the_truth_is_drawn_on_its_own_side(channels, depth, x_step, truth_is_left):
    truth, mask = np.zeros((2, depth, 30, 30), bool)
    truth[:, 10:20, 2:10] = mask[:, 10:20, 20:28] = True
    grid = Grid(truth.shape, np.diag([x_step, 1.0, 1.0, 1.0]))
    scan = Image(np.zeros((channels, *truth.shape), np.uint8), grid, has_spacing=depth > 1)
    content = base64.b64decode(truth_picture(scan, mask, truth).partition(",")[2])
    pixels = np.array(Picture.open(io.BytesIO(content)).convert("RGB"))
    first_plane = pixels if depth == 1 else pixels[:, : pixels.shape[1] // 3]
    true, drawn = (
        np.nonzero((first_plane == ImageColor.getrgb(color)).all(axis=-1))[1]
        for color in (TRUTH_COLOR, MASK_COLOR)
    )
    assert (true.max() < drawn.min()) == truth_is_left
