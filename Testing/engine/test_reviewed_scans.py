"""A correction belongs to its scan, whatever is scored into its folder afterwards."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from holistic_consistency import Settings, export, score
from holistic_consistency.engine.cohort import running
from holistic_consistency.images.mask import Mask
from holistic_consistency.results import replacing
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.outcome import outcome_of
from holistic_consistency.results.segments import segments_of
from holistic_consistency.review.edits import edits_between
from holistic_consistency.review.shared_worklist import SharedWorklist
from support.predictors import load_once
from support.scans import phantom, write_scan

# With an orientation given, no time goes into trials to find it.
AS_STORED = Settings(orientation="LPS")


class Study:
    def __init__(self, folder, model):
        self.folder, self.model, self.out = folder, model, folder / "out"
        self.scan = write_scan(folder / "study/ct.nii", phantom(seed=0))
        self.exports = 0

    def score(self, scans=None, **options):
        options = {"model": self.model, "out": self.out, "settings": AS_STORED} | options
        return {entry.case: entry.status for entry in score(scans or self.scan, **options)}

    def other_model(self):
        for threshold in (100, 110):
            labels = 3 * (phantom() > threshold).astype(np.uint8)
            write_scan(self.folder / f"folds/{threshold}/ct.nii", labels)
        return f"masks:{self.folder / 'folds'}"

    def open(self, case="ct"):
        return Case.open(self.out / "cases" / case)

    def correct(self, verdict="accepted", reviewer="Ada", corner=2):
        case = self.open()
        mask, grid = case.read_mask()
        labels = mask.to_labels().copy()
        labels[:corner, :corner, :corner] = mask.structures[0].value
        drawn = segments_of(Mask.from_labels(labels, mask.structures))
        edits = edits_between(mask, grid, drawn)
        assert write_decision(case, verdict, reviewer=reviewer, edits=edits).edited
        return labels

    def exported(self, **options):
        self.exports += 1
        to = self.folder / f"export{self.exports}"
        rows = [row for row in export(self.out, out=to, **options) if row.file]
        return {row.case: sitk.GetArrayFromImage(sitk.ReadImage(to / row.file)) for row in rows}

    def exports_only(self, labels, case="ct"):
        exported = self.exported()
        return list(exported) == [case] and np.array_equal(exported[case], labels)


@pytest.fixture
def study(tmp_path, tiny_model, monkeypatch):
    load_once(monkeypatch, tiny_model)
    made = Study(tmp_path, tiny_model)
    assert made.score() == {"ct": "scored"}
    return made


@pytest.mark.parametrize("edited", [True, False])
def test_an_accepted_mask_stands_through_new_models_until_a_human_replaces_it(study, edited):
    if edited:
        labels = study.correct()
    else:
        labels = study.open().read_mask()[0].to_labels()
        write_decision(study.open(), "accepted", reviewer="Ada")
    study.score(model=study.other_model())
    study.score(model=study.other_model(), force=True)
    assert not np.array_equal(study.open().read_mask()[0].to_labels(), labels)
    assert outcome_of(study.open()).is_carried_over
    assert study.exports_only(labels)
    assert study.exports_only(study.correct(corner=3))


def test_a_rejected_mask_says_nothing_of_the_next(study):
    write_decision(study.open(), "rejected", reviewer="Ada")
    study.score(model=study.other_model())
    assert outcome_of(study.open()).status == "earlier mask"


def test_a_new_model_settles_no_dispute(study):
    write_decision(study.open(), "rejected", reviewer="Ada")
    write_decision(study.open(), "accepted", reviewer="Bo")
    study.score(model=study.other_model())
    assert outcome_of(study.open()).status == "disputed"
    assert not study.exported()


def test_going_back_to_a_model_revives_no_acceptance_that_was_withdrawn(study):
    write_decision(study.open(), "accepted", reviewer="Ada")
    study.score(model=study.other_model())
    write_decision(study.open(), "rejected", reviewer="Ada")
    study.score()
    assert not study.exported()


def test_a_colleague_who_accepts_the_new_mask_disputes_the_old(study):
    write_decision(study.open(), "accepted", reviewer="Ada")
    study.score(model=study.other_model())
    write_decision(study.open(), "accepted", reviewer="Bo")
    assert outcome_of(study.open()).status == "disputed"


@pytest.mark.parametrize("place", ["study/ct.nii", "next/ct.nii", "next/CT.nii"])
def test_another_scan_of_that_name_gets_a_case_of_its_own(study, place):
    labels = study.correct()
    moved = shutil.move(study.scan.parent, study.folder / "archive") / "ct.nii"
    other = write_scan(study.folder / place, phantom(seed=1))
    for _ in range(2):
        assert study.score(other) == {f"{other.parent.name}_{other.stem}": "scored"}
        assert study.score(moved) == {"ct": "scored"}
    assert study.exports_only(labels)


def test_a_case_named_after_its_folder_follows_its_scan_out_of_it(study):
    study.correct()
    write_scan(study.scan, phantom(seed=1))
    model = study.other_model()
    assert study.score() == {"study_ct": "scored"}
    moved = shutil.move(study.scan.parent, study.folder / "archive") / "ct.nii"
    for _ in range(2):
        assert study.score(moved, model=model) == {"study_ct": "scored"}
    write_scan(moved, phantom(seed=0))
    assert study.score(moved) == {"ct": "scored"}


def test_a_scan_is_known_in_another_file_format(study):
    labels = study.correct()
    sitk.WriteImage(sitk.ReadImage(study.scan), packed := study.folder / "ct.nii.gz")
    assert study.score(packed) == {"ct": "scored"}
    assert study.exports_only(labels)


def test_identical_scans_under_other_names_are_separate_cases(study):
    labels = study.correct()
    twin = shutil.copy(study.scan, study.scan.with_name("twin.nii"))
    assert study.score(twin) == {"twin": "scored"}
    assert outcome_of(study.open("twin")).status == "unreviewed"
    assert study.exports_only(labels)


def test_a_run_that_loses_its_name_to_another_takes_a_new_one(study, monkeypatch):
    first, second = (write_scan(study.folder / f"{n}/new.nii", phantom(seed=n)) for n in (1, 2))
    real = running.score_resumably

    def after_the_other_run(*arguments):
        monkeypatch.setattr(running, "score_resumably", real)
        assert study.score(first) == {"new": "scored"}
        real(*arguments)

    monkeypatch.setattr(running, "score_resumably", after_the_other_run)
    assert study.score(second) == {"2_new": "scored"}
    paths = [study.open(case).result.scan.original_paths[0] for case in ("new", "2_new")]
    assert paths == [str(first.resolve()), str(second.resolve())]


def test_a_failed_run_takes_nothing_away(study):
    labels = study.correct()
    (listing := study.folder / "list.csv").write_text("image\nstudy/ct.nii\n")
    away = shutil.move(study.scan.parent, study.folder / "away")
    for _ in range(2):
        assert study.score(listing) == {"ct": "failed"}
    assert study.exports_only(labels)
    (row,) = SharedWorklist(study.out, "Ada").rows
    assert (row.status_text, row.can_open) == ("Failed, accepted", True)
    shutil.move(away, study.scan.parent)
    assert study.score(listing) == {"ct": "scored"}
    assert study.exports_only(labels)


def test_a_mask_is_never_exported_with_the_scan_that_replaced_its_own(study):
    study.correct()
    assert list(study.exported(format="nnunet")) == ["ct"]
    write_scan(study.scan, phantom(seed=1))
    assert not study.exported(format="nnunet")
    study.score()
    assert not study.exported(format="nnunet")
    assert not list(study.folder.glob("export3/imagesTr/*"))


def test_a_correction_that_format_1_let_another_scan_displace_comes_back(study, monkeypatch):
    labels, held = study.correct(), study.open().result.scan.sha256
    other = write_scan(study.folder / "next/ct.nii", phantom(seed=1))
    with monkeypatch.context() as old:
        old.setattr(running, "with_distinct_names", lambda cases, *_: cases)
        old.setattr(replacing, "may_replace", lambda *_: True)
        study.score(other)
    assert study.exports_only(labels, f"ct_{held[:8]}")
    assert outcome_of(study.open()).decision is None
