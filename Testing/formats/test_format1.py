"""Files of format 1 open, and mean what they meant. Never change a value here to pass."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import holistic_consistency as hc
from holistic_consistency.results.audit import draw_audit, read_corrections
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.results.estimates.calibration import read_calibration
from holistic_consistency.results.outcome import outcome_of
from holistic_consistency.results.record import Estimate
from holistic_consistency.results.summary import read_summary
from holistic_consistency.results.worklist import read_worklist
from holistic_consistency.review.scene.state import state_nodes
from holistic_consistency.review.session import ReviewSession
from support.results import scan_paths

HC = {"noisy": 0.7138936401174056, "rescored": 0.749789, "clean": 0.776531107613558}


def test_the_stored_files_are_untouched():
    folder, digest = Path(__file__).with_name("format1"), hashlib.sha256()
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    for name in sorted(path.relative_to(folder).as_posix() for path in files):
        digest.update(name.encode() + (folder / name).read_bytes())
    assert digest.hexdigest()[:16] == "46e0cadfc0691c94"


def test_the_worklist(results):
    assert read_summary(results / "cases/noisy/result.json")["run"] == "20261225T192008-e6badba1"
    blank, *scored = read_worklist(results)
    assert blank.notes == "/examples/scans/blank.nii.gz is blank: every voxel is 0."
    assert [(entry.case, round(entry.combined, 6), entry.suggestion) for entry in scored] == [
        ("noisy", 0.446572, "check"),
        ("rescored", 0.53176, "likely fine"),
        ("clean", 0.536057, "likely fine"),
    ]


def test_a_case(stored, results):
    case = Case.open(results / "cases/noisy")
    result, (mask, grid) = case.result, case.read_mask()
    assert (result.hc, result.hc_sum) == (HC["noisy"], 2.998353288493104)
    assert (result.estimate.dice, result.estimate.coverage) == (0.8387433337085747, 0.9)
    assert [(item.name, item.voxels) for item in result.structures] == [
        ("Bright", 288),
        ("Dark", 393),
    ]
    assert result.structures[1].estimate == Estimate(
        0.8666893716701287, 0.7830465245494324, 0.9188938124445062
    )
    labels = mask.to_labels()
    assert np.bincount(labels.ravel()).tolist() == [5463, 288, 393]
    assert grid.affine[:, 3] == pytest.approx([-10, 20, 5, 1])
    assert grid.affine[:, 0] == pytest.approx([0.980067, 0.198669, 0, 0], abs=1e-6)
    members = [case.read_member(member).applied_to(labels) for member in result.members]
    assert [np.count_nonzero(member) for member in members] == [689, 684, 516, 757, 612, 339]
    assert [case.read_heatmap(name).sum() for name in ("disagreement", "doubt")] == [78400, 91290]
    assert scan_paths(case)[0].samefile(stored / "scans/noisy.nii.gz")


def test_the_decisions_and_the_history(results):
    clean, noisy, rescored = (
        outcome_of(Case.open(results / "cases" / name)) for name in ("clean", "noisy", "rescored")
    )
    assert (clean.status, clean.rejected_structures) == ("accepted", ("Dark",))
    assert clean.decision.estimate.suggestion == "likely fine"
    assert (noisy.status, noisy.reviewers) == ("accepted", ("Reader A",))
    assert noisy.corrected.comment == "Ecke ergänzt\n2nd line"
    assert noisy.corrected.changed_voxels == {"Bright": 8}
    assert rescored.status == "earlier mask"
    [earlier] = rescored.earlier
    old = Case.open(results / "cases/rescored/history" / earlier.run)
    assert old.result.hc == earlier.hc == 0.7398781166818772
    assert old.result.mask_key == earlier.mask_key
    assert old.read_mask()[0].sha256() == earlier.mask_sha256


def test_the_audit(results):
    done, to_do = read_corrections(results)
    assert (done.name, np.count_nonzero(done.read_mask()[0].binary(0))) == ("noisy", 296)
    assert (to_do.name, to_do.why_not) == ("rescored", "It was decided on an earlier mask.")
    assert draw_audit(results, 3, seed=7).cases == ("noisy", "rescored", "clean")


def test_the_calibration(stored, results):
    record = read_calibration(stored / "calibration.json").record
    assert (record.name, record.sha256[:16], record.subjects) == ("Blobs", "e47cdb7fe24ec566", 40)
    assert {e.estimated_dice for e in hc.estimate(results, calibration="none")} == {None}
    noisy = hc.estimate(results, calibration=stored / "calibration.json")[1]
    assert (noisy.estimate_low, noisy.estimated_dice, noisy.estimate_high) == pytest.approx(
        (0.7558028414994254, 0.8387433337085747, 0.8958417920016387)
    )


def test_exporting(results, tmp_path):
    exported = hc.export(results, out=tmp_path / "masks")
    masks = {c.case: sitk.ReadImage(tmp_path / "masks" / c.file) for c in exported if c.file}
    counts = {case: np.bincount(sitk.GetArrayFromImage(m).ravel()) for case, m in masks.items()}
    assert {case: found[1:].tolist() for case, found in counts.items()} == {
        "clean": [307],
        "noisy": [296, 393],
    }


def test_the_stored_evaluation_compares_with_a_new_one(stored, results, tmp_path):
    (tmp_path / "before").mkdir()
    (results / "evaluation.json").rename(tmp_path / "before/evaluation.json")
    cases = hc.evaluate(results, truth=stored / "truth")["cases"]
    assert {case["case"]: case["dice"] for case in cases} == pytest.approx(
        {"clean": 0.9929258111901333, "noisy": 0.8331236551755712, "rescored": 0.9746875}
    )
    found = hc.compare([tmp_path / "before", results], out=tmp_path / "compared")
    before, now = (
        [(row.metric, row.structure, row.shared_mean) for row in found.ranking if row.model == name]
        for name in ("before", results.name)
    )
    assert before and before == now


def test_the_model_scores_as_it_did_and_fits_its_calibration(stored, tmp_path):
    settings = hc.Settings(exact=True, device="cpu", calibration=stored / "calibration.json")
    scans = [stored / "scans" / f"{name}.nii.gz" for name in HC]
    entries = hc.score(scans, model=stored / "model", out=tmp_path / "new", settings=settings)
    # Another processor may round a few voxels the other way.
    assert {entry.case: entry.hc for entry in entries} == pytest.approx(HC, abs=0.005)
    assert entries[0].estimated_dice == pytest.approx(0.839, abs=0.01)
    old, new = (read_worklist(folder)[-1] for folder in (stored / "results", tmp_path / "new"))
    assert old.setup == new.setup


def test_reviewing_goes_on_and_restores_the_draft(results, stage):
    session = stage.session
    session.worklist.open_folder(results)
    assert session.worklist.resume()
    assert session.worklist.case == "rescored"
    session.worklist.open_case("clean")
    session.edits.restore_draft()
    assert session.decisions.decide("accepted", advance=False).changed_voxels == {"Bright": 6}
    session.close()
    assert [decision.number for decision in read_decisions(results / "cases/clean")] == [1, 2, 3]


def test_the_scene(stored, results, stage):
    assert stage.load(stored / "scene/scene.mrml")
    session = stage.session
    assert (session.shown.result.case, session.shown.result.hc) == ("noisy", HC["noisy"])
    assert (session.shown.decision.reviewer, session.shown.decision.edited) == ("Reader A", True)
    assert (session.overlays.heatmap.kind, session.overlays.heatmap.threshold) == (
        "disagreement",
        0.2,
    )
    assert [member.visible for member in session.overlays.members] == [False, True, *[False] * 4]
    assert session.edits.are_unsaved
    assert "no decision can be stored" in session.shown.notice

    # As if the folder had never moved.
    session.close()
    state_nodes(stage.scene)[0].SetParameter("folder", json.dumps(str(results / "cases/noisy")))
    stage.session = ReviewSession(stage.scene, reviewer="Ada")
    assert stage.session.decisions.decide("accepted").changed_voxels == {"Bright": 8, "Dark": 4}


def test_the_worklists_columns_keep_their_places(results):
    before = (results / "worklist.csv").read_text("utf-8").splitlines()[0]
    hc.check(results)
    assert (results / "worklist.csv").read_text("utf-8").startswith(f"{before},finding,")
