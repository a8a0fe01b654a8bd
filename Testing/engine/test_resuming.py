"""Running `score` again."""

import json
import os
import shutil

import numpy as np
import pytest

from holistic_consistency import Settings, score
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.cohort.case_names import with_distinct_names
from holistic_consistency.engine.cohort.scoring import score_cohort
from holistic_consistency.engine.inputs import fingerprints
from holistic_consistency.models.reference import ModelReference
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.outcome import latest_decision
from holistic_consistency.scoring import other_scores
from support.command_line import run_command
from support.dicom_series import write_series
from support.results import scan_paths
from support.scans import phantom, write_scan

# With an orientation given, no time goes into trials to find it.
AS_STORED = Settings(orientation="LPS")


def runs(out):
    return {
        p.parent.name: json.loads(p.read_text())["run"] for p in out.glob("cases/*/result.json")
    }


def redone(out, action):
    before = runs(out)
    action()
    return {name for name, run in runs(out).items() if run != before.get(name)}


def overwrite_in_disguise(path, content):
    before = path.stat()
    assert len(content) == before.st_size and content != path.read_bytes()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def labels(threshold):
    return (phantom() > threshold).astype(np.uint8)


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """Files count as old at once, so that the quick check is the one under test."""
    monkeypatch.setattr(fingerprints, "SETTLED_SECONDS", -1)


@pytest.fixture
def study(tmp_path):
    """Its members are masks, which are quick to score."""

    class Study:
        scans, out, folds = tmp_path / "scans", tmp_path / "out", tmp_path / "folds"

        def again(self, inputs=None, masks=None, **settings):
            options = {"model": f"masks:{self.folds}", "out": self.out, "masks": masks}
            options["settings"] = Settings(**settings)
            return redone(self.out, lambda: score(inputs or self.scans, **options))

        def open(self, case):
            return Case.open(self.out / "cases" / case)

    made = Study()
    for seed, case in enumerate("ab"):
        write_scan(made.scans / f"{case}.nii", phantom(seed=seed))
        for threshold in (100, 110):
            write_scan(made.folds / str(threshold) / f"{case}.nii", labels(threshold))
    assert made.again() == {"a", "b"}
    return made


