import os
import time

import pytest

from holistic_consistency.review import claims
from holistic_consistency.review.claims import LAPSE_SECONDS, Claims

HOUR = 3600


def claim(folder, reviewer, case):
    held = Claims(folder, reviewer)
    held.case = case
    held.renew()
    return held


def stamp(folder, shift):
    for path in (folder / "claims").iterdir():
        os.utime(path, (time.time() + shift,) * 2)


@pytest.mark.parametrize("skew", [-5 * HOUR, 0, 5 * HOUR])
def test_age_is_judged_by_the_folders_clock(tmp_path, monkeypatch, skew):
    claim(tmp_path, "Gone", "a")
    stamp(tmp_path, -2 * LAPSE_SECONDS)
    claim(tmp_path, "Ada", "b")
    claim(tmp_path, "bo", "c")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + skew)
    assert claim(tmp_path, "Bo", None).of_others() == {"b": "Ada"}


@pytest.mark.parametrize("skew", [-5 * HOUR, 5 * HOUR])
def test_where_each_machine_stamps_its_files_a_claim_lives_while_renewed(
    tmp_path, monkeypatch, skew
):
    ada, bo = claim(tmp_path, "Ada", "a"), claim(tmp_path, "Bo", None)
    stamp(tmp_path, skew)
    bo.of_others()
    ada.renew()
    stamp(tmp_path, skew)
    assert bo.of_others() == {"a": "Ada"}
    monkeypatch.setattr(claims, "monotonic", lambda: time.monotonic() + LAPSE_SECONDS)
    assert bo.of_others() == {}


def test_a_damaged_claim_is_passed_over(tmp_path):
    claim(tmp_path, "Ada", "a")
    (tmp_path / "claims" / "other.json").write_text("{")
    assert claim(tmp_path, "Bo", None).of_others() == {"a": "Ada"}
