"""After any edits, all that is kept up to date equals what is worked out afresh."""

import numpy as np
import pytest
from scipy import ndimage

from holistic_consistency.core.errors import StorageError
from holistic_consistency.images.grid import bounding_box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import member_path
from holistic_consistency.review.live_case import LiveCase
from holistic_consistency.scoring import voxel_sets
from holistic_consistency.scoring.consistency import count_overlap, hc_core
from holistic_consistency.scoring.heatmaps import doubt_in, votes_in
from holistic_consistency.scoring.live_mask import Layer
from support import results
from support.drawn_cases import ensemble, write_drawn_case

SHAPE = (18, 26, 30)
MEMBERS = ensemble(models=2, cells=(8, 64))
PLAIN = [Structure.of_label(name, n) for name, n in (("a", 1), ("b", 2), ("c", 5), ("d", 300))]
NESTED = [Structure("a", (1, 2, 5), 1, "#000000"), *PLAIN[1:]]


def any_box(random, largest=12):
    starts = random.integers(0, np.array(SHAPE) - 2)
    return tuple(slice(at, at + random.integers(1, largest)) for at in starts)


def scribbled(random, labels, strokes):
    labels = labels.copy()
    for _ in range(strokes):
        labels[any_box(random)] = random.choice([0, 1, 2, 5, 300])
    return labels


def as_an_editor_might_hold(random, binaries):
    """Cropped layers, shared at random, with any values and types. Empty segments may be gone."""
    layers = []
    for index in random.permutation(len(binaries)).tolist():
        inside = binaries[index]
        free = [pair for pair in layers if not pair[0][inside].any() and random.random() < 0.8]
        if not free:
            layers.append((np.zeros(SHAPE, random.choice([np.uint8, np.int16])), {}))
        labels, values = (free or layers)[-1]
        if inside.any() or random.random() < 0.5:
            labels[inside] = values[index] = index + 1 + 10 * (random.random() < 0.2)
    boxes = [bounding_box(labels) or (slice(0, 1),) * 3 for labels, _ in layers]
    return [Layer(one[box], box, values) for (one, values), box in zip(layers, boxes, strict=True)]


@pytest.mark.parametrize("seed", range(12))
def test_edits_give_what_a_full_recount_gives(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    structures = NESTED if seed % 2 else PLAIN
    region = ((2, 15), (0, 22), (3, 30)) if seed % 3 == 0 else None
    labels = scribbled(random, np.zeros(SHAPE, np.uint16), 14)
    maps = [scribbled(random, labels, 6) for _ in MEMBERS]
    mask = Mask.from_labels(labels, structures)
    binaries = [mask.binary(index) for index in range(len(structures))]
    if seed % 4 > 1:
        # A given mask can overlap in ways that no member can.
        binaries[2][any_box(random)] = True
        mask = Mask.from_binaries(binaries, structures)
    doubt = np.uint8(100) * (scribbled(random, np.zeros(SHAPE, np.uint16), 8) > 0)
    stored = write_drawn_case(tmp_path, mask, MEMBERS, maps, doubt=doubt, region=region)
    box = stored.result.box

    monkeypatch.setattr(voxel_sets, "TILE", (11, 16, 17))
    for module in ("votes", "run_lengths"):
        monkeypatch.setattr(f"holistic_consistency.scoring.{module}._CHUNK", 1000)
    case = LiveCase.open(stored)
    comparison, scored_region = case.comparison, case.comparison.evidence.region
    assert case.agreement().value == stored.result.hc
    assert [one.agreement for one in case.agreement().structures] == [
        one.hc for one in stored.result.structures
    ]
    votes = votes_in(comparison, scored_region, None, "all")
    assert np.abs(votes - stored.read_heatmap("disagreement")[box].astype(int)).max() <= 1

    scored = np.array(binaries)
    for _ in range(6):
        for _ in range(random.integers(1, 3)):
            binaries[random.integers(4)][any_box(random, random.choice([8, 30]))] = (
                random.random() < 0.5
            )
        case.edited.update(as_an_editor_might_hold(random, binaries))
        edited = Mask.from_binaries(binaries, structures)
        overlap = count_overlap(edited.cropped(box), (labels[box] for labels in maps))
        assert case.agreement().value == hc_core(overlap, MEMBERS, min_voxels=20).hc
        volumes = [one.volume_ml for one in case.agreement().structures]
        assert volumes == pytest.approx(edited.sizes() / 1000)
        untouched = (np.array(binaries) == scored).all(axis=0)
        doubts = doubt_in(comparison, scored_region, None, "all")
        assert np.array_equal(doubts, (doubt * untouched)[box])
        place, index = any_box(random), int(random.integers(4))
        differs = (binaries[index][place] != scored[index][place]).any()
        assert comparison.differs(index, place) == differs
        assert comparison.differs(None, place) == (not untouched[place].all())

    case.edited.update(as_an_editor_might_hold(random, list(scored)))
    assert not case.agreement().edited


@pytest.mark.parametrize("seed", range(5))
def test_components_are_scipys(seed):
    present = np.random.default_rng(seed).random((5, 6, 7)) < 0.2 + 0.1 * seed
    labels, count = ndimage.label(present)
    found = voxel_sets.components(np.flatnonzero(present), present.shape)
    assert sorted((part.tolist(), box) for part, box in found) == sorted(
        (np.flatnonzero(labels == n + 1).tolist(), ndimage.find_objects(labels)[n])
        for n in range(count)
    )


def test_a_member_from_another_run_is_refused(tmp_path):
    case = results.write_result(tmp_path)
    first, second = (member_path(case.folder, member) for member in results.MEMBERS[:2])
    second.write_bytes(first.read_bytes())
    with pytest.raises(StorageError, match="don't give the stored score"):
        LiveCase.open(case)
