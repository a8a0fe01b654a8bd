"""What was on screen at Accept is what is exported, however the reviewer got there."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

from holistic_consistency import export
from holistic_consistency.core.errors import InputError
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.review.questions import UnsavedEditsError
from support import results
from support.scenes import paint

FAR, CORNER = np.s_[17:19, 26:29, 30:34], np.s_[0:2, 0:2, 0:2]


@pytest.fixture
def out(tmp_path):
    results.write_result(tmp_path / "out", case="a")
    return tmp_path / "out"


@pytest.fixture
def sit_down(open_stage, out):
    def review_as(name):
        session = open_stage(name).session
        session.worklist.open_folder(out)
        session.worklist.open_case("a", anyway=True)
        return session

    return review_as


def stroke(session, box, label=2, **options):
    paint(session.edits.begin(), f"label_{label}", results.STRAIGHT, box, **options)


def exported(out):
    (row,) = export(out, out=out.parent / "masks")
    assert not row.error
    path = out.parent / "masks/a.nii.gz"
    return sitk.GetArrayFromImage(sitk.ReadImage(path)).tolist() if path.exists() else None


def scored_with(*strokes):
    labels = results.labels()
    for box, label in strokes:
        labels[box] = label
    return labels.tolist()


def test_rejecting_every_structure_leaves_nothing_to_accept(sit_down, out):
    ada = sit_down("Ada")
    for name in ada.decisions.undecided_structures:
        ada.decisions.decide("rejected", structure=name)
    with pytest.raises(InputError, match="Every structure is rejected"):
        ada.decisions.decide("accepted")
    # As format 1 stored it.
    write_decision(Case.open(out / "cases/a"), "accepted", reviewer="Ada")
    assert exported(out) is None


def test_a_rejected_structure_that_was_then_corrected_is_not_dropped(sit_down, out):
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure="kidney")
    assert ada.decisions.what_accept_stores(None).endswith("without the rejected kidney.")
    stroke(ada, FAR, 5)
    with pytest.raises(InputError, match="has changed since"):
        ada.decisions.decide("accepted")
    ada.decisions.decide("accepted", structure="kidney")
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 5))


def test_a_structure_rejected_on_an_earlier_mask_is_never_dropped_unannounced(sit_down, out):
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure="kidney")
    ada.decisions.decide("rejected")
    results.write_result(out, case="a", drawn=results.with_less_liver(3))
    ada = sit_down("Ada")
    with pytest.raises(InputError, match="has changed since"):
        ada.decisions.decide("accepted")
    ada.decisions.decide("accepted", structure="kidney")
    ada.decisions.decide("accepted")
    accepted = exported(out)
    results.write_result(out, case="a", drawn=results.with_less_liver(2))
    assert exported(out) == accepted


def test_a_structure_just_rejected_in_another_window_is_announced_first(sit_down):
    first, second = sit_down("Ada"), sit_down("Ada")
    first.decisions.decide("rejected", structure="kidney")
    with pytest.raises(InputError, match="another window"):
        second.decisions.decide("accepted")
    assert second.decisions.what_accept_stores(None).endswith("without the rejected kidney.")
    second.decisions.decide("accepted")


def test_a_partly_reviewed_case_keeps_its_edits_and_comment_until_it_is_finished(sit_down, out):
    ada = sit_down("Ada")
    stroke(ada, FAR)
    assert "export waits for" in ada.decisions.what_accept_stores("liver")
    ada.decisions.decide("accepted", structure="liver")
    ada.decisions.set_comment("kidney?")
    ada.close()
    assert exported(out) is None
    assert sit_down("Bo").decisions.comment == ""
    ada = sit_down("Ada")
    assert ada.worklist.row.to_review and ada.decisions.comment == "kidney?"
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2))
    assert sit_down("Ada").decisions.comment == ""


def test_erasing_back_to_the_scored_mask_is_an_edit(sit_down, out):
    ada = sit_down("Ada")
    stroke(ada, FAR)
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2))
    stroke(ada, FAR, erase=True)
    with pytest.raises(UnsavedEditsError):
        ada.worklist.close_folder()
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with()


def test_an_overruled_colleague_sees_what_is_exported_and_can_get_their_mask_back(sit_down, out):
    ada, bo = sit_down("Ada"), sit_down("Bo")
    stroke(bo, FAR)
    theirs = bo.decisions.decide("accepted")
    stroke(ada, CORNER)
    ada.decisions.decide("accepted")
    settled = ada.decisions.decide("accepted", settle=True)
    assert exported(out) == scored_with((CORNER, 2))
    bo = sit_down("Bo")
    assert bo.shown.decision == settled
    bo.edits.show_decision(theirs)
    bo.decisions.decide("accepted", settle=True)
    assert exported(out) == scored_with((FAR, 2))


@pytest.mark.parametrize("records_its_base", [True, False])
def test_an_old_draft_adds_to_a_newer_decision(sit_down, out, records_its_base):
    ada = sit_down("Ada")
    stroke(ada, FAR)
    stroke(ada, np.s_[5:6, 5:15, 4:14], 1, erase=True)
    ada.close()
    if not records_its_base:
        (path,) = out.glob("cases/a/drafts/*")
        arrays = dict(np.load(path))
        about = json.loads(arrays["about"].item()) | {"saved": "2026-01-01T00:00:00+00:00"}
        del about["decision"]
        np.savez(path, **arrays | {"about": np.bytes_(json.dumps(about).encode())})
    ada = sit_down("Ada")
    stroke(ada, CORNER, 1)
    ada.decisions.decide("accepted")
    ada.edits.restore_draft()
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2), (np.s_[5:6, 5:15, 4:14], 0), (CORNER, 1))


def test_an_older_window_does_not_replace_the_work_of_a_newer(sit_down, out):
    first = sit_down("Ada")
    stroke(first, FAR)
    second = sit_down("Ada")
    stroke(second, CORNER)
    second.decisions.decide("accepted")
    with pytest.raises(InputError, match="another window"):
        first.decisions.decide("accepted")
    first.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2), (CORNER, 2))


@pytest.mark.parametrize(("rejected", "kidney"), [("kidney", 1), ("organs", None)])
def test_a_rejected_region_is_not_in_the_export(sit_down, out, rejected, kidney):
    spleen = results.STRUCTURES[1]
    drawn = np.array(scored_with((FAR, 2)), np.uint8)
    results.write_result(out, case="a", structures=(*results.REGIONS, spleen), drawn=drawn)
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure=rejected)
    assert "kidney" in ada.decisions.what_accept_stores(None)
    ada.decisions.decide("accepted")
    rest = [(results.KIDNEY, kidney)] if kidney else [(results.KIDNEY, 0), (results.LIVER, 0)]
    assert exported(out) == scored_with((FAR, 2), *rest)


def test_taking_a_decision_back_restores_the_one_before_and_loses_no_edit(sit_down, out):
    ada = sit_down("Ada")
    assert not ada.decisions.can_take_back
    stroke(ada, FAR)
    ada.decisions.decide("accepted")
    stroke(ada, CORNER)
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2), (CORNER, 2))
    ada.decisions.take_back()
    assert exported(out) == scored_with((FAR, 2))
    assert ada.edits.are_unsaved and ada.edits.autosaved and not ada.decisions.can_take_back
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((FAR, 2), (CORNER, 2))


def test_rejections_that_leave_nothing_reject_the_case(sit_down, out):
    ada = sit_down("Ada")
    ada.decisions.decide("accepted")
    for name in ("liver", "kidney"):
        ada.decisions.decide("rejected", structure=name)
    assert ada.worklist.row.outcome.status == "rejected"
    assert exported(out) is None


def test_a_region_inside_a_rejected_one_is_not_accepted(sit_down, out):
    results.write_result(out, case="a", structures=results.REGIONS)
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure="organs")
    with pytest.raises(InputError, match="inside a region"):
        ada.decisions.decide("accepted", structure="kidney")


def test_accepting_each_structure_replaces_a_rejection_of_the_case(sit_down, out):
    ada = sit_down("Ada")
    ada.decisions.decide("rejected")
    stroke(ada, FAR, 1)
    for name in ada.decisions.undecided_structures:
        assert exported(out) is None
        ada.decisions.decide("accepted", structure=name)
    assert exported(out) == scored_with((FAR, 1))


def test_a_colleagues_later_edits_are_not_passed_over(sit_down, out):
    sit_down("Ada").decisions.decide("accepted")
    bo = sit_down("Bo")
    stroke(bo, FAR, 5)
    assert "colleague" in bo.decisions.what_accept_stores(None)
    bo.decisions.decide("accepted", structure="liver")
    assert bo.decisions.outcome.status == "disputed"


def test_a_rejection_holds_however_a_new_model_spells_the_structure(sit_down, out):
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure="kidney")
    ada.decisions.decide("accepted")
    ada.close()
    renamed = [Structure.of_label(one.name.title(), one.value) for one in results.STRUCTURES]
    results.write_result(out, case="a", structures=tuple(renamed))
    ada = sit_down("Ada")
    ada.decisions.decide("rejected", structure="Kidney")
    ada.decisions.decide("accepted")
    assert exported(out) == scored_with((results.KIDNEY, 0))
    ada.decisions.decide("accepted", structure="Kidney")
    assert exported(out) == scored_with()
