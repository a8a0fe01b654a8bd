import json

import numpy as np
import pytest
from PIL import Image as Picture

from holistic_consistency import score
from holistic_consistency.results.case import Case
from holistic_consistency.review.live_case import LiveCase
from holistic_consistency.scoring.majority import majority
from support.command_line import run_command
from support.scans import phantom, write_scan


def slab(thickness):
    labels = np.zeros((16, 16, 16), np.uint8)
    labels[2 : 2 + thickness, 4:8, 4:8] = 3
    return labels


@pytest.fixture
def study(tmp_path):
    for case in ("a", "b"):
        write_scan(tmp_path / "scans" / f"{case}.nii.gz")
        for fold, thickness in enumerate((4, 6, 8)):
            write_scan(tmp_path / "folds" / f"fold_{fold}" / f"{case}.nii.gz", slab(thickness))
    return tmp_path


def test_the_majority_is_scored_when_no_mask_is_given(study):
    score(study / "scans", model=f"masks:{study / 'folds'}", out=study)
    case = Case.open(study / "cases" / "a")
    assert np.array_equal(case.read_mask()[0].to_labels(), slab(6))
    assert case.result.hc == pytest.approx((8 / 10 + 1 + 12 / 14) / 3)
    # Any one of them makes a voxel possible, and it takes all three to be sure.
    expected = 0.2 * case.result.hc + 0.4 * 12 / 14 + 0.4 * 8 / 10
    assert case.result.scores["combined"] == pytest.approx(expected)
    assert (case.result.scores["soft_dice"], case.result.warnings) == (None, ())
    assert case.read_heatmap("doubt")[:, 5, 5].tolist() == [0] * 6 + [85] * 4 + [0] * 6


def test_a_given_mask_is_scored_under_nnunets_names(study):
    labels = {"labels": {"background": 0, "a": 1, "b": 2, "liver": 3}}
    (study / "folds/fold_0/dataset.json").write_text(json.dumps(labels))
    mine = write_scan(study / "mine.nrrd", slab(4))
    (entry,) = score(
        study / "scans/a.nii.gz", model=f"masks:{study / 'folds'}", masks=mine, out=study
    )
    assert (entry.weakest_structure, entry.hc) == ("liver", pytest.approx((1 + 0.8 + 2 / 3) / 3))


def test_a_case_that_a_member_lacks_fails(study):
    (study / "folds/fold_1/b.nii.gz").unlink()
    done = run_command(
        "score", study / "scans", "--model", f"masks:{study / 'folds'}", "--out", study
    )
    assert done.status == 1
    assert "fold_1 has no mask named b" in done.err


@pytest.mark.parametrize(
    "names",
    [("a", "b"), ("b", "c"), ("a_1", "a_2"), ("a_fold0", "b_fold0"), ("ab_fold0", "ab_fold1")],
)
def test_other_scans_masks_are_no_members(study, names):
    for name in names:
        write_scan(study / "flat" / f"{name}.nii.gz", slab(4))
    entries = score(study / "scans", model=f"masks:{study / 'flat'}", out=study)
    assert [entry.status for entry in entries] == ["failed"] * 2
    assert all("may be another scan's mask" in entry.notes for entry in entries)


def test_a_flat_folder_serves_the_scan_that_it_names(study):
    for name in ("b_fold0", "b-other"):
        write_scan(study / "flat" / f"{name}.nii.gz", slab(4))
    entries = score(study / "scans", model=f"masks:{study / 'flat'}", out=study)
    assert [(entry.case, entry.status) for entry in entries] == [("a", "failed"), ("b", "scored")]


def test_one_member_is_refused(study):
    done = run_command("inspect", f"masks:{study / 'folds'}", "--members", "1")
    assert (done.status, "nothing to compare" in done.err) == (2, True)


def test_a_tie_goes_to_the_lowest_label():
    ballots = np.array([[1, 2, 0, 2], [1, 2, 1, 3], [2, 1, 2, 3], [1, 1, 3, 3]])
    assert majority(list(ballots)).tolist() == [1, 1, 0, 3]


def test_a_picture_is_measured_in_pixels(tmp_path):
    Picture.fromarray(phantom((40, 40)).astype(np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "others").mkdir()
    for name, width in (("one", 10), ("two", 30)):
        mask = np.zeros((40, 40), np.uint8)
        mask[5:15, 5 : 5 + width] = 1
        Picture.fromarray(mask).save(tmp_path / "others" / f"a_{name}.png")
    score(tmp_path / "a.png", model=f"masks:{tmp_path / 'others'}", out=tmp_path)
    case = Case.open(tmp_path / "cases" / "a")
    assert (case.result.structures[0].voxels, case.result.structures[0].volume_ml) == (100, None)
    assert "100 pixels" in (tmp_path / "report.html").read_text(encoding="utf-8")
    live = LiveCase.open(case)
    assert live.agreement().structures[0].volume_ml is None
