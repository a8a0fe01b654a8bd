"""What is made for sharing names nobody, and still says what went wrong."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import holistic_consistency as hc
from holistic_consistency.analysis.calibration.calibrate import survey
from holistic_consistency.analysis.calibration.labelled import LabelledCase
from holistic_consistency.results.case import case_folder
from holistic_consistency.results.report.cohort import write_summaries
from holistic_consistency.results.sharing import shareable
from holistic_consistency.results.worklist import read_worklist
from holistic_consistency.results.writing import write_failure, write_result_file
from support import results

UID = "1.2.826.0.1.3680043.8.498.1"
PATIENT = "DOE_SAM_19400101"
OURS = "Couinaud_IV: not in this mask, but in nearly all of its peers."


def assert_names_nobody(*files):
    for file in files:
        text = file.read_text(encoding="utf-8")
        assert not [secret for secret in (PATIENT, UID, str(file.parents[1])) if secret in text]


@pytest.mark.parametrize(
    "path",
    [
        f"/data/{PATIENT}/ct.nii.gz",
        "/data/Doe, Sam J. 1940",
        "/data/scans of mark in 1940/left side",
        r"C:\Studies\Doe (Sam) 12\CT 2",
        r"\\pacs\Müller^Jörg",
        "mark white/ct.nrrd",
        "mark white.nii.gz",
        "/data/M\udcfcller.nii",
        f"{UID}.dcm",
    ],
)
def test_a_path_goes_whole_and_the_cause_stays(path):
    for message in (
        "{} is blank: every voxel is 0.",
        "Row 3 of {} leaves an image out. Fill it in, or delete the row.",
        "{} can't be opened (Permission denied). Check its rights.",
        "{} has 2 channels (64 x 64 x 30), but the model takes 1: CT.",
        "The pages of {} were taken as slices of 1 mm voxels.",
    ):
        assert shareable(message.format(path)) == message.format("[file]")
        assert shareable(message.format("[file]")) == message.format("[file]")


@pytest.mark.parametrize("name", [PATIENT, UID, "Doe^Sam", "Mark White", "19400101", "1940-01-01"])
def test_a_name_goes_wherever_it_was_filled_in(name):
    for message in (
        "The model was trained on a case named {}, so this score may flatter.",
        "Scoring [file] failed unexpectedly (ValueError: {}). "
        "Please report this, with the output of --debug.",
    ):
        assert shareable(message.format(name)) == message.format("[...]")


@pytest.mark.parametrize(
    "message",
    [
        OURS,
        "p01.nii.gz is on another grid, and was resampled to the scan's.",
        "The spacing, 0.5 x 0.5 x 12 mm, is far from that of the training scans, 1 x 1 x 1 mm.",
        "The scan doesn't seem to be in Hounsfield units. Its CT values run from 0 to 6.554e+04, "
        "and the structures that the model learned lay from -57.5 to 164.",
        "Slices may be missing: 3 of the DICOM files can't be read.",
    ],
)
def test_figures_and_the_names_on_show_stay(message):
    assert shareable(message, ["p01", "Couinaud_IV"]) == message


@pytest.fixture
def folder(tmp_path):
    """Anonymous cases, whose stored messages name a patient."""
    out = tmp_path / "results"
    first, *others = results.STRUCTURES
    for case in ("p01", "p02"):
        structures = (replace(first, name="Couinaud_IV"), *others)
        stored = results.write_result(out, case=case, structures=structures)
        named = replace(
            stored.result,
            warnings=(f"The pages of {PATIENT}.tif were taken as slices of 1 mm voxels.", OURS),
            estimate_note=f"The model's own calibration is not used. /{PATIENT}/c.json is damaged.",
            model=replace(stored.result.model, name=f"Masks in {PATIENT}"),
        )
        write_result_file(stored.folder, named)
    write_failure(case_folder(out, "p03"), f"/data/{PATIENT}/{UID} is blank: every voxel is 0.")
    return out


def test_the_report_and_the_worklist(folder):
    write_summaries(folder)
    assert_names_nobody(folder / "report.html", folder / "worklist.csv")
    with (folder / "worklist.csv").open(encoding="utf-8") as file:
        notes = {row["case"]: row["notes"] for row in csv.DictReader(file)}
    warned = f"The pages of [file] were taken as slices of 1 mm voxels. {OURS}"
    assert notes == {"p01": warned, "p02": warned, "p03": "[file] is blank: every voxel is 0."}
    report = (folder / "report.html").read_text(encoding="utf-8")
    assert OURS in report
    assert notes["p03"] in report
    # The terminal and the review read this.
    assert PATIENT in read_worklist(folder)[0].notes


def test_a_failure_that_an_earlier_version_stored(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "formats/format1/results", tmp_path / "r")
    write_summaries(folder)
    for name in ("report.html", "worklist.csv"):
        text = (folder / name).read_text(encoding="utf-8")
        assert "[file] is blank" in text
        assert "/examples" not in text


def test_an_evaluation_and_a_comparison(folder, tmp_path):
    truth = tmp_path / PATIENT
    truth.mkdir()
    for name in ("p01", PATIENT):
        shutil.copy(folder / "cases/p01/segmentation.seg.nrrd", truth / f"{name}.seg.nrrd")
    (truth / "p02.nii.gz").write_bytes(b"damaged")
    left_out = hc.evaluate(folder, truth=truth)["left_out"]
    assert left_out["no_result"] == [PATIENT]
    assert PATIENT in left_out["failed"]["p02"]
    assert_names_nobody(folder / "evaluation.json", folder / "evaluation.html")

    # As an earlier version wrote it.
    earlier = json.loads((folder / "evaluation.json").read_text(encoding="utf-8"))
    earlier["settings"]["truth"] = str(truth.resolve())
    earlier["warnings"] = [f"The pages of {PATIENT}.tif were taken as slices of 1 mm voxels."]
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/evaluation.json").write_text(json.dumps(earlier), encoding="utf-8")
    warnings = hc.compare([folder, tmp_path / "earlier"], out=tmp_path / "compared").warnings
    assert PATIENT in str(warnings)
    assert "different truth" not in str(warnings)
    assert_names_nobody(*(tmp_path / "compared").iterdir())


def test_an_export(folder, tmp_path):
    (folder / "cases/p02/segmentation.seg.nrrd").write_bytes(b"damaged")
    hc.export(folder, out=tmp_path / "exported", include=["unreviewed"])
    assert_names_nobody(*(tmp_path / "exported").glob("*.csv"), tmp_path / "exported/export.json")
    assert "[file] is blank" in (tmp_path / "exported/cases.csv").read_text(encoding="utf-8")


def test_a_calibration_keeps_no_name_among_the_usual_warnings(tmp_path):
    result = results.write_result(tmp_path).result
    warnings = (
        "Sam Doe 1.png was laid on its scan pixel for pixel.",
        "At the edge of the scan: liver.",
    )
    result = replace(result, warnings=warnings, scores={"combined": 0.5})
    seen = survey([LabelledCase(result, {}, f"subject {number}") for number in range(5)])
    assert seen.usual_warnings == ("At the edge of",)


def test_a_warning_that_an_earlier_version_stored_stays_whole():
    warning = "At the edge of the scan, and perhaps cut off: Couinaud_IV."
    assert shareable(warning, ["Couinaud_IV"]) == warning
