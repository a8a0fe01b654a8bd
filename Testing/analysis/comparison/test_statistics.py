"""Ranks, tests and stability, against scipy and against cases worked by hand."""

import numpy as np
import pytest
from scipy import stats

from holistic_consistency.analysis.comparison.ranking import (
    BEHIND,
    LEVEL,
    UNRANKED,
    WINNER,
    rank_models,
    ranking_stability,
)
from holistic_consistency.analysis.comparison.statistics import (
    group_tests,
    holm,
    spearman,
    wilcoxon_greater,
)


def ranked(subjects=None, **models):
    values = np.array(list(models.values()), float)
    subjects = np.arange(values.shape[1]) if subjects is None else subjects
    return rank_models("dice", "liver", list(models), values, values, subjects)


def standings(ranking):
    return {entry.model: entry.standing for entry in ranking.standings}


def test_holm_steps_down_and_never_falls():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm(np.array([0.7, 0.8])).tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(6))
def test_a_small_sample_with_ties_and_zeros_gets_scipys_exact_p(seed):
    gaps = np.random.default_rng(seed).normal(1, 2, 3 + seed).round(seed % 2)
    every_sign = stats.PermutationMethod(n_resamples=np.inf)
    expected = stats.wilcoxon(gaps, alternative="greater", method=every_sign).pvalue
    assert wilcoxon_greater(gaps) == pytest.approx(expected)


def test_every_ordered_pair_is_tested_on_the_cases_that_both_have():
    random = np.random.default_rng(0)
    base = random.uniform(0.6, 0.9, 60)
    noise = random.normal(0, 0.01, 30)
    models = {"a": base, "b": base + np.r_[noise, -0.9 * noise], "c": base - random.random(60) / 9}
    models["c"][:7] = np.nan
    ranking = ranked(**models)
    assert len(ranking.pairs) == 6
    for pair in ranking.pairs:
        both = models[pair.model], models[pair.other]
        expected = stats.wilcoxon(*both, alternative="greater", nan_policy="omit")
        assert pair.p == pytest.approx(expected.pvalue)
    clearest = min(ranking.pairs, key=lambda pair: pair.p)
    assert clearest.p_holm / clearest.p == pytest.approx(6)
    assert [entry.standing for entry in ranking.standings] == [WINNER, LEVEL, BEHIND]
    last = ranking.standings[-1]
    assert (last.cases, last.sd) == (53, pytest.approx(np.nanstd(models["c"])))


def test_a_model_gains_no_place_by_lacking_the_hard_cases():
    whole = np.linspace(0.2, 0.9, 40)
    ranking = ranked(whole=whole, partial=np.where(whole > 0.55, whole - 0.02, np.nan))
    assert standings(ranking) == {"whole": WINNER, "partial": BEHIND}
    first, second = ranking.standings
    assert first.mean < second.mean
    assert first.shared_mean > second.shared_mean


def test_a_model_that_is_significantly_beaten_does_not_win_by_its_median():
    steady = np.linspace(0.3, 0.9, 21)
    lucky = steady - 0.01
    lucky[10] += 0.015
    ranking = ranked(steady=steady, lucky=lucky)
    assert ranking.standings[0].model == "lucky"
    assert standings(ranking) == {"steady": WINNER, "lucky": BEHIND}


def test_equal_models_tie_and_strangers_are_not_ranked():
    assert set(standings(ranked(a=[0.5, 0.7], b=[0.5, 0.7])).values()) == {WINNER}
    assert set(standings(ranked(a=[0.5, np.nan], b=[np.nan, 0.7])).values()) == {UNRANKED}


def test_many_cases_of_few_subjects_prove_nothing():
    base = np.linspace(0.5, 0.9, 60)
    assert standings(ranked(a=base, b=base * 0.9))["b"] == BEHIND
    grouped = ranked(np.arange(60) // 20, a=base, b=base * 0.9)
    assert standings(grouped)["b"] == LEVEL
    assert grouped.too_few_cases


def test_groups_are_compared_in_pairs_only_after_kruskal_wallis():
    random = np.random.default_rng(1)
    groups = {name: random.normal(at, 1, 25) for name, at in (("a", 0), ("b", 0), ("c", 2))}
    overall, pairs = group_tests(groups)
    assert overall / stats.kruskal(*groups.values()).pvalue == pytest.approx(1)
    assert pairs["a", "c"] / stats.mannwhitneyu(groups["a"], groups["c"]).pvalue == pytest.approx(3)
    assert min(p for pair, p in pairs.items() if "c" not in pair) > 0.05
    assert list(group_tests({"high": groups["c"], "low": groups["a"]})[1]) == [("low", "high")]
    assert group_tests({"a": groups["a"], "b": groups["b"]})[1] == {}
    assert group_tests({"a": np.ones(5), "b": np.ones(5)}) == (1, {})


def test_the_interval_of_a_correlation_covers_the_truth():
    random = np.random.default_rng(2)
    truth = 6 / np.pi * np.arcsin(0.7 / 2)
    samples = random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (300, 30))
    found = [spearman(*sample.T, 30) for sample in samples]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in found]) <= 0.99
    assert spearman(np.arange(5), np.arange(5), 5)[1] < 0.5
    assert spearman(np.ones(9), np.arange(9), 9) is None


def test_a_small_lead_holds_only_in_a_large_test_set():
    values = np.random.default_rng(3).normal([[0.80], [0.77]], 0.05, (2, 150))

    def sizes(seed):
        return ranking_stability("dice", ["a", "b"], values, np.arange(150), seed)

    found = sizes(0)
    assert [size.subjects for size in found] == [5, 10, 20, 50, 100, 150]
    assert found[0].same_first < 0.9 < 0.99 < found[-1].same_first
    assert found[0].ranks["a"] == (1, 2)
    assert found[-1].ranks == {"a": (1, 1), "b": (2, 2)}
    assert found == sizes(0) != sizes(1)
