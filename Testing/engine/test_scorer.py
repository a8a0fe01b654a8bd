"""What is stored for a case, worked out again from its files and from nnU-Net's networks."""

import itertools
import json

import numpy as np
import pytest
import torch
from scipy import special

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.engine.predict import blocks
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.results.case import Case
from support.nnunet_models import edit_checkpoint, nnunet_predictor, write_nnunet
from support.predictors import load_once
from support.scans import dice, phantom, read_voxels, write_scan


@pytest.fixture
def run(tiny_model, tmp_path, monkeypatch):
    load_once(monkeypatch, tiny_model)
    default_scan = write_scan(tmp_path / "scan.nii.gz", phantom((14, 18, 20)), spacing=(1.5, 1, 1))

    def run(*, model=tiny_model, scan=default_scan, mask=None, region=None, **settings):
        case = ScanInput(f"case{len(list(tmp_path.glob('cases/*')))}", (scan,), mask, region)
        Scorer(model, Settings(exact=True, **settings)).score(case, tmp_path)
        return Case.open(tmp_path / "cases" / case.name)

    return run


def labels_of(case):
    return case.read_mask()[0].to_labels()


def members_of(case):
    return [case.read_member(member).applied_to(labels_of(case)) for member in case.result.members]


def test_scores_and_votes_follow_from_the_stored_members(run):
    case = run()
    mask, members, weights = labels_of(case), members_of(case), [0.1, 1, 0.1, 1]
    stored = json.loads((case.folder / "result.json").read_text())
    assert [member["weight"] for member in stored["members"]] == weights
    for value, structure in enumerate(stored["structures"], start=1):
        total = np.dot(weights, [dice(member == value, mask == value) for member in members])
        assert (structure["hc_sum"], structure["hc"]) == pytest.approx((total, total / 2.2))
        assert structure["volume_ml"] == pytest.approx((mask == value).sum() * 0.0015)
        pair = dice(members[0] == value, members[2] == value)
        assert structure["scores"]["pairwise_dice"] == pytest.approx(pair)
    assert stored["hc"] == pytest.approx(np.mean([s["hc"] for s in stored["structures"]]))
    assert (stored["format"], stored["estimate"], stored["scores"]["hc_mc"]) == (1, None, None)
    votes = np.average([member != mask for member in members], axis=0, weights=weights)
    np.testing.assert_allclose(case.read_heatmap("disagreement"), 255 * votes, atol=0.51)


def test_soft_dice_and_doubt_follow_from_nnunets_probabilities(run, tmp_path):
    model = write_nnunet(tmp_path / "model", deep_supervision=False, mirror=False)
    case = run(model=model)
    mask = labels_of(case)

    def probabilities(folds):
        return nnunet_predictor(model, folds=folds).predict_single_npy_array(
            read_voxels(tmp_path / "scan.nii.gz")[None], {"spacing": [1.5, 1, 1]}, None, None, True
        )[1]

    for value, p in enumerate(probabilities((0, 1))[1:], start=1):
        expected = 2 * p[mask == value].sum() / (p.sum() + (mask == value).sum())
        assert case.result.structures[value - 1].scores["soft_dice"] == pytest.approx(
            expected, abs=2e-3
        )

    scan = write_scan(tmp_path / "scan.nii.gz", phantom())
    case = run(model=model, scan=scan)
    mean = np.mean(
        [
            nnunet_predictor(model, folds=[fold]).predict_single_npy_array(
                phantom()[None], {"spacing": [1, 1, 1]}, None, None, True
            )[1]
            for fold in (0, 1)
        ],
        axis=0,
    )
    expected = 1 - np.take_along_axis(mean, labels_of(case)[None], axis=0)[0]
    inner = (slice(2, -2),) * 3
    np.testing.assert_allclose(case.read_heatmap("doubt")[inner], 255 * expected[inner], atol=1.5)
    for value, structure in enumerate(case.result.structures, start=1):
        possible, sure = (dice(mean[value] > p, labels_of(case) == value) for p in (0.1, 0.9))
        assert possible != pytest.approx(sure, abs=0.02)
        expected = 0.2 * structure.hc + 0.4 * possible + 0.4 * sure
        assert structure.scores["combined"] == pytest.approx(expected, abs=5e-3)


