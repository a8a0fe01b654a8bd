"""Re-scoring, interruptions and damage."""

import json
import shutil
from pathlib import Path

import pytest

from holistic_consistency import Settings, score
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import write_json
from holistic_consistency.results import replacing
from holistic_consistency.results.case import Case
from holistic_consistency.results.worklist import read_worklist
from support.results import scan_paths
from support.scans import phantom, write_scan


@pytest.fixture
def study(tiny_model, tmp_path):
    class Study:
        out = tmp_path / "study" / "out"
        scan = tmp_path / "study" / "a.nii.gz"
        case = out / "cases" / "a"

        def score(self, seed=0, **settings):
            write_scan(self.scan, phantom(seed=seed))
            return score(self.scan, model=tiny_model, out=self.out, settings=Settings(**settings))

    made = Study()
    made.score()
    return made


def test_a_run_that_nobody_judged_is_replaced(study):
    before = Case.open(study.case).result
    study.score(seed=1)
    assert Case.open(study.case).result.scan.sha256 != before.scan.sha256
    assert not (study.case / "history").exists()
    assert not list(study.out.rglob(".*"))


def test_a_judged_run_moves_to_the_history(study, tiny_model):
    before = Case.open(study.case).result
    write_json(study.case / "decisions" / "one.json", {"run": before.run})
    score(study.scan, model=tiny_model, out=study.out, force=True)
    kept = Case.open(study.case / "history" / before.run)
    assert kept.read_mask()[0].sha256() == before.mask_sha256


def test_a_failed_run_shows_no_old_result_and_loses_none(study, tiny_model):
    before = Case.open(study.case).result
    study.scan.write_bytes(b"no longer an image")
    assert score(study.scan, model=tiny_model, out=study.out)[0].status == "failed"
    assert {path.name for path in study.case.iterdir()} == {"failure.json", "history"}
    assert "<img" not in (study.out / "report.html").read_text(encoding="utf-8")
    assert Case.open(study.case / "history" / before.run).result == before
    assert study.score()[0].hc == before.hc


def test_an_interruption_at_any_rename_leaves_a_whole_result_or_none(study, monkeypatch):
    monkeypatch.setattr(replacing, "STALLED_SECONDS", 0)
    rename, allowed = Path.replace, 0

    def interrupted(path, target):
        nonlocal left
        left -= 1
        if left < 0:
            raise KeyboardInterrupt
        return rename(path, target)

    outcomes = set()
    while "finished" not in outcomes:
        old, left, allowed = study.score()[0].hc, allowed, allowed + 1
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            try:
                study.score(seed=1)
                outcomes.add("finished")
            except KeyboardInterrupt:
                pass
        entry = read_worklist(study.out)[0]
        outcomes.add("none" if entry.hc is None else "old" if entry.hc == old else "new")
        if entry.hc is not None:
            case = Case.open(study.case)
            assert case.read_mask()[0].shape == case.read_heatmap("doubt").shape
    assert outcomes == {"old", "none", "new", "finished"}


def test_a_moved_study_finds_its_scan(study, tmp_path):
    moved = shutil.move(tmp_path / "study", tmp_path / "moved")
    assert scan_paths(Case.open(moved / "out/cases/a"))[0].samefile(moved / "a.nii.gz")


def test_copied_scans_travel_with_the_folder(study, tmp_path):
    study.score(copy_scans=True)
    moved = shutil.move(study.out, tmp_path / "moved")
    study.scan.unlink()
    assert scan_paths(Case.open(moved / "cases/a")) == [moved / "cases/a/scan.nrrd"]


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "Update"), ({"members": 1}, "damaged")]
)
def test_a_newer_or_damaged_result_is_refused(study, change, cause):
    path = study.case / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(StorageError, match=cause):
        Case.open(study.case)
    if cause == "damaged":
        assert read_worklist(study.out)[0].status == "failed"


def test_scoring_a_cases_own_copy_of_its_scan_keeps_the_copy(study, tiny_model):
    before = study.score(copy_scans=True)[0]
    study.scan.unlink()
    (study.out / "again.csv").write_text("case,image\na,cases/a/scan.nrrd\n")
    assert score(study.out / "again.csv", model=tiny_model, out=study.out)[0].hc == before.hc
    assert scan_paths(Case.open(study.case)) == [study.case / "scan.nrrd"]


def test_another_scan_of_the_same_name_never_replaces_a_case(study, tiny_model, tmp_path):
    before = Case.open(study.case).result
    other = write_scan(tmp_path / "south" / "a.nii.gz", phantom(seed=1))
    assert score(other, model=tiny_model, out=study.out)[0].case == "south_a"
    assert Case.open(study.case).result == before
    score([study.scan, other], model=tiny_model, out=study.out)
    assert {entry.case for entry in read_worklist(study.out)} == {"a", "south_a"}
