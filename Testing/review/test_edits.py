from dataclasses import replace

import numpy as np
import pytest

from holistic_consistency.images.mask import Mask
from holistic_consistency.results.segments import digest, patches_in, segments_of
from holistic_consistency.review.edits import edits_between
from support.results import STRAIGHT, STRUCTURES, labels

SCORED = Mask.from_labels(labels(), STRUCTURES)


def named(segment, name):
    return replace(segment, structure=replace(segment.structure, name=name))


@pytest.mark.parametrize("seed", range(10))
def test_changed_voxels_are_those_of_a_plain_comparison(seed):
    random = np.random.default_rng(seed)
    binaries = [SCORED.binary(n) for n in range(4)]
    for _ in range(6):
        box = tuple(slice(*sorted(random.integers(0, size + 1, 2))) for size in STRAIGHT.shape)
        binaries[random.integers(4)][box] = random.random() < 0.5
    drawn = segments_of(Mask.from_binaries(binaries, STRUCTURES))[::-1]

    edits = edits_between(SCORED, STRAIGHT, drawn)
    for n, structure in enumerate(STRUCTURES):
        assert np.array_equal(edits.mask.binary(n), binaries[n])
        changed = (binaries[n] != SCORED.binary(n)).sum()
        assert edits.changed_voxels.get(structure.name, 0) == changed
    assert (digest(drawn) != digest(segments_of(SCORED))) == bool(edits.changed_voxels)


def test_swapping_two_names_swaps_the_labels():
    liver, spleen, kidney, cyst = segments_of(SCORED)
    drawn = [named(liver, "Kidney"), spleen, named(kidney, "liver"), cyst]
    edits = edits_between(SCORED, STRAIGHT, drawn)
    assert np.array_equal(edits.mask.to_labels(), np.array([0, 5, 0, 0, 0, 1])[labels()])
    assert edits.removed == ()


def test_a_second_segment_of_one_name_is_kept_apart():
    drawn = segments_of(SCORED)
    extra = replace(named(drawn[2], "liver"), id="new")
    edits = edits_between(SCORED, STRAIGHT, [extra, *drawn])
    assert edits.changed_voxels == {"liver (2)": 252}


def test_the_inner_point_of_a_ring_is_on_the_ring():
    ring = np.zeros((3, 20, 20), np.uint8)
    ring[1, 2:18, 2:18], ring[1, 5:15, 5:15] = 1, 0
    assert ring[tuple(patches_in(ring, [1])[0].inner_point())] == 1