def test_sub_models_leave_the_doubt_alone(run):
    alone = run(members=("0",), save_confidence=True)
    assert len(alone.result.members) > 1
    expected = 255 * (1 - alone.read_confidence("confidence"))
    np.testing.assert_allclose(alone.read_heatmap("doubt"), expected, atol=0.6)


def test_the_first_models_mask_can_be_the_target(run):
    first, alone = run(target="first"), run(members=("0",))
    assert np.array_equal(labels_of(first), labels_of(alone))
    assert not np.array_equal(labels_of(first), labels_of(run()))
    assert (alone.result.model.ensemble, alone.result.scores["pairwise_dice"]) == (
        "single model",
        None,
    )


def test_our_own_mask_scores_the_same_when_it_is_given(run):
    own = run()
    given = run(mask=own.folder / "segmentation.seg.nrrd")
    assert (given.result.target, given.result.scores) == ("given", own.result.scores)


def test_a_given_mask_that_lacks_a_structure_scores_0_for_it(run, tmp_path):
    labels = labels_of(run()) == 1
    mask = write_scan(tmp_path / "mask.nii.gz", labels.astype(np.uint8), spacing=(1.5, 1, 1))
    case = run(mask=mask)
    assert np.array_equal(labels_of(case), labels)
    assert (case.result.weakest_first[0].name, case.result.weakest_first[0].hc) == ("spleen", 0)


def test_an_empty_mask_has_no_score(run, tmp_path):
    result = run(mask=write_scan(tmp_path / "mask.nii.gz", np.zeros((16, 16, 16), np.uint8))).result
    assert (result.status, result.hc, result.hc_sum) == ("nothing found", None, None)
    assert set(result.scores.values()) == {None}


def test_structures_can_be_chosen(run):
    spleen, both = run(structures=("Spleen",)), run()
    assert spleen.result.hc == both.result.structures[1].hc
    assert {value for member in members_of(spleen) for value in np.unique(member)} == {0, 2}


def test_dropout_is_seeded_and_leaves_hc_alone(run):
    plain, first, second = run().result, run(dropout_runs=3).result, run(dropout_runs=3).result
    assert first.scores == second.scores
    assert (
        first.hc == plain.hc != first.scores["hc_mc"] != run(dropout_runs=1).result.scores["hc_mc"]
    )
    assert first.scores["hc_mc_sum"] == pytest.approx(3 * 2.2 * first.scores["hc_mc"])
    assert first.settings["dropout"]["rate"] == 0.1


def test_a_region_is_scored_as_a_crop_and_a_given_mask_stays_whole(run, tmp_path):
    box, region = np.s_[2:12, 3:18, 0:15], ((2, 12), (3, 18), (0, 15))
    voxels = read_voxels(tmp_path / "scan.nii.gz")[box]
    crop = run(scan=write_scan(tmp_path / "crop.nii.gz", voxels, spacing=(1.5, 1, 1)))
    inside, whole = run(region=region), run()
    assert inside.result.scores == pytest.approx(crop.result.scores)
    assert labels_of(inside).sum() == labels_of(inside)[box].sum() == labels_of(crop).sum()
    judged = run(region=region, mask=whole.folder / "segmentation.seg.nrrd")
    assert np.array_equal(labels_of(judged), labels_of(whole))
    votes = judged.read_heatmap("disagreement")
    assert votes.sum() == votes[box].sum() > 0


def test_a_declared_orientation_makes_storage_order_irrelevant(run, tmp_path):
    stored = read_voxels(tmp_path / "scan.nii.gz").transpose(2, 1, 0)[::-1]
    direction = [[0, 0, -1], [0, 1, 0], [1, 0, 0]]
    other = write_scan(tmp_path / "b.nrrd", stored, spacing=(1, 1, 1.5), direction=direction)
    declared = run(scan=other, orientation="lps")
    assert np.array_equal(labels_of(declared)[::-1].transpose(2, 1, 0), labels_of(run()))
    assert declared.result.hc == run().result.hc != run(scan=other).result.hc
    assert declared.result.settings["orientation"] == "LPS"


