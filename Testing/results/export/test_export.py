import csv
import hashlib
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from holistic_consistency import HolisticConsistencyError, export, score
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.segments import segments_of
from holistic_consistency.results.writing import write_failure
from holistic_consistency.review.edits import edits_between
from support import results
from support.command_line import run_command
from support.scans import phantom, read_voxels

CORNER = np.s_[:2, :3, :4]


def accept_with(case, painted, **details):
    """`painted` maps a structure's name, old or new, to a box that it gains."""
    scored, grid = case.read_mask()
    binaries = {item.name: scored.binary(n) for n, item in enumerate(scored.structures)}
    structures = list(scored.structures)
    for name, box in painted.items():
        if name not in binaries:
            structures.append(Structure.of_label(name, 90 + len(structures)))
        binaries.setdefault(name, np.zeros(grid.shape, bool))[box] = True
    drawn = segments_of(Mask.from_binaries(binaries.values(), structures))
    write_decision(case, "accepted", edits=edits_between(scored, grid, drawn), **details)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "results"
    names = ("edited", "plain", "bad", "unseen", "disputed", "partly")
    cases = {name: results.write_result(folder, case=name, grid=results.OBLIQUE) for name in names}
    accept_with(cases["edited"], {"liver": CORNER}, reviewer="Zoë", comment="=1+1\nsecond, line")
    for name in ("plain", "disputed", "partly"):
        write_decision(cases[name], "accepted", reviewer="a")
    write_decision(cases["bad"], "rejected")
    write_decision(cases["disputed"], "rejected", reviewer="b")
    write_decision(cases["partly"], "rejected", reviewer="a", structure="kidney")
    write_failure(folder / "cases" / "broken", "It has NaN voxels.")
    return folder


def masks_in(out):
    return {path.name.split(".")[0] for path in out.iterdir() if path.suffix in (".gz", ".nrrd")}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("format", "extension"), [("nifti", "nii.gz"), ("seg.nrrd", "seg.nrrd")])
def test_accepted_masks_are_written_and_the_rest_counted(folder, tmp_path, format, extension):
    out = tmp_path / "out"
    done = run_command("export", folder, "--out", out, "--format", format)
    assert done.status == 0
    assert masks_in(out) == {"edited", "plain", "partly"}
    assert "3 masks (1 with edits)" in done.out
    assert "1 rejected, 1 failed, 1 disputed, 1 unreviewed" in done.out
    expected = results.labels()
    assert np.array_equal(read_voxels(out / f"plain.{extension}"), expected)
    assert np.array_equal(read_voxels(out / f"partly.{extension}"), expected * (expected != 5))
    expected[CORNER] = 1
    assert np.array_equal(read_voxels(out / f"edited.{extension}"), expected)
    assert read_image(out / f"edited.{extension}").grid.matches(results.OBLIQUE)


def test_the_manifest_says_what_each_mask_is(folder, tmp_path):
    export(folder, out=tmp_path / "out", include=["unreviewed"])
    cases = json.loads((tmp_path / "out/export.json").read_text())["cases"]
    assert set(cases) == {"edited", "plain", "partly", "unseen"}
    assert (cases["edited"]["status"], cases["edited"]["edited"]) == ("accepted", True)
    assert (
        cases["unseen"].items()
        >= {
            "file": "unseen.nii.gz",
            "status": "unreviewed",
            "edited": False,
            "scan_sha256": Case.open(folder / "cases/unseen").result.scan.sha256,
            "sha256": hashlib.sha256((tmp_path / "out/unseen.nii.gz").read_bytes()).hexdigest(),
        }.items()
    )


def test_the_log_holds_every_decision_as_text(folder, tmp_path):
    export(folder, out=tmp_path / "out")
    log = table(tmp_path / "out" / "decisions.csv")
    edited = next(row for row in log if row["case"] == "edited")
    assert len(log) == 7
    assert (edited["reviewer"], edited["comment"]) == ("Zoë", "'=1+1\nsecond, line")
    assert (edited["voxels_changed"], edited["voxels_changed_by_structure"]) == ("24", "liver: 24")


