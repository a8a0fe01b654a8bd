import numpy as np
import pytest

from holistic_consistency.engine import plausibility
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.channel import Channel
from holistic_consistency.models.model import TrainingData
from support.shared import shared_path

GRID = Grid((8, 8, 12), np.diag([2.0, 2, 2, 1]))
CT = Channel("CT", "ct", low=-20, high=200)
MRI = Channel("T1", "z-score", low=28, high=900)


@pytest.mark.parametrize(
    ("channel", "low", "high", "words"),
    [
        (CT, -1000, 1500, None),
        (CT, 0, 1, "Hounsfield units. Its CT values run from 0 to 1"),
        (CT, 0, 255, "Hounsfield"),
        (CT, 24, 2500, "Hounsfield"),
        (CT, -9000, -3000, "far from"),
        (MRI, 0, 1e6, None),
        (MRI, -1000, 1500, "looks like a CT"),
        (Channel("T1"), -1000, 1500, None),
    ],
)
def test_intensities(channel, low, high, words):
    scan = Image(np.linspace(low, high, 768).reshape(1, *GRID.shape), GRID)
    found = list(plausibility.intensity_warnings(scan, [channel]))
    assert [words in warning for warning in found] == ([True] if words else [])


@pytest.mark.parametrize(
    ("training", "words"),
    [
        (TrainingData(), None),
        (TrainingData((1, 1, 5), (30, 20, 10)), None),
        (TrainingData((0.5, 0.5, 0.5)), "The spacing, 2 x 2 x 2 mm"),
        (TrainingData((20, 20, 20)), "The spacing"),
        (TrainingData(field_of_view=(400, 400, 300)), "The field of view, 16 x 16 x 24 mm"),
        (TrainingData(field_of_view=(4, 4, 4)), "The field of view"),
    ],
)
def test_geometry(training, words):
    found = list(plausibility.geometry_warnings(GRID, training))
    assert [words in warning for warning in found] == ([True] if words else [])


def sides_of(labels, names, storage):
    structures = [Structure.of_label(name, n + 1) for n, name in enumerate(names)]
    mask = Mask.from_labels(storage.apply(labels), structures)
    return list(plausibility.sides_found(mask, storage.apply_to_grid(GRID)).values())


@pytest.mark.parametrize("storage", [Reordering(), Reordering((2, 0, 1), (0,))])
@pytest.mark.parametrize(
    "names", [("kidney_left", "kidney_right"), ("Left Lung", "Right Lung"), ("FemurL", "FemurR")]
)
def test_sides(names, storage):
    labels = np.zeros(GRID.shape, np.uint8)
    labels[2:4, 2:4, 2:4], labels[2:4, 2:4, 8:10] = 1, 2
    assert sides_of(labels, names, storage) == [True]
    assert sides_of(labels, names[::-1], storage) == [False]


def test_real_kidneys_are_swapped_only_in_a_mirror():
    image = read_image(shared_path("data/abdomen/example_seg.nii.gz"))
    kidneys = [Structure.of_label("kidney_right", 2), Structure.of_label("kidney_left", 3)]
    mask = Mask.from_labels(image.voxels[0], kidneys)
    mirrored = Grid(image.grid.shape, np.diag([-1, 1, 1, 1]) @ image.grid.affine)
    for grid, swapped in ((image.grid, False), (mirrored, True)):
        assert list(plausibility.sides_found(mask, grid).values()) == [not swapped]
