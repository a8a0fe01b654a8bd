"""A case's place in the worklist."""

import numpy as np

from holistic_consistency.scoring.findings.order import rank_score
from support.results import finding


def scores(combined):
    return {"hc": 0.9, "combined": combined, "hc_models": 0.97}


def test_a_serious_finding_outweighs_better_scores_and_a_minor_one_does_not():
    clean = rank_score(scores(0.902), [])
    for combined in (0.889, 0.92, 1.0):
        assert rank_score(scores(combined), [finding(severity=0.1), finding(severity=0.5)]) < clean
    assert rank_score(scores(0.92), [finding(severity=0.49)]) > clean


def test_with_no_scores_the_findings_order_and_a_repeat_comes_after_any_fault():
    cases = [[finding(severity=severity)] for severity in np.linspace(1, 0, 21)]
    cases += [[finding(None, 1.0, kind="repeat")], []]
    ranks = [rank_score({"hc": None}, findings) for findings in cases]
    assert (np.diff([0, *ranks]) > 0).all()
    assert ranks[-1] == 1


def test_hc_stands_in_for_a_missing_combined_score_and_zero_is_a_score():
    assert rank_score({"hc": 0.7, "combined": None}, []) == 0.7
    assert rank_score({"hc": 0.7, "combined": 0.0}, []) == 0
