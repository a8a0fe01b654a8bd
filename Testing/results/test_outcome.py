import json

import pytest

from holistic_consistency.results import decisions
from holistic_consistency.results.decisions import write_decision
from holistic_consistency.results.outcome import describe_outcome, outcome_of
from holistic_consistency.results.segments import segments_of
from holistic_consistency.review.edits import edits_between
from support.results import STRUCTURES, with_less_liver, write_result


@pytest.fixture
def case(tmp_path):
    return write_result(tmp_path)


def decide(case, steps):
    """ "Ada+" accepts, "Ada-cyst" rejects the cyst, and a final "*" adds edits to the liver."""
    scored, grid = case.read_mask()
    edits = edits_between(scored, grid, segments_of(scored.arranged_alike(with_less_liver(1))))
    written = []
    for step in steps.split():
        sign, verdict = ("+", "accepted") if "+" in step else ("-", "rejected")
        reviewer, structure = step.rstrip("*").split(sign)
        scope = {"structure": structure or None, "edits": edits if "*" in step else None}
        written.append(write_decision(case, verdict, reviewer=reviewer, **scope))
    return written


@pytest.mark.parametrize(
    ("steps", "status", "rejected", "holder"),
    [
        ("", "unreviewed", (), None),
        ("Ada+liver", "partly reviewed", (), 0),
        ("Ada- ADA+*", "accepted", (), 1),
        ("Ada-cyst Ada+", "accepted", ("cyst",), 1),
        ("Ada-cyst Ada+ Ada+cyst", "accepted", (), 2),
        ("Ada-cyst Ada+liver Ada+kidney", "accepted", ("cyst",), 2),
        ("Ada-cyst Ada-liver Ada-kidney", "rejected", ("cyst", "kidney", "liver"), 2),
        ("Ada+* Bo+*", "accepted", (), 1),
        ("Ada+* Bo+kidney", "accepted", (), 0),
        ("Ada-* Bo-", "rejected", (), 1),
        ("Ada+ Bo-", "disputed", (), 1),
        ("Ada+ Bo+*", "disputed", (), 1),
        ("Ada+ Bo+liver*", "disputed", (), 0),
        ("Ada+ Bo-cyst Bo+", "disputed", ("cyst",), 2),
        ("Ada+ Bo- Ada-", "rejected", (), 2),
    ],
)
def test_decisions_add_up(case, steps, status, rejected, holder):
    written = decide(case, steps)
    outcome = outcome_of(case)
    assert (outcome.status, outcome.rejected_structures) == (status, rejected)
    assert outcome.decision == (None if holder is None else written[holder])


def test_a_dispute_is_put_in_words(case):
    decide(case, "Ada+ Bo-cyst")
    words = 'Disputed. "cyst" was accepted by Ada and rejected by Bo.'
    assert describe_outcome(outcome_of(case)) == words


def test_a_revision_counts_even_from_a_slow_clock(case, monkeypatch):
    decide(case, "Ada+")
    monkeypatch.setattr(decisions, "now", lambda: "2001-01-01T00:00:00.000+00:00")
    decide(case, "Ada-")
    assert outcome_of(case).status == "rejected"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, "rejected"),
        ({"empty": False}, "earlier mask"),
        ({"structures": STRUCTURES[:3]}, "earlier mask"),
    ],
)
def test_a_rejection_outlives_a_new_run_only_on_the_same_mask(tmp_path, change, status):
    decide(write_result(tmp_path, empty=True), "Ada-")
    assert outcome_of(write_result(tmp_path, **{"empty": True} | change)).status == status


@pytest.mark.parametrize(
    "damage", [None, {"verdict": "fine"}, {"number": "2"}, {"reviewer": None}, {"format": 99}]
)
def test_a_damaged_decision_is_named_and_hides_no_other(case, damage):
    kept, lost = decide(case, "Ada+ Bo-")
    path = case.folder / "decisions" / f"{lost.id}.json"
    text = path.read_text()
    path.write_text(json.dumps(json.loads(text) | damage) if damage else text[:40])
    outcome = outcome_of(case)
    assert outcome.decision == kept
    assert lost.id in describe_outcome(outcome)
