"""Findings in a result, in its row and in its picture."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image as Picture

from holistic_consistency.core.errors import StorageError
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.results import checking
from holistic_consistency.results.case import Case
from holistic_consistency.results.dismissals import set_dismissed
from holistic_consistency.results.estimates.applying import held_back_by_findings
from holistic_consistency.results.report.picture import case_picture
from holistic_consistency.results.worklist import findings_of, read_worklist
from holistic_consistency.review.listing import Listing
from support import results as made
from support.results import finding, restate, write_mask_only, write_result


def test_one_bad_structure_lifts_its_case_until_it_is_dismissed(tmp_path):
    lost = finding("spleen", 0.9, kind="missing")
    restate(write_result(tmp_path, case="clean"), 0.88)
    case = restate(write_result(tmp_path, case="lost", findings=[finding("liver", 0.1), lost]), 0.9)
    row, clean = read_worklist(tmp_path)
    assert (row.case, row.finding, row.severity, row.findings) == ("lost", lost.text, 0.9, 2)
    assert row.weakest_structure == "spleen"
    assert (row.score_of("spleen"), clean.score_of("spleen")) == (pytest.approx(0.1), None)
    assert (row.score_of("liver"), row.structure_figure("liver")) == (pytest.approx(0.81), "0.90")
    assert "spleen" not in row.structures.scored()

    under_way = Listing(tmp_path, "Ada")
    set_dismissed(case, lost, True, reviewer="Ada")
    now = under_way.reread("lost")
    assert (now.findings, now.rank_score) == (1, row.rank_score)
    clean, row = read_worklist(tmp_path)
    assert (row.case, row.findings, row.weakest_structure) == ("lost", 1, "kidney")
    assert [one.structure for one in findings_of(tmp_path, row)] == ["liver"]


def test_a_mask_with_no_model_keeps_its_scan_and_is_measured(tmp_path):
    case = write_mask_only(tmp_path)
    assert case == Case.open(case.folder)
    assert made.scan_paths(case) == [case.folder / "scan.nrrd"]
    liver, spleen, *_ = case.result.structures
    assert (liver.voxels, liver.volume_ml, liver.partial) == (1000, pytest.approx(1.5), False)
    assert liver.center == pytest.approx((8.5, 9.5, 14.25))
    assert liver.intensity == pytest.approx(np.median(made.scan()[made.LIVER]), abs=1)
    assert (spleen.center, case.result.hc, case.result.status) == (None, None, "scored")
    assert read_worklist(tmp_path)[0].structure_figure("liver") == "\N{EN DASH}"


def test_a_folder_that_takes_no_files_gets_its_findings_in_memory(tmp_path, monkeypatch):
    def refuse(*_):
        raise StorageError("It is read-only.")

    case = write_result(tmp_path, findings=None, empty=True)
    monkeypatch.setattr(checking, "amend_run", refuse)
    assert "empty" in [one.kind for one in checking.ensure_findings(case, None).result.findings]
    assert Case.open(case.folder).result.findings is None


def test_too_much_dissent_costs_only_the_members_findings(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_MOST_DIFFERING", 10)
    result = checking.ensure_findings(write_result(tmp_path, findings=None), None).result
    assert result.findings is not None
    assert "too many voxels" in result.warnings[-1]


@pytest.mark.parametrize(
    ("found", "suggestion"),
    [
        (finding(severity=0.6), "check"),
        (finding(severity=0.4), "likely fine"),
        (finding(severity=0.6, kind="peer volume"), "likely fine"),
    ],
)
def test_a_serious_finding_is_never_likely_fine(tmp_path, found, suggestion):
    case = restate(write_result(tmp_path, findings=[found]), 0.9, suggestion="likely fine")
    assert held_back_by_findings(case.result).estimate.suggestion == suggestion


@pytest.mark.parametrize("region", [None, ((1, 19), (10, 29), (3, 30))])
@pytest.mark.parametrize("grid", [made.STRAIGHT, made.OBLIQUE])
def test_each_plane_of_the_picture_goes_through_the_first_finding(tmp_path, grid, region):
    spot, voxels = np.s_[2:4, 25:27, 6:8], np.zeros((3, *made.SHAPE), np.uint8)
    voxels[0][spot] = 255
    scan = Image(voxels, grid, has_spacing=False)
    mask = Mask.from_labels(made.labels() * 0, made.STRUCTURES)
    result = replace(write_result(tmp_path).result, region=region)

    def planes_with_red(findings):
        picture = Picture.open(
            io.BytesIO(case_picture(replace(result, findings=findings), scan, mask))
        )
        red, green, _ = np.moveaxis(np.asarray(picture).astype(int), -1, 0)
        return sum((part > 150).any() for part in np.array_split(red - green, 3, axis=1))

    assert planes_with_red([finding(box=None), finding(box=spot)]) == 3
    assert planes_with_red([]) == 0
