import numpy as np
import pytest
from scipy import ndimage

from holistic_consistency.scoring.hot_voxels import dilated


@pytest.mark.parametrize("border", [False, True])
def test_dilation_matches_scipy(border):
    random = np.random.default_rng(0)
    for _ in range(100):
        present = (random.random(random.integers(1, 20, 3)) < 0.01).T
        reach = tuple(random.integers(0, 6, 3).tolist())
        sides = [2 * distance + 1 for distance in reach]
        expected = ndimage.maximum_filter(present, sides, mode="constant", cval=border)
        assert np.array_equal(dilated(present, reach, border=border), expected)
