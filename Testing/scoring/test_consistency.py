"""The formulas, on rows of voxels short enough to work out on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from holistic_consistency import HolisticConsistencyError, score_arrays
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.model import Head
from holistic_consistency.scoring import heatmaps
from holistic_consistency.scoring.consistency import Member, count_overlap, hc_core, hc_mc
from holistic_consistency.scoring.other_scores import pairwise_dice, soft_dice
from holistic_consistency.scoring.run_lengths import RunLengths

STRUCTURES = [Structure.of_label("a", 1), Structure.of_label("b", 2)]
MODEL, OTHER_MODEL = Member(0, 0, "model", 0.1), Member(1, 0, "model", 0.1)
SUB_MODEL = Member(0, 1, "sub-model", 1.0)
COARSE = Member(0, 2, "sub-model", 1.0, cell_voxels=0.5)


def row(text):
    return np.array([int(digit) for digit in text], np.uint8)


def mask_of(text, structures=STRUCTURES):
    return Mask.from_labels(row(text), structures)


def core(mask, votes, min_voxels=0):
    overlap = count_overlap(mask_of(mask), map(row, votes.values()))
    return hc_core(overlap, list(votes), min_voxels=min_voxels)


def test_a_model_counts_a_tenth_of_a_sub_model():
    found = core("111100", {MODEL: "111100", OTHER_MODEL: "111000", SUB_MODEL: "001111"})
    assert found.hc_sum == pytest.approx(0.1 * 1 + 0.1 * 6 / 7 + 1 / 2)
    assert found.hc == pytest.approx(found.hc_sum / 1.2)


def test_the_case_is_the_mean_over_structures_not_voxels():
    found = core("1111112", {MODEL: "1111112", SUB_MODEL: "1111110"})
    assert found.structure_hc == pytest.approx([1, 0.1 / 1.1])
    assert found.hc == pytest.approx((1 + 0.1 / 1.1) / 2)


def test_a_speck_leaves_a_structure_absent():
    found = core("11000", {MODEL: "11000", SUB_MODEL: "11022"}, min_voxels=2)
    assert found.scored.tolist() == [True, False]
    assert found.hc == 1


def test_a_missed_structure_is_scored_and_empty_members_agree():
    found = core("11000", {MODEL: "11000", SUB_MODEL: "11222"}, min_voxels=2)
    assert found.structure_hc == pytest.approx([1, 0.1 / 1.1])


@pytest.mark.parametrize("vote", ["0000", "1111"])
def test_an_empty_mask_has_no_score(vote):
    found = core("0000", {MODEL: "0000", SUB_MODEL: vote})
    assert found.hc is None
    assert found.hc_sum is None


def test_a_coarse_head_is_left_out_for_a_small_structure_only():
    found = core("1111222", {MODEL: "1111222", OTHER_MODEL: "1111222", COARSE: "1100000"})
    assert found.weights[2].tolist() == [1, 0]
    assert found.structure_hc == pytest.approx([(0.2 + 2 / 3) / 1.2, 1])


@pytest.mark.parametrize(
    ("head", "cells"),
    [
        (Head.on_shrunken_labels(1, (2, 2, 2)), 8),
        (Head.on_shrunken_labels(1, (2, 2)), 4),
        (Head(1, (2, 2), (0, 0), upsampled=True), 1),
    ],
)
def test_how_many_cells_a_head_needs(head, cells):
    coarse = Member(0, 2, "sub-model", 1.0, cell_voxels=2, min_cells=head.min_cells)
    mask = "1" * 2 * cells + "2" * (2 * cells - 1)
    assert core(mask, {MODEL: mask, OTHER_MODEL: mask, coarse: mask}).weights[2].tolist() == [1, 0]


def test_a_shrunken_mask_does_not_silence_a_coarse_head():
    found = core("1000000", {MODEL: "1000000", OTHER_MODEL: "1000000", COARSE: "1111111"})
    assert found.hc == pytest.approx((0.2 + 2 / 8) / 1.2)


def test_a_lone_model_is_never_compared_with_itself_alone():
    assert core("100", {MODEL: "100", COARSE: "000"}).hc == pytest.approx(0.1 / 1.1)


def test_hc_mc_sums_the_runs():
    plain = core("1100", {MODEL: "1100", SUB_MODEL: "1100"})
    runs = [("1100", "1000"), ("0110", "1100")]
    found = hc_mc(plain, [count_overlap(mask_of("1100"), map(row, run)) for run in runs])
    assert found.hc_sum == pytest.approx((0.1 + 2 / 3) + (0.05 + 1))
    assert found.hc == pytest.approx(found.hc_sum / 2.2)


def test_regions_are_scored_whole():
    regions = [Structure("all", (1, 2), 1, "#000000"), Structure("core", (2,), 2, "#000000")]
    overlap = count_overlap(mask_of("1122", regions), [row("1112")])
    assert overlap.dice[0] == pytest.approx([1, 2 / 3])


def test_pairwise_dice():
    found = pairwise_dice(
        [RunLengths.of(row(text)) for text in ("1100", "0110", "1102")], STRUCTURES
    )
    assert found == pytest.approx([(1 / 2 + 1 + 1 / 2) / 3, (1 + 0 + 0) / 3])


def test_soft_dice():
    # p = (0.9, 0.7, 0.4) and y = (1, 1, 0); then a structure with nothing at all.
    found = soft_dice(np.array([1.6, 0]), np.array([2.0, 0]), np.array([2, 0]))
    assert found == pytest.approx([0.8, 0])


def test_disagreement_is_weighted_as_hc_is():
    votes = {MODEL: "110010", OTHER_MODEL: "100010", SUB_MODEL: "112020"}
    found = heatmaps.disagreement(
        mask_of("110000"), map(row, votes.values()), core("110000", votes)
    )
    assert found.tolist() == [0, round(255 * 0.1 / 1.2), round(255 / 1.2), 0, 255, 0]


def test_a_member_that_is_left_out_casts_no_vote():
    votes = {MODEL: "1111222", OTHER_MODEL: "1111220", COARSE: "1111000"}
    found = heatmaps.disagreement(
        mask_of("1111222"), map(row, votes.values()), core("1111222", votes)
    )
    assert found.tolist() == [0, 0, 0, 0, 0, 0, 128]


label_maps = arrays(np.uint16, (3, 4), elements=st.sampled_from([0, 1, 128, 300]))


@given(
    label_maps,
    st.lists(label_maps, min_size=1, max_size=3),
    st.lists(label_maps, min_size=1, max_size=3),
)
def test_any_arrays_score_as_the_plain_formula_says(mask, models, sub_models):
    def dice(labels, value):
        total = (labels == value).sum() + (mask == value).sum()
        return 2 * ((labels == value) & (mask == value)).sum() / total if total else 1

    hc, by_label = score_arrays(mask, models=models, sub_models=sub_models)
    assert set(by_label) == set(np.unique([mask, *models, *sub_models])) - {0}
    for value, found in by_label.items():
        total = sum(dice(q, value) for q in sub_models) + 0.1 * sum(dice(p, value) for p in models)
        assert found == pytest.approx(total / (len(sub_models) + 0.1 * len(models)))
    assert hc == (pytest.approx(np.mean(list(by_label.values()))) if mask.any() else None)


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ([row("11")], "two or more"),
        ([row("11"), row("1")], "shape"),
        ([row("11"), np.ones(2)], "integers"),
    ],
)
def test_unfit_arrays_are_refused(models, cause):
    with pytest.raises(HolisticConsistencyError, match=cause):
        score_arrays(row("11"), models=models)
