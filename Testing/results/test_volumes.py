"""volumes.csv, in a result folder and in an export."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from holistic_consistency import HolisticConsistencyError, export
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import case_folder
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.dismissals import set_dismissed
from holistic_consistency.results.report.cohort import write_summaries
from holistic_consistency.results.segments import segments_of
from holistic_consistency.results.writing import write_failure
from holistic_consistency.review.edits import edits_between
from support.cohorts import STRUCTURES, amend, balls, write_balls
from support.results import finding

VOXEL_ML = 0.008


def volumes(folder, *columns):
    with (folder / "volumes.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {(row["case"], row["structure"]): [row[one] for one in columns] for row in rows}


def corrected():
    """Alpha grows to the scan's edge."""
    labels = balls(1, delta=0)
    labels[:12, 10, 10] = 1
    return labels


@pytest.fixture
def folder(tmp_path):
    """In "a", alpha was corrected, beta rejected, and a finding on gamma dismissed."""
    out = tmp_path / "results"
    findings = (finding("alpha", 0.8), finding("gamma", 0.6), finding(None, 0.1, text="All."))
    case = amend(write_balls(out, "a", 1, delta=0), findings=findings)
    set_dismissed(case, findings[1], True, reviewer="Ada")
    drawn = segments_of(Mask.from_labels(corrected(), STRUCTURES))
    edits = edits_between(*case.read_mask(), drawn)
    write_decision(case, "rejected", structure="beta", reviewer="Ada")
    write_decision(case, "accepted", edits=edits, reviewer="Ada")
    write_balls(out, "=b", 2, labels=np.roll(balls(2), -7, axis=1))
    write_failure(case_folder(out, "c"), "It is blank.")
    return out


def test_a_result_folders_are_of_the_masks_as_scored(folder):
    write_summaries(folder)
    sizes = volumes(folder, "volume_ml", "voxels", "partial")
    voxels = (balls(1, delta=0) == 1).sum()
    assert float(sizes["a", "alpha"][0]) == pytest.approx(voxels * VOXEL_ML)
    assert sizes["a", "alpha"][1:] == [str(voxels), "no"]
    assert sizes["a", "delta"] == ["0.0", "0", ""]
    assert [sizes["'=b", name][2] for name in ("alpha", "gamma")] == ["yes", "no"]
    said = volumes(folder, "severity", "findings", "dismissed_findings", "review_status", "edited")
    assert said["a", "alpha"] == ["0.8", "alpha: hole. All.", "", "accepted", "yes"]
    assert said["a", "beta"] == ["0.1", "All.", "", "rejected", "no"]
    assert said["a", "gamma"] == ["0.1", "All.", "gamma: hole.", "accepted", "no"]
    assert said["'=b", "gamma"][3] == "unreviewed"
    assert said["c", ""] == ["", "", "", "failed", ""]


def test_an_unchecked_case_does_not_pass_for_a_sound_one(tmp_path):
    amend(write_balls(tmp_path, "old", 1), findings=None)
    write_summaries(tmp_path)
    assert volumes(tmp_path, "partial", "findings")["old", "beta"] == ["", "Not checked."]


def test_an_exports_are_of_the_corrected_masks(folder, tmp_path):
    export(folder, out=tmp_path / "out")
    columns = ("voxels", "partial", "findings_before_correction", "review_status", "edited")
    rows = volumes(tmp_path / "out", *columns, "dismissed_findings", "volume_ml")
    assert {case for case, _ in rows} == {"a"}
    voxels = (corrected() == 1).sum()
    assert rows["a", "alpha"][:5] == [str(voxels), "yes", "alpha: hole. All.", "accepted", "yes"]
    assert float(rows["a", "alpha"][6]) == pytest.approx(voxels * VOXEL_ML)
    assert rows["a", "beta"][:5] == ["0", "", "All.", "rejected", "no"]
    assert rows["a", "gamma"][1:6] == ["no", "All.", "accepted", "no", "gamma: hole."]


def test_a_picture_has_pixels_and_no_volume(tmp_path):
    case = write_balls(tmp_path, "a", 1)
    amend(case, scan=replace(case.result.scan, has_spacing=False))
    export(tmp_path, out=tmp_path / "out", include=["unreviewed"])
    expected = ["", str((balls(1) == 2).sum())]
    assert volumes(tmp_path / "out", "volume_ml", "voxels")["a", "beta"] == expected


def test_the_exports_table_follows_the_masks_that_stand(folder, tmp_path):
    out, other = tmp_path / "out", tmp_path / "other"
    write_decision(write_balls(other, "z", 5), "accepted")
    export(folder, out=out, include=["unreviewed"])
    first = volumes(out, "voxels", "findings_before_correction")
    export(other, out=out)
    both = volumes(out, "voxels", "findings_before_correction")
    assert {key: row for key, row in both.items() if key[0] != "z"} == first
    export(folder, out=out)
    assert {case for case, _ in volumes(out)} == {"a", "z"}

    # Rows of another file than the one that stands are dropped, and a changed table is kept.
    table = out / "volumes.csv"
    changed = table.read_bytes().replace(b",no,f", b",no,x")
    table.write_bytes(changed)
    export(folder, out=out)
    assert [key for key in volumes(out) if key[0] == "z"] == [("z", "")]
    assert [path.read_bytes() for path in out.glob("volumes-before-*.csv")] == [changed]


def test_somebodys_own_table_stops_the_export(folder, tmp_path):
    (tmp_path / "volumes.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(HolisticConsistencyError, match="no export wrote it"):
        export(folder, out=tmp_path)
    assert (tmp_path / "volumes.csv").read_text(encoding="utf-8") == "mine"
