import numpy as np
import pytest
from scipy.special import bdtr
from scipy.stats import binomtest

from holistic_consistency.analysis.calibration.threshold import find_threshold, subjects_needed
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.settings import SafetyTarget
from holistic_consistency.results.estimates.calibration import Guarantee

TARGET = SafetyTarget(min_dice=0.8, max_failures=0.1, confidence=0.9)
ROUNDS = 600


def cohort(rng, subjects, risks, copies=1):
    """Uniform scores. The chance of failure runs straight from risks[0] at 1 to risks[1] at 0."""
    scores = rng.random(subjects)
    dice = np.where(rng.random(subjects) < np.interp(scores, [0, 1], risks[::-1]), 0.5, 0.9)
    return [np.repeat(values, copies) for values in (scores, dice, np.arange(subjects))]


def true_share(threshold, risks):
    return np.interp((1 + threshold) / 2, [0, 1], risks[::-1])


def broken_too_often(method, subjects, risks, copies=1):
    """`method` gives a threshold with the share of failures that it claims, or None."""
    rng = np.random.default_rng(0)
    claims = [method(*cohort(rng, subjects, risks, copies)) for _ in range(ROUNDS)]
    broken = sum(true_share(threshold, risks) > share for threshold, share in filter(None, claims))
    return binomtest(broken, ROUNDS, 1 - TARGET.confidence, alternative="greater").pvalue < 0.01


def ours(scores, dice, subjects):
    found = find_threshold(scores, dice, subjects, TARGET).guarantee
    return found and (found.threshold, found.max_failures)


def lowest_that(passes):
    def method(scores, dice, _):
        order = np.argsort(-scores)
        passing = np.flatnonzero(passes(np.cumsum(dice[order] < 0.8), np.arange(len(order)) + 1))
        return (scores[order][passing[-1]], 0.1) if passing.size else None

    return method


@pytest.mark.parametrize("risks", [(0.101, 0.101), (0.0, 0.5), (0.08, 0.14)])
@pytest.mark.parametrize("subjects", [40, 300])
def test_the_guarantee_holds(subjects, risks):
    assert not broken_too_often(ours, subjects, risks)


def test_the_same_check_fails_naive_thresholds():
    observed_share = lowest_that(lambda failures, count: failures <= 0.1 * count)
    uncorrected_search = lowest_that(lambda failures, count: bdtr(failures, count, 0.1) <= 0.1)
    assert broken_too_often(observed_share, 300, (0.0, 0.5))
    assert broken_too_often(uncorrected_search, 300, (0.101, 0.101))


def test_the_guarantee_needs_the_subjects():
    assert not broken_too_often(ours, 40, (0.101, 0.101), copies=5)
    assert broken_too_often(lambda s, d, _: ours(s, d, None), 40, (0.101, 0.101), copies=5)


@pytest.mark.parametrize("risks", [(0.15, 0.15), (0.0, 0.6)])
def test_a_promise_chosen_from_the_data_holds(risks):
    made = []

    def promise(scores, dice, subjects):
        found = find_threshold(scores, dice, subjects, SafetyTarget(0.8, 0.01, 0.9)).promise
        made.append(found)
        return found and (found.threshold, found.max_failures)

    assert not broken_too_often(promise, 60, risks)
    assert sum(map(bool, made)) > ROUNDS / 2


def test_a_threshold_is_found_where_there_is_one():
    rng = np.random.default_rng(0)
    found = [ours(*cohort(rng, 2000, (0.0, 0.3))) for _ in range(50)]
    # The true limit is a score of 1/3.
    assert 0.4 < np.median([claim[0] if claim else 1 for claim in found]) < 0.7


def enlarged_until_found(method):
    def looking(*cohort):
        claims = (method(*(part[:size] for part in cohort)) for size in range(30, 301, 30))
        return next(filter(None, claims), None)

    return looking


def test_the_guarantee_holds_however_often_the_sample_is_enlarged():
    def one_exact_test(scores, dice, _):
        return (scores.min(), 0.1) if bdtr((dice < 0.8).sum(), len(dice), 0.1) <= 0.1 else None

    assert not broken_too_often(enlarged_until_found(ours), 300, (0.101, 0.101))
    assert not broken_too_often(one_exact_test, 300, (0.101, 0.101))
    assert broken_too_often(enlarged_until_found(one_exact_test), 300, (0.101, 0.101))


def test_73_cases_without_a_failure_give_5_percent_at_95():
    scores, dice = np.ones(73), np.full(73, 0.9)
    assert subjects_needed(0.05, 0.95) == 73
    assert find_threshold(scores, dice, None, SafetyTarget()).guarantee == Guarantee(
        1, 0.05, 0.95, 73, 0
    )

    too_few = find_threshold(scores[:72], dice[:72], None, SafetyTarget())
    assert (too_few.guarantee, too_few.subjects, too_few.needed) == (None, 72, 73)
    assert too_few.promise == Guarantee(1, 0.06, 0.95, 72, 0)


def test_a_subjects_later_cases_never_replace_its_first():
    scores, subjects = np.ones(200), np.arange(200) % 100
    dice = np.where(np.arange(200) < 5, 0.5, 0.9)
    first, enlarged = (
        find_threshold(scores[:n], dice[:n], subjects[:n], SafetyTarget()) for n in (100, 200)
    )
    assert first == enlarged
    assert first.promise.failures == 5


def test_equal_scores_let_in_no_untested_cases():
    scores = np.repeat([1.0, 0.9], [150, 1000])
    dice = np.where((scores < 1) & (np.arange(1150) % 3 == 2), 0.5, 0.9)
    assert find_threshold(scores, dice, None, SafetyTarget()).guarantee.threshold == 1

    good_ones_named_first = np.repeat([0.9, 0.5], [100, 50])
    assert not find_threshold(np.ones(150), good_ones_named_first, None, SafetyTarget()).guarantee


def test_cases_that_could_never_be_fine_are_no_evidence():
    scores = np.where(np.arange(90) < 20, np.nan, 0.9)
    search = find_threshold(scores, np.full(90, 0.9), None, SafetyTarget())
    assert (search.guarantee, search.subjects) == (None, 70)
    assert (
        find_threshold(np.full(90, np.nan), np.full(90, 0.9), None, SafetyTarget()).promise is None
    )


def test_bad_cases_do_not_hide_among_many_good_ones():
    scores = np.linspace(1, 0, 1000)
    dice = np.where(scores > 0.02, 0.9, 0.1)
    assert find_threshold(scores, dice, None, SafetyTarget()).guarantee.threshold < 0.01
    assert (
        find_threshold(scores, dice, None, SafetyTarget(), floor=0.03).guarantee.threshold == 0.03
    )


def test_nothing_is_promised_of_failures():
    search = find_threshold(np.linspace(0, 1, 80), np.full(80, 0.5), None, SafetyTarget())
    assert (search.guarantee, search.promise) == (None, None)


@pytest.mark.parametrize("need", [(80, 0.05, 0.95), (0.8, 0, 0.95), (0.8, 0.05, float("nan"))])
def test_a_need_out_of_range_is_refused(need):
    with pytest.raises(InputError, match="must lie between"):
        SafetyTarget(*need)
