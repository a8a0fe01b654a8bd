"""Reading the next case ahead, and what can happen while an action waits for files."""

import gc
import threading
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from holistic_consistency.core.errors import StorageError
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.results.case import SCAN_COPY, Case
from holistic_consistency.results.decisions import read_decisions, write_decision
from holistic_consistency.results.scans import ScanFinder, ScanMissingError
from holistic_consistency.results.writing import write_result_file
from holistic_consistency.review import background
from holistic_consistency.review.scene import editing, workbench
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.nodes import nodes_of_class
from support import results
from support.guided import drawn, settle
from support.results import STRAIGHT
from support.scenes import paint

FAR, FARTHER = np.s_[17:19, 26:29, 30:34], np.s_[0:1, 26:29, 30:34]


@pytest.fixture
def review(bench, tmp_path):
    """At case "a", with "b" read ahead."""
    for name, lost in (("a", 3), ("b", 2), ("c", 1)):
        results.write_result(tmp_path, case=name, drawn=results.with_less_liver(lost))
    review = CohortReview(bench, reviewer="Ada")
    review.open_folder(tmp_path)
    review.resume()
    assert review.case == "a"
    read_ahead(review)
    yield review
    review.close()


def read_ahead(review):
    for _ in range(2):
        background.let_run(None)
        review.tick()
    background.let_run(None)


def during(bench, monkeypatch, module, name, mishap):
    """`module.name` is held up, in its thread, until `mishap` has happened in a turn."""
    happened, work = threading.Event(), getattr(module, name)
    is_waiting = threading.Event()

    def held_up(*given, **named):
        is_waiting.set()
        assert happened.wait(30)
        return work(*given, **named)

    def turn():
        if is_waiting.is_set() and not happened.is_set():
            try:
                mishap()
            finally:
                happened.set()

    monkeypatch.setattr(module, name, held_up)
    return bench.giving_turns(turn)


def test_the_next_case_opens_without_reading_its_arrays(review, monkeypatch):
    for name in ("read_mask", "read_heatmap", "read_member"):
        monkeypatch.delattr(Case, name)
    assert review.next_case()
    assert review.workbench.result.case == "b"
    assert review.workbench.opened.live.result().result.case == "b"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_case_that_was_left_frees_its_arrays_at_once(stage, bench, case, is_damaged):
    if is_damaged:
        (case.folder / "doubt.nrrd").write_text("")
    guide, masks, read_mask = Guide(stage.scene, bench), [], Case.read_mask

    def noted(stored):
        mask, grid = read_mask(stored)
        masks.append(weakref.ref(mask))
        return mask, grid

    gc.disable()
    try:
        with mock.patch.object(Case, "read_mask", noted):
            bench.open_case(case.folder)
            settle(guide)
        bench.close_case()
        assert [mask() for mask in masks] == [None]
    finally:
        gc.enable()
        guide.close()


def test_another_case_than_the_one_read_ahead_shows_its_own_mask(review):
    review.open_case("c")
    liver = drawn(review.workbench.begin_editing(), STRAIGHT)["liver"]
    assert np.array_equal(liver, results.with_less_liver(1) == 1)


def test_a_case_that_was_scored_again_since_shows_its_new_run(review, tmp_path):
    again = results.write_result(tmp_path, case="b", drawn=results.with_less_liver(4))
    review.open_case("b")
    assert review.workbench.result.run == again.result.run
    liver = drawn(review.workbench.begin_editing(), STRAIGHT)["liver"]
    assert np.array_equal(liver, results.with_less_liver(4) == 1)


def test_a_colleagues_decision_since_is_heeded(review, tmp_path):
    decision = write_decision(Case.open(tmp_path / "cases/b"), "rejected", reviewer="Bo")
    review.open_case("b")
    assert review.workbench.decision == decision


def test_a_scan_that_was_replaced_since_is_refused(bench, tmp_path):
    case, path, scans = results.write_result(tmp_path), tmp_path / "ct.nrrd", ScanFinder()
    (case.folder / SCAN_COPY).rename(path)
    record = replace(case.result.scan, relative_paths=(), absolute_paths=(str(path),))
    write_result_file(case.folder, replace(case.result, scan=record))
    bench.read_ahead(case.folder, scans)
    background.let_run(None)
    write_image(path, results.scan()[:, ::2], STRAIGHT.cropped(np.s_[:, :15, :]))
    with pytest.raises(ScanMissingError, match="not the scan that was scored"):
        bench.open_case(case.folder, scans=scans)


def test_a_stroke_while_a_decision_is_stored_stays_unsaved(review, bench, monkeypatch):
    copy = bench.begin_editing()
    paint(copy, "label_2", STRAIGHT, FAR)

    def stroke():
        assert bench.decision is None
        paint(copy, "label_2", STRAIGHT, FARTHER)

    with during(bench, monkeypatch, workbench, "write_decision", stroke):
        assert review.decide("accepted").changed_voxels == {"spleen": 24}
    assert review.case == "a"
    assert "is stored" in review.notice
    assert bench.may_have_unsaved_edits
    assert bench.decide("accepted").changed_voxels == {"spleen": 36}


def test_a_decision_is_stored_although_the_scene_closes(stage, review, bench, monkeypatch):
    folder = bench.folder
    paint(bench.begin_editing(), "label_2", STRAIGHT, FAR)
    with during(bench, monkeypatch, workbench, "write_decision", lambda: stage.scene.Clear(False)):
        decision = review.decide("accepted")
    assert read_decisions(folder) == [decision]
    assert decision.edited
    assert bench.result is None


def test_a_write_that_fails_in_its_thread_is_raised_and_leaves_a_draft(review, bench, monkeypatch):
    paint(bench.begin_editing(), "label_2", STRAIGHT, FAR)
    block = (bench.folder / "decisions").touch
    with (
        during(bench, monkeypatch, workbench, "write_decision", block),
        pytest.raises(StorageError),
    ):
        review.decide("accepted")
    assert (review.case, bench.decision, review.autosaved) == ("a", None, True)
    assert list(bench.folder.glob("drafts/*.npz"))


def test_a_stroke_while_another_mask_is_read_is_not_lost(review, bench, monkeypatch):
    decision = review.decide("accepted", advance=False)
    copy = bench.begin_editing()

    def stroke():
        paint(copy, "label_2", STRAIGHT, FAR)

    with (
        during(bench, monkeypatch, editing, "load_decided", stroke),
        pytest.raises(background.InterruptedActionError),
    ):
        review.show_decision(decision)
    assert bench.edit_node is copy
    assert bench.has_unsaved_edits


def test_a_heatmap_is_not_added_to_a_scene_that_has_closed(stage, review, bench, monkeypatch):
    with (
        during(bench, monkeypatch, Case, "read_heatmap", lambda: stage.scene.Clear(False)),
        pytest.raises(background.InterruptedActionError),
    ):
        bench.set_heatmap("doubt")
    assert not nodes_of_class(stage.scene, "vtkMRMLVolumeNode")
