"""Masks that we made are no truth, for `calibrate` and for `evaluate`."""

import json
import shutil
from dataclasses import replace

import pytest

import holistic_consistency as hc
from holistic_consistency.core.errors import InputError
from holistic_consistency.results.decisions import Edits, write_decision
from holistic_consistency.results.estimates.applying import finished_cases
from holistic_consistency.results.writing import write_result_file
from support.command_line import run_command


@pytest.fixture(scope="module")
def exported_once(scored_once, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    hc.export(scored_once.root / "results", out=out, include=["unreviewed"])
    return out


@pytest.fixture
def export(exported_once, tmp_path):
    return shutil.copytree(exported_once, tmp_path / "export")


def refusal(study, truth):
    with pytest.raises(InputError) as caught:
        hc.calibrate(study.results, truth=truth, out=study.out)
    assert not study.out.exists()
    return str(caught.value)


def keep_two_cases(study):
    for folder in sorted((study.results / "cases").iterdir())[2:]:
        shutil.rmtree(folder)


def test_unreviewed_masks_are_refused_by_their_record_or_their_voxels(study, export):
    assert "44 cases" in refusal(study, export)
    assert "no reviewer's acceptance" in refusal(study, export)

    manifest = json.loads((export / "export.json").read_text())
    earlier = {key: manifest[key] for key in ("format", "labels", "files")}
    (export / "export.json").write_text(json.dumps(earlier))
    assert "no reviewer's acceptance" in refusal(study, export)

    for name in ("export.json", "cases.csv"):
        (export / name).unlink()
    assert "voxel for voxel" in refusal(study, export)


def test_a_training_sets_labels_are_known_too(study, tmp_path):
    keep_two_cases(study)
    hc.export(study.results, out=tmp_path / "set", include=["unreviewed"], format="nnunet")
    assert "no reviewer's acceptance" in refusal(study, tmp_path / "set/labelsTr")


def test_masks_that_were_corrected_in_the_export_are_true(study, export):
    shutil.copytree(study.truth, export, dirs_exist_ok=True)
    hc.calibrate(study.results, truth=export, out=study.out)
    assert json.loads(study.out.read_text())["case"] == json.loads(study.file.read_text())["case"]


def test_a_few_equal_masks_are_left_out_unless_declared_corrected(study, export, tmp_path):
    truth = shutil.copytree(study.truth, tmp_path / "truth")
    declared, *others = list(finished_cases(study.results))[:3]
    for case in (declared, *others):
        shutil.copy(export / f"{case.folder.name}.nii.gz", truth)
    write_decision(declared, "accepted", corrected_in_full=True)
    write_decision(others[0], "accepted")
    # What is declared here is the edited mask, and not the exported one.
    mask, grid = others[1].read_mask()
    mask.layers[0, 0, 0, 0] = 1
    edits = Edits(mask, grid, {mask.structures[0].name: 1})
    write_decision(others[1], "accepted", edits=edits, corrected_in_full=True)
    run = run_command("calibrate", study.results, "--truth", truth, "--out", study.out)
    assert "Fitted on 42 cases" in run.out
    assert "the scored mask itself (2): patient01, patient02" in run.out


def test_evaluate_calls_the_figure_agreement(study, export):
    keep_two_cases(study)
    run = run_command("evaluate", study.results, "--truth", export)
    page = (study.results / "evaluation.html").read_text(encoding="utf-8")
    assert run.status == 0
    for text in (" ".join(run.out.split()), page):
        assert "Mean agreement is 1.000" in text
        assert "true Dice" not in text
        assert "with Dice" not in text
    assert hc.evaluate(study.results, truth=study.truth)["own_masks"] == []


def test_both_refuse_a_truth_that_was_exported_for_another_scan(study, export):
    shutil.copytree(study.truth, export, dirs_exist_ok=True)
    case = next(finished_cases(study.results))
    scan = replace(case.result.scan, sha256="another")
    write_result_file(case.folder, replace(case.result, scan=scan))
    assert "another scan than that of patient00" in refusal(study, export)
    with pytest.raises(InputError, match="another scan than that of patient00"):
        hc.evaluate(study.results, truth=export)
