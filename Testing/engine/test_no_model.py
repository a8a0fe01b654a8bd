"""`score` with masks and no model."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import holistic_consistency as hc
from holistic_consistency.images.nifti import write_nifti
from holistic_consistency.images.reading import read_image
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.review.listing import Listing
from support.command_line import run_command
from support.dicom_series import write_series
from support.results import write_result
from support.scans import phantom, write_scan

SHAPE = (24, 40, 40)


def pair(swapped=False):
    """`write_scan` stores as LPS, so the patient's left has the higher i."""
    k, j, i = np.indices(SHAPE)
    labels = np.zeros(SHAPE, np.uint8)
    for value, middle in zip((1, 2), (10, 30) if swapped else (30, 10), strict=True):
        labels[(k - 12) ** 2 + (j - 20) ** 2 + (i - middle) ** 2 < 50] = value
    return labels


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, labels) in enumerate({"fine": pair(), "turned": pair(True)}.items()):
        write_scan(Path(f"scans/{name}.nii.gz"), phantom(SHAPE, seed), spacing=(2, 2, 2))
        write_scan(Path(f"masks/{name}.nii.gz"), labels, spacing=(2, 2, 2))
    Path("labels.json").write_text('{"1": "[b]ball left", "2": "[b]ball right"}')


def score(inputs="scans", masks="masks", **settings):
    settings = hc.Settings(**{"labels": "labels.json"} | settings)
    return hc.score(inputs, masks=masks, out="out", settings=settings)


def stored(name):
    return Case.open(Path("out/cases", name))


def test_the_command_needs_no_torch(study):
    code = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('holistic_consistency', run_name='__main__')"  # noqa: E501
    words = ["score", "scans", "--masks", "masks", "--labels", "labels.json", "--out", "out"]
    variables = os.environ | {"PYTHONPATH": str(Path(hc.__file__).parents[1])}
    for command in (words, ["check", "out"]):
        run = subprocess.run(
            [sys.executable, "-c", code, *command], capture_output=True, text=True, env=variables
        )
        assert run.returncode == 0, run.stderr
        first = stored("turned").result.findings[0]
        assert first.kind == "side"
        assert first.text in " ".join(run.stdout.split())
    with Path("out/worklist.csv").open() as file:
        rows = [(row["case"], row["finding"], row["hc"]) for row in csv.DictReader(file)]
    assert rows == [("turned", first.text, ""), ("fine", "", "")]
    assert "turned" in Path("out/report.html").read_text("utf-8")
    files = {path.name for path in stored("fine").folder.iterdir()}
    assert files == {"result.json", "inputs.json", "segmentation.seg.nrrd", "picture.jpg"}


def test_a_failed_and_an_empty_case_come_first_and_stop_no_other(study):
    for seed, name in enumerate(("lost", "void"), start=2):
        write_scan(Path(f"scans/{name}.nii.gz"), phantom(SHAPE, seed))
    write_scan(Path("masks/void.nii.gz"), pair() * 0)
    warnings = []
    lost, void, *rest = hc.score("scans", masks="masks", out="out", on_warning=warnings.append)
    assert (lost.status, void.status, warnings) == ("failed", "nothing found", [])
    assert [finding.kind for finding in void.findings] == ["empty"]
    assert [(case.status, case.hc) for case in rest] == [("scored", None)] * 2


def test_resuming_notices_the_mask_the_labels_and_the_anatomy(study):
    def runs():
        return [stored(name).result.run for name in ("fine", "turned")]

    score()
    first = runs()
    write_scan(Path("masks/turned.nii.gz"), np.roll(pair(), 1, 0), spacing=(2, 2, 2))
    assert not any(case.findings for case in score())
    second = runs()
    assert (second[0], second[1] != first[1]) == (first[0], True)

    own = {"[b]ball left": {"side": "right"}, "[b]ball right": {"side": "left"}}
    Path("anatomy.json").write_text(json.dumps({"structures": own}))
    assert all(case.findings for case in score(anatomy="anatomy.json"))
    assert not any(case.findings for case in score())
    assert runs() == second

    Path("labels.json").write_text('{"2": "ball left", "1": "ball right"}')
    assert [case.findings[0].kind for case in score()] == ["side", "side"]


def test_deciding_each_structure_decides_the_case(study):
    score()
    for name, status in (("[b]ball left", "partly reviewed"), ("[b]ball right", "accepted")):
        write_decision(stored("fine"), "accepted", reviewer="Ada", structure=name)
        assert Listing(Path("out"), "Ada").rows["fine"].outcome.status == status
    assert [one.case for one in hc.export("out", out="exported") if one.file] == ["fine"]