def test_the_size_of_slabs_changes_nothing(run, monkeypatch):
    whole = run()
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 3000)
    sliced = run()
    assert sliced.result.mask_sha256 == whole.result.mask_sha256
    assert sliced.result.scores == pytest.approx(whole.result.scores)


def test_a_lone_model_with_no_heads_is_scored_with_what_exists(run, tmp_path):
    model = write_nnunet(tmp_path / "model", folds=(0,), deep_supervision=False)
    flips = run(model=model).result
    assert [member.kind for member in flips.members] == ["model"] + ["flip"] * 8
    assert flips.hc < 0.99
    assert "flipped" in flips.warnings[0]
    dropout = run(model=model, mirror=False, dropout_runs=3).result
    assert [member.kind for member in dropout.members] == ["model"] + ["dropout"] * 3
    assert dropout.hc < 0.99
    with pytest.raises(HolisticConsistencyError, match="nothing to compare"):
        run(model=model, mirror=False)


def test_damaged_weights_give_no_result(run, tmp_path):
    model = write_nnunet(tmp_path / "model", mirror=False)
    edit_checkpoint(
        model, lambda c: c["network_weights"]["decoder.transpconvs.0.bias"].fill_(np.nan)
    )
    with pytest.raises(HolisticConsistencyError, match="NaN"):
        run(model=model)
    assert not list(tmp_path.rglob("result.json"))


def test_the_papers_baselines_follow_from_the_members(run):
    case = run(dropout_runs=2)
    mask, members = labels_of(case) == 1, [labels == 1 for labels in members_of(case)]
    scores = case.result.structures[0].scores
    assert scores["hc_models"] == pytest.approx(np.mean([dice(mask, m) for m in members[::2]]))
    assert scores["hc_sub_models"] == pytest.approx(np.mean([dice(mask, m) for m in members[1::2]]))
    assert scores["layer_ensembles"] == pytest.approx(dice(members[0], members[1]))
    assert 0 < scores["mc_dropout"] < 1
    assert scores["mc_dropout"] == run(dropout_runs=3).result.structures[0].scores["mc_dropout"]
    assert (scores["flip_dice"], case.read_confidence("entropy")) == (None, None)


def test_confidence_entropy_and_flips_follow_from_nnunets_networks(run, tmp_path):
    model = write_nnunet(tmp_path / "model")
    scan = write_scan(tmp_path / "one_tile.nii.gz", phantom())
    case = run(model=model, scan=scan, save_confidence=True, target="first")
    assert case.result.hc == run(model=model, scan=scan, target="first").result.hc
    mask = labels_of(case)
    tile = torch.from_numpy((phantom() - phantom().mean()) / phantom().std())[None, None]
    flips = [axes for count in range(4) for axes in itertools.combinations((2, 3, 4), count)]
    with torch.no_grad():
        networks = [nnunet_predictor(model, folds=[fold]).network.eval() for fold in (0, 1)]
        passes = [torch.cat([one(tile.flip(f)).flip(f) for f in flips]) for one in networks]
    p = np.array([logits.mean(dim=0).softmax(dim=0) for logits in passes])

    confidence = np.take_along_axis(p.mean(axis=0), mask[None], axis=0)[0]
    np.testing.assert_allclose(case.read_confidence("confidence"), confidence, atol=1e-3)
    entropy = special.entr(p).sum(axis=1).mean(axis=0)
    np.testing.assert_allclose(case.read_confidence("entropy"), entropy, atol=1e-3)
    scores = case.result.structures[0].scores
    own = special.entr(p[0, 1]) + special.entr(1 - p[0, 1])
    assert scores["entropy"] == pytest.approx(-own.mean(), abs=1e-4)
    flipped = [dice(labels == 1, mask == 1) for labels in passes[0].argmax(dim=1).numpy()]
    assert scores["flip_dice"] == pytest.approx(np.mean(flipped), abs=1e-3)
