"""Steps that the tests of hot spots share."""

import numpy as np

from holistic_consistency.review.scene.segmentations import read_segments


def settle(session):
    """Poll as a front end's timer would, until the session has caught up."""
    session.poll()
    while session.hot_spots.loading:
        session.poll()


def drawn(node, grid):
    """Each segment's voxels, by its name."""
    found = {}
    for segment in read_segments(node, grid, node.GetParentTransformNode()):
        inside = found[segment.structure.name] = np.zeros(grid.shape, bool)
        inside[segment.patch.box] = segment.patch.inside
    return found
