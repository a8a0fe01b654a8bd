"""A dismissal holds for everyone, for as long as the mask is the same."""

from holistic_consistency.results.dismissals import DISMISSALS, dismissed_in, set_dismissed
from support.results import finding, with_less_liver, write_result

HOLE, STRAY = finding(kind="hole"), finding(kind="stray")


def standing(case):
    return dismissed_in(case.home, case.result.mask_key)


def test_the_last_word_holds_whoever_had_it(tmp_path):
    case = write_result(tmp_path, findings=[HOLE, STRAY])
    assert standing(case) == set()
    for one in (HOLE, STRAY):
        set_dismissed(case, one, True, reviewer="Ada")
    set_dismissed(case, HOLE, False, reviewer="Bob")
    assert standing(case) == {STRAY.key}


def test_it_survives_scoring_again_but_not_for_another_mask(tmp_path):
    set_dismissed(write_result(tmp_path, findings=[HOLE]), HOLE, True, reviewer="Ada")
    assert standing(write_result(tmp_path, findings=[HOLE])) == {HOLE.key}
    assert standing(write_result(tmp_path, drawn=with_less_liver(3), findings=[HOLE])) == set()
    assert standing(write_result(tmp_path, findings=[HOLE])) == {HOLE.key}


def test_a_damaged_dismissal_hides_nothing_and_spoils_no_other(tmp_path):
    case = write_result(tmp_path, findings=[HOLE, STRAY])
    set_dismissed(case, HOLE, True, reviewer="Ada")
    next((case.home / DISMISSALS).iterdir()).write_text("{")
    set_dismissed(case, STRAY, True, reviewer="Ada")
    assert standing(case) == {STRAY.key}
