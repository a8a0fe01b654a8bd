"""A drawn abdominal CT with its mask, at 3 mm, in which no check finds a fault."""

import numpy as np

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.anatomy import load_anatomy
from holistic_consistency.scoring.findings.mask import check_mask

SHAPE, MM, CORNER = (80, 80, 110), 3.0, (-165, -70, -120)
# The centre and the radii in RAS millimetres, and the Hounsfield units.
ORGANS = {
    "liver": ((65, 85, 35), (70, 65, 60), 60),
    "spleen": ((-100, 20, 35), (30, 40, 45), 50),
    "stomach": ((-45, 90, 35), (35, 40, 45), 30),
    "pancreas": ((-25, 62, -22), (50, 14, 16), 45),
    "kidney_right": ((70, 15, -45), (28, 28, 50), 35),
    "kidney_left": ((-70, 15, -45), (28, 28, 50), 35),
    "vertebrae_T12": ((0, -6, 31), (24, 28, 15), 250),
    "vertebrae_L1": ((0, 0, 0), (24, 28, 15), 250),
    "vertebrae_L2": ((0, 6, -32), (24, 28, 15), 250),
    "vertebrae_L3": ((0, 12, -64), (24, 28, 15), 250),
}


def ball(centre, radii):
    z, y, x = np.ix_(*(np.arange(n) * MM + at for n, at in zip(SHAPE, CORNER[::-1], strict=True)))
    parts = zip((x, y, z), centre, np.broadcast_to(radii, 3), strict=True)
    return sum(((along - at) / radius) ** 2 for along, at, radius in parts) <= 1


class Torso:
    """Change `labels`, `names` or `scan`, and then ask for the `findings`."""

    def __init__(self):
        affine = np.diag([MM, MM, MM, 1])
        affine[:3, 3] = CORNER
        self.grid, self.names = Grid(SHAPE, affine), dict(enumerate(ORGANS, 1))
        self.labels = np.zeros(SHAPE, np.uint8)
        self.scan = np.where(ball((0, 50, 0), (155, 115, 1e4)), -100.0, -1000.0)
        for value, (centre, radii, hu) in enumerate(ORGANS.values(), 1):
            self.labels[inside := ball(centre, radii)] = value
            self.scan[inside] = hu
        self.scan += np.random.default_rng(0).normal(0, 10, SHAPE)

    def value(self, name):
        return list(ORGANS).index(name) + 1

    def where(self, name):
        return self.labels == self.value(name)

    def swap(self, first, second):
        ours, theirs = self.where(first), self.where(second)
        self.labels[ours], self.labels[theirs] = self.value(second), self.value(first)

    def check(self, region=(slice(None),) * 3, anatomy=None, has_spacing=True):
        structures = [Structure.of_label(name, value) for value, name in self.names.items()]
        mask, anatomy = Mask.from_labels(self.labels, structures), anatomy or load_anatomy(None)
        return check_mask(
            mask, self.grid, self.scan, anatomy, region=region, has_spacing=has_spacing
        )

    def findings(self, **options):
        return self.check(**options)[0]