def test_exporting_again_removes_what_is_no_longer_accepted(folder, tmp_path):
    out = tmp_path / "out"
    export(folder, out=out, include=("rejected", "unreviewed", "disputed"))
    assert masks_in(out) == {"edited", "plain", "partly", "bad", "unseen", "disputed"}
    assert 5 in read_voxels(out / "partly.nii.gz")
    (out / "mine.nii.gz").touch()
    write_decision(Case.open(folder / "cases/plain"), "rejected", reviewer="a")
    results.write_result(folder, case="edited", grid=results.OBLIQUE, empty=True)
    export(folder, out=out)
    assert masks_in(out) == {"edited", "partly", "mine"}
    log = table(out / "decisions.csv")
    assert [row["case"] for row in log if row["on_present_mask"] == "no"] == ["edited"]


def test_a_scan_of_the_same_name_is_never_overwritten(folder, tmp_path):
    (tmp_path / "plain.nii.gz").write_text("a scan")
    with pytest.raises(HolisticConsistencyError, match="no export wrote it"):
        export(folder, out=tmp_path)
    assert (tmp_path / "plain.nii.gz").read_text() == "a scan"


def test_added_structures_get_one_value_each_across_cases(tmp_path):
    for name, added in (("a", "stent"), ("b", "node"), ("c", "Stent")):
        accept_with(results.write_result(tmp_path, case=name), {added: CORNER})
    export(tmp_path, out=tmp_path / "out")
    labels = json.loads((tmp_path / "out" / "export.json").read_text())["labels"]
    assert (labels["stent"], labels["node"], labels["kidney"]) == ([8], [9], [5])
    assert [read_voxels(tmp_path / "out" / f"{name}.nii.gz")[0, 0, 0] for name in "abc"] == [
        8,
        9,
        8,
    ]


def test_an_overlap_is_never_flattened_silently(tmp_path):
    accept_with(results.write_result(tmp_path), {"cyst": np.s_[6:8, 6:8, 6:8]})
    done = run_command("export", tmp_path, "--out", tmp_path / "out")
    assert (done.status, masks_in(tmp_path / "out")) == (1, set())
    assert "--format seg.nrrd" in done.err
    assert export(tmp_path, out=tmp_path / "out", format="seg.nrrd")[0].file


def test_an_unreadable_decision_stops_its_case_only(folder, tmp_path):
    (folder / "cases/plain/decisions/later.json").write_text("{")
    assert run_command("export", folder, "--out", tmp_path / "out").status == 1
    assert masks_in(tmp_path / "out") == {"edited", "partly"}


@pytest.mark.parametrize(
    ("structures", "labels"),
    [
        (results.STRUCTURES, {"liver": 1, "spleen": 2, "kidney": 3, "cyst": 4}),
        (results.REGIONS, {"organs": [1, 2], "kidney": 2}),
    ],
)
def test_nnunet_accepts_the_training_set(tmp_path, structures, labels):
    from support.nnunet_models import verify_training_set

    for name in ("a", "b", "c"):
        case = results.write_result(
            tmp_path, case=name, grid=results.OBLIQUE, structures=structures
        )
        write_decision(case, "accepted")
    write_decision(case, "rejected", structure="kidney")
    out = tmp_path / "Dataset001_Mine"
    assert [row.status for row in export(tmp_path, out=out, format="nnunet")][-1] == "rejected"
    verify_training_set(out)
    dataset = json.loads((out / "dataset.json").read_text())
    assert (dataset["labels"], dataset["numTraining"]) == ({"background": 0, **labels}, 2)
    assert (read_voxels(out / "labelsTr/a.nii.gz")[results.KIDNEY] == labels["kidney"]).all()
    assert np.array_equal(read_voxels(out / "imagesTr/a_0000.nii.gz"), results.scan())


def test_a_niftis_two_placements_are_both_kept(tiny_model, tmp_path):
    scan = nibabel.Nifti1Image(phantom(), None)
    sform = np.array([[1, 1e-3, 0, 10], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    scan.set_sform(sform, "aligned")
    scan.set_qform(np.eye(4), "scanner")
    nibabel.save(scan, tmp_path / "a.nii")
    score(tmp_path / "a.nii", model=tiny_model, out=tmp_path)
    export(tmp_path, out=tmp_path / "out", include=["unreviewed"])
    mask = nibabel.load(tmp_path / "out" / "a.nii.gz")
    np.testing.assert_allclose(mask.get_sform(), sform, atol=1e-6)
    np.testing.assert_allclose(mask.get_qform(), np.eye(4), atol=1e-6)
    assert (mask.get_data_dtype(), mask.dataobj.slope) == (np.uint8, 1)
    assert (
        sitk.ReadImage(tmp_path / "out/a.nii.gz").GetOrigin()
        == sitk.ReadImage(tmp_path / "a.nii").GetOrigin()
    )
