"""Exports that record no hashes can be exported into again, and lose nothing."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import holistic_consistency as hc
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import read_decisions, write_decision
from support.results import write_result
from support.scans import read_voxels

MASKS = {"nifti": "noisy.nii.gz", "seg.nrrd": "noisy.seg.nrrd", "nnunet": "labelsTr/noisy.nii.gz"}


@pytest.fixture
def exports(tmp_path):
    return shutil.copytree(Path(__file__).with_name("exports1"), tmp_path / "exports")


def decide_noisy(results, verdict):
    case = Case.open(results / "cases/noisy")
    earlier = [decision.id for decision in read_decisions(case.folder)]
    write_decision(case, verdict, reviewer="Reader A", overrules=earlier)


@pytest.mark.parametrize("format", MASKS)
def test_an_unchanged_mask_follows_the_review(exports, results, format):
    out = exports / format
    before = read_voxels(out / MASKS[format])
    assert not any(row.error for row in hc.export(results, out=out, format=format))
    assert np.array_equal(read_voxels(out / MASKS[format]), before)


@pytest.mark.parametrize("format", MASKS)
def test_an_unchanged_mask_that_was_rejected_since_goes(exports, results, format):
    decide_noisy(results, "rejected")
    hc.export(results, out=exports / format, format=format)
    assert not list((exports / format).rglob("noisy*"))


@pytest.mark.parametrize("verdict", ["accepted", "rejected"])
@pytest.mark.parametrize("name", ["labelsTr/noisy.nii.gz", "imagesTr/noisy_0000.nii.gz"])
def test_a_changed_file_stays(exports, results, name, verdict):
    out = exports / "nnunet"
    image = nibabel.load(out / name)
    voxels = np.asanyarray(image.dataobj).copy()
    voxels[0, 0, 0] += 1
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine, image.header), out / name)
    before = {path: path.read_bytes() for path in out.glob("*Tr/*")}
    decide_noisy(results, verdict)
    for _ in range(2):
        hc.export(results, out=out, format="nnunet")
        assert {path: path.read_bytes() for path in before} == before


def test_another_result_folder_adds_to_it(exports, tmp_path):
    out = exports / "nifti"
    before = {path.name: path.read_bytes() for path in out.glob("*.nii.gz")}
    write_decision(write_result(tmp_path / "other"), "accepted")
    hc.export(tmp_path / "other", out=out)
    assert {name: (out / name).read_bytes() for name in before} == before
    # The values 1 and 2 are taken.
    assert set(np.unique(read_voxels(out / "phantom.nii.gz"))) == {0, 5, 8}
    cases = (out / "cases.csv").read_text()
    assert "noisy,accepted,noisy.nii.gz,True" in cases and "/examples" not in cases
    assert "Ecke ergänzt" in (out / "decisions.csv").read_text("utf-8")
