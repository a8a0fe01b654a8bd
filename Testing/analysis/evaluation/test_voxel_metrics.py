"""NSD, calibration and several raters."""

import numpy as np
import pytest
from scipy import ndimage

from holistic_consistency.analysis import accuracy
from holistic_consistency.analysis.accuracy import accuracy_by_structure
from holistic_consistency.analysis.evaluation import uncertainty
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure

STRUCTURES = [Structure.of_label("one", 1), Structure.of_label("big", 300)]


def mask_of(labels):
    return Mask.from_labels(np.array(labels, np.uint16, ndmin=3), STRUCTURES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", [(12, 20, 24), (1, 40, 30)])
def test_nsd_and_dice_match_monai(shape):
    metrics = pytest.importorskip("monai.metrics")
    import torch

    random, spacing = np.random.default_rng(0), (2.5, 0.7, 1.0)
    for tolerance in (0.0, 1.0, 1.5, 3.0):
        fields = ndimage.gaussian_filter(random.normal(size=(2, *shape)), (0, 2, 2, 2))
        pair = [fields[0] > 0.02, fields[0] + 0.7 * fields[1] > 0.02]
        found = accuracy_by_structure(*(mask_of(one * 300) for one in pair), spacing, tolerance)
        tensors = [torch.from_numpy(one.squeeze())[None, None] for one in pair]
        steps = spacing[-pair[0].squeeze().ndim :]
        nsd = metrics.compute_surface_dice(*tensors, [tolerance], True, spacing=steps).item()
        assert 0 < nsd < 1
        assert found == {1: pytest.approx((metrics.compute_dice(*tensors).item(), nsd))}


def test_one_empty_side_gives_zero_and_two_are_absent():
    empty, full = mask_of(np.zeros((3, 3))), mask_of(np.ones((3, 3)))
    pairs = [(empty, empty), (empty, full), (full, empty), (full, full)]
    found = [accuracy_by_structure(*pair, (1, 1, 1), 2) for pair in pairs]
    assert found == [{}, {0: (0, 0)}, {0: (0, 0)}, {0: (1, 1)}]


def test_ace_counts_bins_and_ece_counts_voxels():
    confidence = np.array([[[0.62, 0.62] + [1.0] * 8]])
    table = uncertainty.binned(confidence, np.array([[[True, False] + [True] * 8]]))
    assert (uncertainty.ace(table), uncertainty.ece(table)) == pytest.approx((0.06, 0.024))
    assert uncertainty.ace(uncertainty.binned(np.ones((1, 2, 2)), np.ones((1, 2, 2), bool))) == 0


def test_boundary_ece_weighs_near_bands_most():
    labels = np.array([[[0] * 5 + [1] * 5]])
    confidence = np.array([[[1, 1] + [0.8] * 6 + [1, 1]]])
    near, far = 1 / (1 + 1), 1 / (3.5 + 1)
    found = uncertainty.boundary_ece(confidence, labels, [labels])
    assert found == pytest.approx(0.2 * near / (near + far))
    assert uncertainty.boundary_ece(confidence, labels, [labels * 0]) is None


def test_ncc_matches_the_published_form_however_labels_are_numbered():
    drawn = [np.array([0, 0, 1, 1]), np.array([0, 1, 2, 1])]
    for references in (drawn, [np.array([0, 9, 1])[labels] for labels in drawn]):
        assert uncertainty.ncc(np.array([0, 0.25, 0.25, 0]), references) == pytest.approx(0.75)
    assert uncertainty.ncc(np.ones(4), drawn) == 0


def test_ged_includes_self_pairs():
    left, right = mask_of([1, 1, 0, 0]), mask_of([0, 0, 1, 1])
    assert uncertainty.ged([left, right], [right, left]) == 0
    assert uncertainty.ged([left, right], [left]) == pytest.approx(2 * 0.5 - 0.5 - 0)


def test_majority_gives_a_tie_to_the_lower_label():
    drawn = [mask_of(row) for row in ([1, 1, 300, 300], [0, 300, 300, 1])]
    assert accuracy.consensus_of(drawn, "majority").to_labels().ravel().tolist() == [0, 1, 300, 1]


def test_staple_trusts_careful_raters_over_a_careless_majority():
    random = np.random.default_rng(0)
    truth = np.zeros((1, 40, 40), bool)
    truth[:, 10:30, 10:30] = True
    drawn = [mask_of(truth ^ (random.random(truth.shape) < p)) for p in (0, 0, 0.3, 0.3, 0.3)]
    wrong = {
        m: (accuracy.consensus_of(drawn, m).binary(0) != truth).sum() for m in accuracy.CONSENSUS
    }
    assert wrong["staple"] == 0
    assert wrong["majority"] > 20