def test_the_month_comes_from_a_list_or_from_dicom_and_never_the_day(study):
    write_series(Path("series"), StudyDate="20190728")
    grid = read_image(Path("series")).grid
    write_nifti(Path("s.nii"), np.ones(grid.shape, np.uint8), grid)
    Path("cases.csv").write_text(
        "case,image,mask,date\ndicom,series,s.nii,\nbare,scans/fine.nii.gz,,soon\n"
        "fine,scans/fine.nii.gz,masks/fine.nii.gz,2021-11-29\n"
    )
    for _ in range(2):
        notes = []
        bare, *_ = hc.score("cases.csv", out="out", on_note=notes.append)
        assert "no mask" in bare.notes
        assert any("date of 1 case" in note for note in notes)
        assert [stored(name).result.month for name in ("dicom", "fine")] == ["2019-07", "2021-11"]
    text = "".join(path.read_text("utf-8") for path in Path("out").rglob("*.json"))
    assert not any(day in text for day in ("20190728", "2019-07-28", "2021-11-29"))


def test_a_thousand_structures_give_a_result(study):
    labels = np.arange(1, 1001, dtype=np.uint16).reshape(10, 10, 10).repeat(2, 0).repeat(2, 1)
    write_scan(Path("many.nii"), phantom(labels.shape))
    write_scan(Path("many-mask.nii"), labels)
    [case] = score("many.nii", "many-mask.nii", labels=None)
    assert (case.status, len(stored("many").read_mask()[0].structures)) == ("scored", 1000)


def test_totalsegmentators_numbering(study):
    score(labels="totalsegmentator")
    names = [structure.name for structure in stored("fine").result.structures]
    assert (names[:2], names[-1], len(names)) == (
        ["spleen", "kidney_right"],
        "costal_cartilages",
        117,
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Give --masks"),
        ("--masks masks --no-mirror", "--no-mirror needs a model"),
        ("--masks masks --calibration c.json", "--calibration needs a model"),
        ("--masks masks --scheduler anything", "--scheduler needs a model"),
        ("--masks masks --labels nowhere.json", "nowhere.json"),
        ("--masks masks --anatomy nowhere.json", "nowhere.json"),
        ("--masks masks --labels labels.json --model demo", "--labels names"),
    ],
)
def test_what_cannot_start_says_why_and_writes_nothing(study, words, cause):
    run = run_command("score", "scans", "--out", "out", *words.split())
    assert (run.status, cause in run.err, Path("out").exists()) == (2, True, False)


def test_forgetting_the_model_loses_none_of_its_results(study):
    write_result(Path("out"))
    with pytest.raises(hc.HolisticConsistencyError, match="holds a model's results for 1 case"):
        score()
    assert len(hc.score("scans", masks="masks", out="out", force=True)) == 2


@pytest.mark.parametrize("as_files", [False, True])
def test_a_structure_that_only_the_truth_has_counts_as_missed(study, as_files):
    for folder, values in (("some", [1]), ("truth", [1, 2])):
        labels = pair() * np.isin(pair(), values).astype(np.uint8)
        parts = {f"fine/ball {n}": (labels == n).view(np.uint8) for n in values}
        for name, voxels in (parts if as_files else {"fine": labels}).items():
            write_scan(Path(f"{folder}/{name}.nii.gz"), voxels, spacing=(2, 2, 2))
    hc.score("scans/fine.nii.gz", masks="some", out="out")
    (case,) = hc.evaluate("out", truth="truth")["cases"]
    assert (case["dice"], case["warnings"]) == (0.5, [])


def test_a_mask_that_misses_its_scans_tissues_keeps_that_finding(tmp_path):
    names = ("liver", "spleen", "kidney_left", "kidney_right", "pancreas", "aorta")
    k, j, i = np.indices((24, 60, 80))
    air = np.full(k.shape, -1000, np.int16)
    air[:, 40:] = 40
    write_scan(tmp_path / "a.nii.gz", air, spacing=(3, 3, 3))
    for n, name in enumerate(names):
        ball = (k - 12) ** 2 + (j - 15) ** 2 + (i - 10 - 12 * n) ** 2 < 30
        write_scan(tmp_path / f"masks/a/{name}.nii.gz", ball.view(np.uint8), spacing=(3, 3, 3))
    (case,) = hc.score(tmp_path / "a.nii.gz", masks=tmp_path / "masks", out=tmp_path / "out")
    assert [finding.kind for finding in case.findings] == ["misfit"]
