import json
from dataclasses import replace

import pytest

from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.summary import read_summary, write_with_summary
from holistic_consistency.review.keys import KEYS
from holistic_consistency.review.listing import Listing
from holistic_consistency.review.query import Query
from support.results import write_cohort


@pytest.fixture
def out(tmp_path):
    write_cohort(tmp_path)
    write_decision(Case.open(tmp_path / "cases" / "worst"), "rejected")
    return tmp_path


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        (Query(descending=True), "best middle worst void broken"),
        (Query("name"), "best broken middle void worst"),
        (Query("status"), "broken void middle best worst"),
        (Query("structure", structure="liver"), "void worst middle best"),
        (Query(structure="spleen"), ""),
        (Query(structure="kidney", max_score=0.5), "void"),
        (Query(status="to review"), "void middle best"),
        (Query(status="unreviewed"), "void middle best"),
        (Query(status="failed"), "broken"),
        (Query(text="ST "), "worst best"),
    ],
)
def test_rows_are_sorted_and_filtered(out, query, cases):
    rows = query.sorted(filter(query.admits, Listing(out, "").rows.values()))
    assert [row.case for row in rows] == cases.split()


def test_the_summary_spares_the_whole_result_and_says_the_same(out, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr("holistic_consistency.results.summary.Case")
        quick = Listing(out, "").rows
        # As after a copy that keeps no times.
        for path in out.glob("cases/*/result.json"):
            path.touch()
        assert Listing(out, "").rows == quick
    for path in out.glob("cases/*/result.json"):
        content = json.loads(path.read_bytes())
        del content["summary"], content["seal"]
        path.write_text(json.dumps(content))
    assert Listing(out, "").rows == quick


def test_a_changed_result_is_never_listed_from_its_summary(out):
    path = out / "cases" / "best" / "result.json"
    before = Listing(out, "").rows["best"]
    path.write_bytes(path.read_bytes().replace(b'\n "hc": 0.', b'\n "hc": 1.'))
    raised = pytest.approx(before.hc + 1)
    assert Listing(out, "").rows["best"] == replace(before, hc=raised, rank_score=raised)
    path.write_bytes(path.read_bytes()[:-200])
    assert "damaged" in Listing(out, "").rows["best"].notes


def test_a_summary_can_be_of_any_length(tmp_path):
    summary = {"structures": "Läsion\n" * 3000}
    write_with_summary(tmp_path / "result.json", summary, {"case": "a"})
    assert read_summary(tmp_path / "result.json") == summary


def test_no_key_is_one_of_slicers():
    # The Segment Editor, its Draw effect, and the slice views.
    assert not {key.letter for key in KEYS.values()} & set("QWZYI" + "AX" + "BFGRSTV")
    assert len({key.sequence for key in KEYS.values()}) == len(KEYS)


def test_a_folder_lists_the_same_where_threads_must_fetch_it(out, monkeypatch):
    advised = Listing(out, "Ada").rows
    monkeypatch.delattr("os.posix_fadvise", raising=False)
    assert Listing(out, "Ada").rows == advised
    assert not advised["broken"].can_open
