import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.scoring.consistency import count_overlap
from holistic_consistency.scoring.run_lengths import MaskRunLengths, RunLengths, shared_starts

label_maps = arrays(np.uint16, (2, 3, 4), elements=st.sampled_from([0, 1, 2, 300]))
REGIONS = [
    Structure("all", (1, 2), 1, "#000000"),
    Structure("core", (2,), 2, "#000000"),
    Structure.of_label("other", 300),
]


@given(label_maps, label_maps)
def test_runs_give_the_map_back_however_they_are_cut(labels, other):
    runs = RunLengths.of(labels)
    assert np.array_equal(runs.dense(), labels)
    assert np.array_equal(runs.cut_at(shared_starts([runs, RunLengths.of(other)])).dense(), labels)


@given(label_maps, st.lists(label_maps, min_size=1, max_size=3))
def test_runs_count_as_voxels_do(labels, members):
    mask = Mask.from_labels(labels, REGIONS)
    expected = count_overlap(mask, members)
    for runs in (MaskRunLengths.of(mask), MaskRunLengths.of_labels(RunLengths.of(labels), REGIONS)):
        found = runs.overlap([RunLengths.of(member) for member in members])
        for part in ("mask", "members", "shared"):
            assert np.array_equal(getattr(found, part), getattr(expected, part))


def test_boxes_are_scipys_however_runs_wrap():
    random = np.random.default_rng(0)
    for _ in range(50):
        labels = np.repeat(random.integers(0, 9, 12), random.integers(10, 30, 12))[:120]
        labels = labels.reshape(4, 5, 6)
        expected = {n + 1: box for n, box in enumerate(ndimage.find_objects(labels)) if box}
        assert RunLengths.of(labels).boxes() == expected
