"""What the session does for every front end: its questions, pages, hand-overs and one poll."""

import numpy as np
import pytest

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.review import display
from holistic_consistency.review.parts import worklist
from holistic_consistency.review.questions import Question
from holistic_consistency.review.scene import autosave
from support import results
from support.scenes import paint


@pytest.fixture
def out(tmp_path):
    return results.write_cohort(tmp_path / "cohort")


def stroke(session):
    paint(session.edits.begin(), "label_2", results.STRAIGHT, np.s_[0:2, 0:2, 0:2])


def answers_to(action):
    with pytest.raises(Question) as raised:
        action()
    return {answer.title: answer.arguments for answer in raised.value.answers}


def test_each_question_brings_the_answers_with_which_its_action_goes_on(open_stage, session, out):
    colleague = open_stage("Bo").session
    for one, case in ((colleague, "worst"), (session, "best")):
        one.worklist.open_folder(out)
        one.worklist.open_case(case)
    stroke(session)
    assert list(answers_to(session.edits.discard)) == ["Discard edits"]

    anyway = answers_to(lambda: session.worklist.choose("worst"))["Open anyway"]
    leaving = answers_to(lambda: session.worklist.choose("worst", **anyway))
    assert list(leaving) == ["Keep as a draft", "Discard edits"]
    assert session.worklist.case == "best" and session.edits.are_unsaved
    session.worklist.choose("worst", **anyway, **leaving["Keep as a draft"])

    session.worklist.choose("best")
    (yes,) = answers_to(session.edits.discard_draft).values()
    assert session.edits.draft
    session.edits.discard_draft(**yes)
    assert not list(out.glob("cases/best/drafts/*"))


def test_edits_on_a_case_of_no_worklist_cannot_be_left_as_a_draft(session, out):
    session.shown.open_case(out / "cases/best")
    stroke(session)
    offered = answers_to(lambda: session.worklist.open_folder(out, resume=True, unsaved="keep"))
    assert list(offered) == ["Discard edits"] and session.edits.are_unsaved


def test_a_case_of_no_worklist_is_decided_and_taken_back_in_the_same_way(session, out):
    session.shown.open_case(out / "cases/best")
    stroke(session)
    session.decisions.set_comment("a speck")
    session.decisions.decide("rejected", comment="a speck")
    assert session.decisions.comment == "" and "Rejected" in session.decisions.standing
    session.decisions.take_back()
    assert session.decisions.comment == "a speck" and session.edits.are_unsaved
    session.set_reviewer("")
    with pytest.raises(InputError, match="your name"):
        session.decisions.decide("accepted")
    assert read_decisions(out / "cases/best") == []


def test_the_page_goes_with_the_open_case_and_starts_anew_with_a_query(session, out, monkeypatch):
    for module in (display, worklist):
        monkeypatch.setattr(module, "PAGE_ROWS", 2)

    def listed():
        return [row.case for row in session.worklist.page.rows]

    session.worklist.open_folder(out)
    session.worklist.open_case("middle")
    assert listed() == ["worst", "middle"]
    session.worklist.turn_to_page(9)
    assert (listed(), session.worklist.page.start) == (["best"], 4)
    session.worklist.change_query(order="name")
    assert listed() == ["best", "broken"]


def test_nobody_inherits_anothers_edits(session, out):
    assert session.hand_over("Ada", out) is None
    case = session.worklist.case
    stroke(session)
    session.hand_over("ada", out)
    assert session.edits.are_unsaved
    session.hand_over("Bo", out)
    assert session.worklist.case == case
    assert not (session.edits.are_unsaved or session.edits.draft)
    session.hand_over("Ada", out)
    assert session.edits.draft.can_restore


def test_a_fault_elsewhere_in_a_poll_does_not_stop_the_autosave(session, out, monkeypatch):
    monkeypatch.setattr(autosave, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(session.run, "poll", lambda: 1 / 0)
    session.shown.open_case(out / "cases/best")
    stroke(session)
    assert not session.edits.autosaved
    with pytest.raises(ZeroDivisionError):
        session.poll()
    assert session.edits.autosaved and list(out.glob("cases/best/drafts/*.npz"))
