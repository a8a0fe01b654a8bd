import numpy as np
from scipy import ndimage

from holistic_consistency.scoring.morphology import dilated, opened, slice_axis


def test_dilation_matches_scipy():
    random = np.random.default_rng(0)
    for _ in range(100):
        present = (random.random(random.integers(1, 20, 3)) < 0.01).T
        reach = tuple(random.integers(0, 6, 3).tolist())
        sides = [2 * distance + 1 for distance in reach]
        expected = ndimage.maximum_filter(present, sides, mode="constant")
        assert np.array_equal(dilated(present, reach), expected)


def test_opening_matches_scipy_even_where_the_block_is_larger_than_the_array():
    random = np.random.default_rng(0)
    for _ in range(100):
        present = (random.random(random.integers(1, 12, 3)) < 0.95).T
        widths = random.integers(1, 5, 3).tolist()
        expected = ndimage.binary_opening(present, np.ones(widths, bool))
        assert np.array_equal(opened(present, widths), expected)


def test_slices_are_a_pictures_plane_or_lie_across_the_largest_spacing():
    assert slice_axis((1, 1, 1.0001), (9, 9, 9)) == 0
    assert slice_axis((1, 1, 5), (9, 9, 9)) == 2
    assert slice_axis((5, 1, 1), (9, 1, 9)) == 1
