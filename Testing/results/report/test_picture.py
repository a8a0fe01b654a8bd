import io

import numpy as np
import pytest
from PIL import Image as Picture

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.report.picture import case_picture
from support.results import write_result


@pytest.fixture
def result(tmp_path):
    return write_result(tmp_path, findings=[]).result


@pytest.mark.parametrize("storage", [Reordering(), Reordering((2, 0, 1), (0, 2))])
def test_the_patients_right_is_on_the_left_however_the_scan_is_stored(result, storage):
    heat = np.zeros((10, 10, 10), np.uint8)
    heat[8, 8, 8] = 255  # right, anterior and superior
    heat, grid = storage.apply(heat), storage.apply_to_grid(Grid(heat.shape, np.eye(4)))
    mask = Mask.from_labels(np.zeros_like(heat), [Structure.of_label("a", 1)])
    picture = case_picture(result, Image(np.zeros((1, *heat.shape)), grid), mask, heat)
    red = np.asarray(Picture.open(io.BytesIO(picture)))[..., 0]
    for left in (0, 304, 608):
        assert red[45, left + 45] > 120
        assert red[255, left + 45] < 20
        assert red[45, left + 255] < 20


def test_a_colour_picture_keeps_its_colours(result):
    voxels = np.broadcast_to(np.reshape([200, 90, 30], (3, 1, 1, 1)), (3, 1, 10, 10))
    empty = np.zeros((1, 10, 10), np.uint8)
    mask = Mask.from_labels(empty, [Structure.of_label("a", 1)])
    picture = case_picture(result, Image(voxels, Grid(empty.shape, np.eye(4))), mask, empty)
    assert Picture.open(io.BytesIO(picture)).getpixel((150, 150)) == pytest.approx(
        (200, 90, 30), abs=3
    )
