import numpy as np
import pytest

from holistic_consistency.results.segments import NOTHING
from holistic_consistency.serve.browser.brush import stroke_voxels
from support.results import OBLIQUE, STRAIGHT


def painted(grid, indices, axis, diameter):
    normal = grid.affine[:3, 2 - axis] / np.linalg.norm(grid.affine[:3, 2 - axis])
    patch = stroke_voxels(grid, grid.to_ras(np.array(indices, float)), normal, diameter)
    voxels = np.zeros(grid.shape, bool)
    voxels[patch.box] = patch.inside
    return voxels


@pytest.mark.parametrize("grid", [STRAIGHT, OBLIQUE])
@pytest.mark.parametrize("seed", range(6))
def test_a_stroke_takes_the_voxels_near_its_path_in_one_slice(grid, seed):
    random, axis = np.random.default_rng(seed), seed % 3
    corners = random.uniform(-3, np.array(grid.shape) + 3, (3, 3))
    corners[:, axis] = 9 + random.uniform(-0.45, 0.45)
    diameter = random.uniform(3, 12)

    voxels = painted(grid, corners, axis, diameter)

    corners[:, axis] = 9
    path = grid.to_ras(np.linspace(corners[:-1], corners[1:], 300).reshape(-1, 3))
    plane = np.take(np.moveaxis(np.indices(grid.shape), 0, -1), 9, axis)
    distance = np.linalg.norm(grid.to_ras(plane)[..., None, :] - path, axis=-1).min(axis=-1)
    in_plane = np.take(voxels, 9, axis)
    assert voxels.sum() == in_plane.sum() > 0
    assert in_plane[distance < diameter / 2].all()
    assert not in_plane[distance > diameter / 2 + 0.1].any()


def test_a_brush_finer_than_a_voxel_still_paints():
    assert np.argwhere(painted(OBLIQUE, [(4, 6.4, 7.4)], 0, 0.1)).tolist() == [[4, 6, 7]]


def test_a_stroke_beside_the_scan_paints_nothing():
    assert stroke_voxels(STRAIGHT, np.array([[-90.0, 0, 0]]), np.array([0, 0, 1]), 5) is NOTHING
