"""The ranking figures and their intervals, against the definitions written out plainly."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from holistic_consistency.analysis.evaluation import groups
from holistic_consistency.analysis.evaluation.bootstrap import resampled_counts
from holistic_consistency.analysis.evaluation.groups import summarize
from holistic_consistency.analysis.evaluation.measured import CaseMeasurement
from holistic_consistency.analysis.evaluation.ranking import (
    METRICS,
    RankingMetrics,
    filled_in,
    risk_coverage,
)

quick = settings(max_examples=30, derandomize=True, deadline=None)
tied = st.sampled_from([0.0, 0.25, 0.5, 0.9, 1.0])


def ranking_figures(scores, dice):
    figures = RankingMetrics(dice, np.ones((len(dice), 1))).figures(scores)[:, 0]
    return dict(zip(METRICS, figures.tolist(), strict=True))


def plain_aurc(risks):
    means = np.cumsum(risks) / np.arange(1, len(risks) + 1)
    return (means[1:] + means[:-1]).sum() / 2 / len(risks)


def orders(values):
    """Every way to sort them, lowest first."""
    everyone = itertools.permutations(range(len(values)))
    return [list(order) for order in everyone if (np.diff(values[list(order)]) >= 0).all()]


def cohort(dice, subjects=None, **scores):
    return [
        CaseMeasurement(
            case=f"case{n}",
            subject=subjects[n] if subjects else None,
            dice=dice[n],
            nsd=1.0,
            scores={name: values[n] for name, values in scores.items()},
        )
        for n in range(len(dice))
    ]


def test_aurc_matches_the_published_routine():
    dice = 1 - np.array([0.1, 0.2, 0.4, 0.8])
    best, worst = ranking_figures(dice, dice), ranking_figures(-dice, dice)
    assert (best["aurc"], best["e_aurc"]) == pytest.approx((0.155208, 0), abs=1e-6)
    assert (worst["aurc"], worst["e_aurc"]) == pytest.approx((0.413542, 0.258333), abs=1e-6)
    assert ranking_figures(dice, np.full(4, 0.5))["aurc"] == pytest.approx(0.375)


@quick
@given(st.lists(st.tuples(tied, tied), min_size=3, max_size=5))
def test_a_figure_is_its_mean_over_every_order_of_the_ties(rows):
    scores, dice = np.array(rows).T
    found, by_score, by_dice = ranking_figures(scores, dice), orders(scores), orders(dice)
    assert found["aurc"] == pytest.approx(
        np.mean([plain_aurc(1 - dice[o[::-1]]) for o in by_score])
    )
    curve = risk_coverage(scores, dice)
    assert found["aurc"] == pytest.approx((curve[1:] + curve[:-1]).sum() / 2 / len(dice))
    for metric, share in (("bottom_20", 0.2), ("bottom_50", 0.5)) if np.ptp(dice) else ():
        k = round(share * len(dice))
        hits = [len({*a[:k]} & {*b[:k]}) / k for a in by_score for b in by_dice]
        assert found[metric] == pytest.approx(np.mean(hits))


@quick
@given(st.lists(st.tuples(tied, tied), min_size=6, max_size=14), st.randoms())
def test_the_order_of_rows_changes_no_figure_or_interval(rows, random):
    cases = cohort([dice for dice, _ in rows], hc=[hc for _, hc in rows])
    first, second = (
        summarize(c)["scores"]["hc"] for c in (cases, random.sample(cases, len(cases)))
    )
    for metric in METRICS:
        assert first[metric] == pytest.approx(second[metric], abs=1e-9)


def test_a_resample_counts_as_its_cases_written_out():
    random = np.random.default_rng(1)
    dice = random.random(40).round(1)
    scores = (dice + random.normal(0, 0.3, 40)).round(1)
    counts = resampled_counts([f"s{n // 2}" for n in range(40)], 10)
    assert (counts[::2] == counts[1::2]).all()
    assert len({tuple(column) for column in counts.T}) == 11
    for figures, column in zip(
        RankingMetrics(dice, counts).figures(scores).T, counts.T, strict=True
    ):
        x, y = (np.repeat(values, column.astype(int)) for values in (scores, dice))
        assert figures == pytest.approx(list(ranking_figures(x, y).values()))
        assert figures[:2] == pytest.approx([stats.spearmanr(x, y)[0], stats.pearsonr(x, y)[0]])


def test_intervals_match_scipys_and_copies_of_a_subject_add_no_certainty():
    random = np.random.default_rng(2)
    dice = random.random(60)
    hc = dice + random.normal(0, 0.3, 60)
    theirs = stats.bootstrap(
        (hc, dice),
        lambda x, y, axis: stats.pearsonr(x, y, axis=axis)[0],
        paired=True,
        method="percentile",
    ).confidence_interval
    subjects = [f"s{n}" for n in range(60)]
    for copies in (1, 4):
        cases = cohort([*dice] * copies, subjects * copies, hc=[*hc] * copies)
        ours = summarize(cases)["scores"]["hc"]["pearson"]
        assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs), abs=0.025)


def test_the_paired_test_tells_a_better_score_from_an_equal_one():
    random = np.random.default_rng(3)
    dice = random.random(80)
    hc = dice + random.normal(0, 0.5, 80)
    gaps = summarize(cohort(dice, hc=hc, same=2 * hc, ideal=dice))["differences"]
    assert gaps["same"]["hc"]["spearman"] == {"value": 0, "low": 0, "high": 0, "p": 1}
    assert gaps["ideal"]["hc"]["spearman"]["p"] < 0.01
    assert gaps["ideal"]["same"]["spearman"]["low"] > 0 > gaps["ideal"]["hc"]["aurc"]["high"]


def test_a_missing_score_ranks_worst_and_one_that_never_applies_is_left_out():
    assert filled_in(np.array([0.5, np.nan])).tolist() == [0.5, 0]
    cases = cohort([0, 0.5, 0.9], hc=[None, 0.6, 0.8], entropy=[None, -3, -1], other=[None] * 3)
    scores = summarize(cases)["scores"]
    assert list(scores) == ["hc", "entropy"]
    assert scores["entropy"]["spearman"] == {"value": 1, "low": None, "high": None}


def test_what_is_not_defined_is_none():
    constant = summarize(cohort(np.linspace(0, 1, 10), hc=[0.1] * 10))["scores"]["hc"]
    assert constant["spearman"] == constant["pearson"] == dict.fromkeys(["value", "low", "high"])
    assert constant["bottom_20"]["value"] == pytest.approx(0.2)
    few = summarize(cohort([0.1, 0.9], hc=[0.2, 0.8]))["scores"]["hc"]
    assert [few[metric]["value"] for metric in METRICS] == [None] * 6


def test_the_combined_score_is_held_against_the_best_baseline_in_every_part(monkeypatch):
    dice, *noise = np.random.default_rng(4).random((4, 40))
    others = {"hc": dice + noise[0], "soft_dice": dice + noise[1] / 2, "entropy": noise[2]}
    rows = cohort(dice, combined=2 * dice, estimated_dice=dice, **others)
    cases = [replace(row, structures={"aorta": row}) for row in rows]
    found = summarize(cases)
    monkeypatch.setattr(groups, "_MAX_DRAWS", 100)
    quickly = summarize(cases)["structures"]["aorta"]
    for group in (found, found["structures"]["aorta"], quickly):
        assert (group["lead"], group["best_baseline"]) == ("combined", "soft_dice")
        gaps = group["differences"]["combined"]
        for name, scores in others.items():
            assert gaps[name]["spearman"]["value"] == pytest.approx(
                1 - stats.spearmanr(scores, dice)[0]
            )
        assert gaps["soft_dice"]["spearman"]["low"] > 0
        assert (gaps["entropy"]["spearman"]["low"] is None) == (group is quickly)
