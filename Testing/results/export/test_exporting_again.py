"""An export removes or replaces only what its result folder wrote and nobody has changed."""

import csv
import errno
import itertools
import json
import shutil

import numpy as np
import pytest

from holistic_consistency import HolisticConsistencyError, export
from holistic_consistency.core import busy_files
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.export.folder import file_sha256
from support import results
from support.scans import read_voxels


def accepted(folder, *names, **options):
    for name in names:
        write_decision(results.write_result(folder, case=name, **options), "accepted")
    return folder


def reject(folder, name):
    write_decision(Case.open(folder / "cases" / name), "rejected")


def masks(out):
    found = (path for path in out.rglob("*") if path.suffix in (".gz", ".nrrd"))
    visible = {path.relative_to(out).as_posix(): path for path in found}
    return {name: path.read_bytes() for name, path in visible.items() if name[0] != "."}


def column(path, name):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def first(tmp_path):
    return accepted(tmp_path / "first", "a", "b")


@pytest.mark.parametrize("format", ["nifti", "nnunet"])
def test_a_second_result_folder_adds_its_cases(first, out, tmp_path, format):
    export(first, out=out, format=format)
    before = masks(out)
    second = accepted(tmp_path / "second", "a", "b", "c", drawn=results.with_less_liver(3))
    reject(second, "a")
    _, clash, added = export(second, out=out, format=format)
    assert "another result folder" in clash.error and added.file
    assert masks(out).items() > before.items()
    assert [bool(file) for file in column(out / "cases.csv", "file")].count(True) == 3
    assert len(column(out / "decisions.csv", "id")) == 6
    if format == "nnunet":
        assert json.loads((out / "dataset.json").read_text())["numTraining"] == 3
    both = masks(out)
    assert not any(row.error for row in export(first, out=out, format=format))
    assert masks(out) == both


def test_unreviewed_masks_belong_to_their_folder_wherever_it_moves(out, tmp_path):
    folder = tmp_path / "results"
    results.write_result(folder)
    export(folder, out=out, include=["unreviewed"])
    moved, before = folder.rename(tmp_path / "moved"), masks(out)
    results.write_result(folder, empty=True)
    assert export(folder, out=out, include=["unreviewed"])[0].error
    export(folder, out=out)
    assert masks(out) == before
    results.write_result(moved, empty=True)
    export(moved, out=out, include=["unreviewed"])
    assert not read_voxels(out / "phantom.nii.gz").any()


def test_a_copy_of_the_folder_leaves_what_was_accepted_since(first, out, tmp_path):
    results.write_result(first, case="c")
    export(first, out=out)
    copy = shutil.copytree(first, tmp_path / "copy")
    write_decision(Case.open(first / "cases/c"), "accepted")
    export(first, out=out)
    shutil.rmtree(copy / "cases/a")
    export(copy, out=out)
    assert len(masks(out)) == 3


def test_an_export_that_fails_takes_nothing_away(first, out):
    results.write_result(first, case="c")
    export(first, out=out, include=["unreviewed"])
    before = masks(out)
    assert all(row.error for row in export(first, out=out, format="dicom-seg")[:2])
    assert masks(out) == before
    (first / "cases/a/segmentation.seg.nrrd").write_bytes(b"NRRD0004\n")
    assert "segmentation.seg.nrrd" in export(first, out=out, format="seg.nrrd")[0].error
    assert set(masks(out)) == {"a.nii.gz", "b.seg.nrrd"}
    assert column(out / "cases.csv", "file") == ["a.nii.gz", "", "b.seg.nrrd", ""]


@pytest.mark.parametrize("format", ["nifti", "seg.nrrd"])
def test_a_mask_that_was_edited_by_hand_stays(first, out, format):
    export(first, out=out)
    for name in "ab":
        write_image(out / f"{name}.nii.gz", results.with_less_liver(2), results.STRAIGHT)
    before = masks(out)
    reject(first, "b")
    accepted(first, "c")
    for _ in range(2):
        changed, rejected, _ = export(first, out=out, format=format)
        assert "was changed after" in changed.error and "stays" in rejected.notes
        assert masks(out).items() > before.items()
    (out / "a.nii.gz").unlink()
    assert export(first, out=out, format=format)[0].file


def test_a_table_that_was_edited_by_hand_is_kept_beside_the_new_one(first, out):
    export(first, out=out)
    export(accepted(first, "c"), out=out)
    (out / "cases.csv").write_text("my notes")
    export(first, out=out)
    assert [path.read_text() for path in out.glob("*-before-*")] == ["my notes"]
    assert column(out / "cases.csv", "case") == ["a", "b", "c"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_kill_or_a_full_disk_at_any_step_loses_nothing(tmp_path, monkeypatch, fault):
    folder, start = tmp_path / "results", tmp_path / "start"
    results.write_result(folder, case="a")
    options = {"format": "nnunet", "include": ["unreviewed"]}
    export(folder, out=start, **options)
    results.write_result(folder, case="a", drawn=results.with_less_liver(3))
    accepted(folder, "b")
    export(folder, out=tmp_path / "end", **options)
    old, new, replace = masks(start), masks(tmp_path / "end"), busy_files.replace
    for step in itertools.count():
        out, calls = shutil.copytree(start, tmp_path / str(step)), itertools.count()

        def failing(*paths, step=step, calls=calls):
            if next(calls) >= step:
                raise fault
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(busy_files, "replace", failing)
            if isinstance(fault, Killed):
                patch.setattr(busy_files, "discard", lambda path: None)
            try:
                export(folder, out=out, **options)
                break
            except (Killed, HolisticConsistencyError):
                pass
        left = masks(out)
        assert left.keys() >= old.keys()
        assert all(content in (old.get(name), new[name]) for name, content in left.items())
        assert not any(row.error for row in export(folder, out=out, **options))
        assert masks(out) == new and not [*out.glob(".*"), *out.glob("*-before-*")]
        cases = json.loads((out / "export.json").read_text())["cases"].values()
        assert all(file_sha256(out / case["file"]) == case["sha256"] for case in cases)
    assert step > 10


def test_a_mask_that_is_changed_after_a_killed_export_fails_only_its_case(first, out, monkeypatch):
    def killed(path):
        raise Killed

    export(first, out=out, format="seg.nrrd")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(busy_files, "remove", killed)
        export(first, out=out)
    (out / "a.nii.gz").write_text("changed")
    changed, other = export(first, out=out)
    assert "was changed" in changed.error and other.file
    assert (out / "a.nii.gz").read_text() == "changed"


def test_of_two_exports_at_once_the_later_stops(first, out, tmp_path):
    second = accepted(tmp_path / "second", "c")
    with pytest.raises(HolisticConsistencyError, match="Another export"):
        export(first, out=out, progress=lambda *_: export(second, out=out))
    assert set(masks(out)) == {"c.nii.gz"}


def test_a_training_set_is_not_mixed_with_values_that_have_gaps(first, out):
    export(first, out=out)
    with pytest.raises(HolisticConsistencyError, match="gaps"):
        export(first, out=out, format="nnunet")
    assert np.array_equal(read_voxels(out / "a.nii.gz"), results.labels())
