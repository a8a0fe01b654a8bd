"""What a reviewer gains from the order and the heatmaps."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from holistic_consistency.analysis.evaluation.bootstrap import resampled_counts
from holistic_consistency.analysis.evaluation.ranking import SHARES, review_gain, summed_over_lowest
from holistic_consistency.analysis.evaluation.wrong_voxels import (
    WrongVoxels,
    auroc,
    count_wrong_voxels,
    differing,
    heatmap_figures,
)
from holistic_consistency.analysis.truth import CaseTruth
from holistic_consistency.images.mask import Mask
from support.drawn_cases import ensemble, write_drawn_case
from support.results import MORE_LIVER, REGIONS, STRUCTURES, labels

quick = settings(max_examples=25, derandomize=True, deadline=None)
tied = st.sampled_from([0.0, 0.5, 0.9])


def gain_of(dice, scores, empty=()):
    dice = np.array(dice, float)
    empty = np.isin(np.arange(len(dice)), empty)
    columns = {"hc": np.array(scores, float), "ideal": dice}
    return review_gain(columns, "hc", dice=dice, empty=empty, counts=np.ones((len(dice), 1)))


def values(figures):
    return [figure["value"] for figure in figures]


def test_the_gain_of_the_worklist_of_chance_and_of_the_ideal_order():
    found = gain_of([0.5, 0.0, 1.0, 0.8, 0.7], [0.1, 0.2, 0.9, 0.3, 0.4])
    assert values(found["worklist"]["dice"][::4]) == pytest.approx([0.6, 0.7, 0.9, 0.94, 1, 1])
    assert values(found["ideal"]["dice"][::4]) == pytest.approx([0.6, 0.8, 0.9, 0.96, 1, 1])
    assert values(found["random"]["dice"]) == pytest.approx(0.6 + 0.4 * SHARES)
    shares = [found[order]["share_of_ideal_20"] for order in ("worklist", "random", "ideal")]
    assert values(shares) == pytest.approx([0.5, 0.4, 1])
    assert found["differences"]["ideal"]["value"] == pytest.approx(-0.5)


def test_empty_masks_come_first_and_perfect_ones_leave_nothing_to_gain():
    found = gain_of([0.5, 0.0, 1.0, 0.8, 0.7], [0, 0, 0.9, 0.3, 0.4], empty=[1])
    assert found["worklist"]["share_of_ideal_20"]["value"] == pytest.approx(1)
    assert gain_of([1] * 5, range(5))["worklist"]["share_of_ideal_20"]["value"] is None


@quick
@given(st.lists(st.tuples(tied, tied), min_size=5, max_size=5))
def test_the_gain_is_its_mean_over_every_order_of_the_ties(rows):
    scores, dice = np.array(rows).T
    everyone = map(list, itertools.permutations(range(5)))
    gains = [np.cumsum(1 - dice[o]) / 5 for o in everyone if (np.diff(scores[o]) >= 0).all()]
    found = values(gain_of(dice, scores)["worklist"]["dice"][4::4])
    assert found == pytest.approx(dice.mean() + np.mean(gains, axis=0))


def test_a_resample_gains_as_its_cases_written_out():
    scores, risks = np.random.default_rng(0).random((2, 31)).round(1)
    counts = resampled_counts([f"s{n // 3}" for n in range(31)], 10)
    found = summed_over_lowest(scores, risks, counts, SHARES)
    for sums, column in zip(found.T, counts.T.astype(int), strict=True):
        plain = np.repeat(scores, column), np.repeat(risks, column), np.ones((column.sum(), 1))
        assert sums == pytest.approx(summed_over_lowest(*plain, SHARES)[:, 0])


@pytest.mark.parametrize("shape", [(70, 20, 140), (1, 150, 140)])
def test_auroc_is_that_of_the_voxels_in_the_mask_or_the_truth(tmp_path, shape):
    random, region = np.random.default_rng(0), ((0, shape[0]), (2, shape[1]), (3, 135))
    ours = np.zeros(shape, np.uint8)
    ours[..., 5:15, 100:] = 1
    theirs, member = np.roll(ours, 3, axis=1), np.roll(ours, 1, axis=1)
    theirs[..., 130:] *= 5
    doubt = (random.integers(40, size=shape) + 10 * (ours != theirs)).astype(np.uint8)
    mask, members = Mask.from_labels(ours, STRUCTURES), ensemble(2, ())
    stored = write_drawn_case(tmp_path, mask, members, [ours, member], doubt=doubt, region=region)
    ours, theirs, member, doubt = (one[stored.result.box] for one in (ours, theirs, member, doubt))
    part, truth = (Mask.from_labels(one, STRUCTURES) for one in (ours, theirs))
    case = CaseTruth(stored, *stored.read_mask(), part, [truth], truth, [])
    found = count_wrong_voxels(case, differing(part, truth))

    wrong, right = ours != theirs, (ours == theirs) & (ours > 0)
    pairs = wrong.sum() * right.sum()
    areas = [stats.mannwhitneyu(h[wrong], h[right])[0] / pairs for h in (member != ours, doubt)]
    assert auroc(found.histograms) == pytest.approx(areas)
    figures = heatmap_figures([found, None], np.ones((2, 1)))
    assert (figures["n"], figures["wrong_voxels"]) == (1, wrong.sum())
    assert figures["wrong_with_dissent"]["value"] == pytest.approx((member != ours)[wrong].mean())


def test_pooling_counts_voxels_and_the_mean_counts_cases():
    histograms = np.zeros((3, 2, 2, 256))
    histograms[0, :, 0, 0] = histograms[0, :, 1, 9] = 3
    histograms[1, :, :, 0] = 1
    histograms[2, :, 0, 0] = 4
    doubt = heatmap_figures([WrongVoxels(h) for h in histograms], np.ones((3, 1)))["doubt"]
    assert doubt["auroc"]["value"] == pytest.approx(3 / 4 + 1 / 4 / 2)
    assert (doubt["mean_auroc"]["value"], doubt["mean_auroc"]["n"]) == (0.75, 2)


def test_wrong_voxels_do_not_depend_on_how_layers_are_arranged():
    drawn = labels()
    drawn[MORE_LIVER] = 1
    mask, truth = Mask.from_labels(labels(), REGIONS), Mask.from_labels(drawn, REGIONS)
    # As a truth with one file for each structure can have.
    apart = Mask(REGIONS, truth.layers[::-1], truth.layer_of[::-1])
    for one in (truth, apart):
        assert np.array_equal(differing(mask, one), drawn != labels())