def test_the_command_skips_what_is_finished_and_says_so(tiny_model, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    write_scan(scans / "good.nii")
    write_scan(scans / "bad.nii", phantom() * 0)
    model = shutil.copytree(tiny_model, tmp_path / "model")
    words = ("score", scans, "--model", model, "--out", out)
    assert run_command(*words).status == 1
    first = runs(out)
    write_scan(scans / "bad.nii", phantom(seed=1))
    done = run_command(*words, "--device", "cpu")
    assert (done.status, runs(out)["good"]) == (0, first["good"])
    assert "Skipped 1 finished case, with 1 left" in done.out
    assert "good" in done.out
    assert redone(out, lambda: run_command(*words, "--force")) == {"good", "bad"}

    moved = (*words[:3], model.rename(tmp_path / "moved"), *words[4:])
    assert not redone(out, lambda: run_command(*moved))
    with (moved[3] / "dataset.json").open("a") as file:
        file.write(" ")
    assert redone(out, lambda: run_command(*moved)) == {"good", "bad"}


def interrupted(study, progress):
    """What the user is told by a run that `progress` stops."""
    cases, said = [ScanInput(name, (study.scans / f"{name}.nii",)) for name in "ab"], []
    model = ModelReference("masks", str(study.folds))
    with pytest.raises(KeyboardInterrupt):
        score_cohort(cases, model, study.out, Settings(), progress=progress, tell=said.append)
    return said


def test_ctrl_c_keeps_and_lists_what_is_finished(study):
    shutil.rmtree(study.out)

    def press(fraction, message):
        if message.startswith("b: "):
            raise KeyboardInterrupt

    said = interrupted(study, press)
    assert said[-1].startswith("Stopped.")
    assert "\na,scored," in (study.out / "worklist.csv").read_text(encoding="utf-8")
    assert study.again() == {"b"}


def test_a_run_that_is_cut_short_passes_no_old_result_off_as_new(study):
    summaries, left_by_a_kill = [study.out / "worklist.csv", study.out / "report.html"], []
    for seed, name in enumerate("ab", start=5):
        write_scan(study.scans / f"{name}.nii", phantom(seed=seed))

    def press(fraction, message):
        if message.startswith("b: "):
            left_by_a_kill.extend(path for path in summaries if path.exists())
            raise KeyboardInterrupt

    said = interrupted(study, press)
    assert not left_by_a_kill
    assert all(path.exists() for path in summaries)
    assert "still listed for 1 case that this run was to score again, such as b." in said[-2]


def test_unchanged_files_are_not_read(study, monkeypatch):
    os.utime(study.scans / "a.nii", (1, 1))
    assert not study.again()
    if os.name != "nt":
        monkeypatch.setattr(fingerprints.InputFiles, "content", None)
        assert not study.again()


def test_a_file_that_was_just_written_is_not_judged_by_its_times(study, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLED_SECONDS", 3600)
    assert fingerprints.InputFiles(ScanInput("a", (study.scans / "a.nii",))).stamp() is None


def test_moved_scans_are_kept_and_found(study, tmp_path):
    study.scans = study.scans.rename(tmp_path / "elsewhere")
    study.folds = study.folds.rename(tmp_path / "other folds")
    assert not study.again()
    assert scan_paths(study.open("a"))[0].samefile(study.scans / "a.nii")


def test_other_content_of_the_same_name_size_and_time_is_scored(study):
    judged = write_decision(study.open("a"), "accepted")
    overwrite_in_disguise(study.scans / "a.nii", (study.scans / "b.nii").read_bytes())
    assert study.again() == {"scans_a"}
    assert latest_decision(study.open("a")) == judged
    overwrite_in_disguise(study.folds / "100/b.nii", (study.folds / "110/b.nii").read_bytes())
    assert study.again() == {"b"}


def test_a_given_mask_counts(study, tmp_path):
    masks = shutil.copytree(study.folds / "100", tmp_path / "masks")
    assert study.again(masks=masks) == {"a", "b"}
    overwrite_in_disguise(masks / "b.nii", (study.folds / "110/b.nii").read_bytes())
    assert study.again(masks=masks, mask_source="Vendor") == {"b"}
    assert study.open("a").result.settings["mask_source"] == "Vendor"
    assert study.again() == {"a", "b"}


def test_settings_recipe_and_region_count_and_decisions_stay(study, monkeypatch):
    decision = write_decision(study.open("a"), "accepted")
    assert study.again(copy_scans=True) == {"a", "b"}
    assert not study.again(copy_scans=True)
    monkeypatch.setattr(other_scores, "RECIPE", other_scores.RECIPE + 1)
    assert study.again(copy_scans=True) == {"a", "b"}
    assert latest_decision(study.open("a")).id == decision.id

    def score_within(region):
        case = ScanInput("a", (study.scans / "a.nii",), region=region)
        arguments = [case], ModelReference("masks", str(study.folds)), study.out, Settings()
        return redone(study.out, lambda: score_cohort(*arguments))

    assert score_within(None) == {"a"}
    assert score_within(((0, 16),) * 3) == {"a"}
    assert not score_within(((0, 16),) * 3)


def test_a_lost_or_cut_file_is_made_again(study):
    next((study.out / "cases/a/members").iterdir()).unlink()
    (study.out / "cases/b/doubt.nrrd").write_bytes(b"NRRD")
    assert study.again() == {"a", "b"}


def test_subject_and_source_change_with_no_new_run(study, tmp_path):
    (tmp_path / "list.csv").write_text("image,subject,source\nscans/a.nii,s1,north\n")
    assert not study.again(tmp_path / "list.csv")
    assert (study.open("a").result.subject, study.open("a").result.source) == ("s1", "north")


@pytest.mark.parametrize("header", ["a.mhd", "a.nhdr"])
def test_voxels_beside_a_header_count(study, tmp_path, header):
    shutil.rmtree(study.scans)
    scan = write_scan(tmp_path / "detached" / header)
    assert study.again(scan) == {"a"}
    assert not study.again(scan)
    overwrite_in_disguise(scan.with_suffix(".raw"), phantom(seed=5).tobytes())
    assert study.again(scan) == {"a"}


def test_a_dicom_series_counts_by_its_slices(tiny_model, tmp_path):
    folder, out = tmp_path / "ct", tmp_path / "out"
    write_series(folder)

    def again():
        return redone(out, lambda: score(folder, model=tiny_model, out=out, settings=AS_STORED))

    assert again() == {"ct"}
    first = min(folder.iterdir())
    first = first.rename(folder / "renamed.dcm")
    (folder / "notes.txt").write_text("Seen.")
    assert not again()
    overwrite_in_disguise(first, first.read_bytes()[:-2] + b"\x07\x01")
    assert again() == {"ct"}


def test_many_scans_of_one_name_keep_their_cases(tiny_model, tmp_path, monkeypatch):
    scans = [write_scan(tmp_path / f"p{n}/ct/scan.nii", phantom(seed=n)) for n in range(4)]
    out = tmp_path / "out"
    score(scans, model=tiny_model, out=out, settings=AS_STORED)
    opened, real = [], Case.open
    monkeypatch.setattr(Case, "open", lambda folder: opened.append(folder) or real(folder))
    named = with_distinct_names([ScanInput("scan", (scan,)) for scan in scans[::-1]], out)
    assert [case.name for case in named] == ["ct_scan_4", "ct_scan_3", "ct_scan_2", "ct_scan"]
    assert len(opened) == len(set(opened))
