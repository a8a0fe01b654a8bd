"""Steps that the guide's tests share."""

import numpy as np

from holistic_consistency.review.scene.segmentations import read_segments


def settle(guide):
    """Tick as a front end's timer would, until the guide has caught up."""
    guide.tick()
    while guide.loading:
        guide.tick()


def drawn(node, grid):
    """Each segment's voxels, by its name."""
    found = {}
    for segment in read_segments(node, grid, node.GetParentTransformNode()):
        inside = found[segment.structure.name] = np.zeros(grid.shape, bool)
        inside[segment.patch.box] = segment.patch.inside
    return found
