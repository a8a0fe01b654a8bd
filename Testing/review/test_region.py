import itertools

import numpy as np
import pytest

from holistic_consistency.review.scene.run import region_within
from support.results import rigid

SHAPE = (20, 30, 36)
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def test_a_straight_box_is_cut_to_the_grid():
    assert region_within(CORNERS * (3, 50, 2.4) + (1, 10, 34), SHAPE) == ((0, 5), (0, 30), (32, 36))


def test_a_tilted_box_can_miss_although_its_bounds_overlap():
    points = (CORNERS * (20, 1, 5)) @ rigid((0, 0, -45))[:3, :3].T + (-5, -5, 10)
    assert (points.max(axis=0) > 0).all()
    assert region_within(points, SHAPE) is None


@pytest.mark.parametrize("seed", range(10))
def test_every_voxel_inside_is_in_the_region_and_little_else(seed):
    random = np.random.default_rng(seed)
    turn = rigid(random.uniform(-90, 90, 3))[:3, :3]
    half, centre = random.uniform(4, 10, 3), random.uniform(0, SHAPE)
    voxels = np.indices(SHAPE).reshape(3, -1).T
    inside = voxels[(np.abs((voxels - centre) @ turn) <= half).all(axis=1)]
    start, stop = np.array(region_within((CORNERS * half) @ turn.T + centre, SHAPE)).T
    slack = np.array([inside.min(axis=0) - start, stop - 1 - inside.max(axis=0)])
    assert 0 <= slack.min() <= slack.max() <= 2
