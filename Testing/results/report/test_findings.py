"""Findings, failing structures and drift in report.html, and its size."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from holistic_consistency.results.case import PICTURE, case_folder
from holistic_consistency.results.dismissals import set_dismissed
from holistic_consistency.results.peers import read_peers
from holistic_consistency.results.report import cohort
from holistic_consistency.results.report.trends import Failing, Trends
from support.cohorts import amend, write_balls
from support.results import finding


def page_of(out):
    cohort.write_summaries(out)
    return (out / "report.html").read_text(encoding="utf-8").partition("</style>")[2]


def test_with_no_model_it_shows_findings_as_text_and_no_score(tmp_path):
    found = (finding("beta", 0.9, text="<i>beta</i>: odd."), finding("gamma", 0.6))
    case = amend(write_balls(tmp_path, "a", 1), findings=found, source="<u>A</u>", month="2024-03")
    amend(write_balls(tmp_path, "b", 2), source="B", month="2024-04")
    set_dismissed(case, found[1], True, reviewer="Ada")
    page = page_of(tmp_path)
    assert page.count("&lt;i&gt;beta&lt;/i&gt;: odd.") == 2, "In the list, and on its card."
    for text in (
        "1 case with a serious finding",
        "Drift by source",
        "Drift by date",
        "No finding.",
    ):
        assert text in page
    for text in ("<i>", "<u>", "gamma: hole", "HC", "Nothing found", "calibration", str(tmp_path)):
        assert text not in re.sub(r'src="[^"]*"', "", page)


def test_large_pictures_leave_it_small_and_every_case_listed(tmp_path):
    for n in range(12):
        (write_balls(tmp_path, f"case{n:02}", n).folder / PICTURE).write_bytes(bytes(900_000))
    page = page_of(tmp_path)
    assert len(page) < 5e6
    assert page.count("<img") == 3
    assert all(f"case{n:02}" in page for n in range(12))


def test_a_folder_whose_cases_are_gone(tmp_path):
    write_balls(tmp_path, "a", 1)
    shutil.rmtree(case_folder(tmp_path, "a"))
    assert "0 cases" in page_of(tmp_path)


@pytest.fixture
def peer(tmp_path):
    write_balls(tmp_path, "a", 1)
    return read_peers(tmp_path)["a"]


def test_failing_structures_are_counted_in_cases(peer):
    findings = [
        [finding("beta", 0.9), finding("beta", 0.6), finding("alpha", 0.2, kind="stray")],
        [finding("beta", 0.3, kind="cut"), finding("alpha", 0.2, kind="stray")],
        [finding("alpha", 0.2, kind="stray")],
        [],
    ]
    assert Trends([peer] * 4, findings).failing() == [
        Failing("beta", 1, 2, 4, [("Hole", 1), ("Flat cut", 1)]),
        Failing("alpha", 0, 3, 4, [("Stray piece", 3)]),
    ]


def test_only_a_real_drift_is_marked(peer):
    random, peers, findings = np.random.default_rng(0), [], []
    for n in range(600):
        source, is_late = "ABCD"[n % 4], n >= 540
        ml = peer.profile.ml * random.lognormal(0, 0.1, 4) * [1, 1 + 0.3 * (source == "C"), 1, 1]
        profile = replace(peer.profile, ml=ml, score=random.normal(0.9 - 0.1 * is_late, 0.03))
        peers.append(replace(peer, profile=profile, source=source, month=f"2024-{n // 60 + 1:02}"))
        findings.append([finding("beta")] * (random.random() < (0.5 if is_late else 0.1)))
    trends = Trends(peers, findings)
    (source,) = (group for group in trends.by_source() if group.drift)
    assert source.name == "C"
    assert re.fullmatch(r"Volumes: beta \+(2[6-9]|3[0-4])%\.", *source.drift)
    (month,) = (group for group in trends.by_date() if group.drift)
    assert (month.name, month.cases) == ("2024-10", 60)
    assert [text.split()[0] for text in month.drift] == ["More", "Lower"]


def test_many_months_become_quarters(peer):
    peers = [replace(peer, month=f"{2020 + n // 12}-{n % 12 + 1:02}") for n in range(48)]
    groups = Trends([*peers, peer], [[]] * 49).by_date()
    assert [(one.name, one.cases) for one in groups[:2]] == [("Not stated", 1), ("2023 Q4", 3)]
