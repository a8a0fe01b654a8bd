"""Hot spots that were stored at scoring time are those that a search finds."""

import numpy as np
import pytest

from holistic_consistency.results import writing
from holistic_consistency.results.arrays import write_arrays
from holistic_consistency.results.case import HOT_SPOTS
from holistic_consistency.results.hot_spots import read_first_places
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.scoring.hot_spots import HotSpots
from support import results


def found(case):
    ranked = LiveComparison.open(case).hot_spots.ranked()
    return [(s.structure, s.kind, s.voxels.tolist(), s.box, cost) for s, cost in ranked]


def rewrite(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    write_arrays(path, **arrays | changes)


@pytest.mark.parametrize("structures", [results.STRUCTURES, results.REGIONS], ids=["one", "two"])
def test_stored_hot_spots_need_no_search_and_equal_one(tmp_path, monkeypatch, structures):
    case = results.write_result(tmp_path, structures=structures)
    with monkeypatch.context() as patch:
        patch.delattr(HotSpots, "search")
        stored = found(case)
    (place,) = read_first_places(case)
    (case.folder / HOT_SPOTS).unlink()
    assert stored == found(case)
    structure, _, voxels, *_ = stored[0]
    assert place.structure == structure
    assert np.ravel_multi_index(place.voxel, results.SHAPE) in voxels


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:300]),
        lambda path: rewrite(path, run="another", lengths=[1], steps=[0], regions=[[0], [0], [1]]),
        lambda path: rewrite(path, method=0, lengths=[1], steps=[0], regions=[[0], [0], [1]]),
        lambda path: rewrite(path, format=2, lengths=[1], steps=[0], regions=[[0], [0], [1]]),
        lambda path: rewrite(path, lengths=[10**6], steps=[0], regions=[[0], [0], [1]]),
    ],
    ids=["cut", "another run", "another method", "newer", "beyond the scan"],
)
def test_a_file_that_does_not_fit_is_passed_over(tmp_path, spoil):
    case = results.write_result(tmp_path)
    expected = found(case)
    spoil(case.folder / HOT_SPOTS)
    assert found(case) == expected


def test_too_much_disagreement_stores_none_and_leaves_no_earlier_file(tmp_path, monkeypatch):
    expected = found(results.write_result(tmp_path))
    monkeypatch.setattr(writing, "_MOST_DIFFERING", 10)
    case = results.write_result(tmp_path)
    assert not (case.folder / HOT_SPOTS).exists()
    assert found(case) == expected
