import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holistic_consistency.analysis.calibration.fitting import fit_curve
from holistic_consistency.core.errors import InputError
from support.simulated_scores import draw


@pytest.mark.parametrize(
    ("world", "sizes"),
    [("degraded", [1] * 30), ("failures", [2] * 22), ("uninformative", [10] * 10)],
)
def test_the_interval_covers_new_subjects(world, sizes):
    rng, covered = np.random.default_rng(0), []
    scores, dice, _ = draw(world, rng, [1] * 2000)
    for _ in range(60):
        _, low, high = fit_curve(*draw(world, rng, sizes)).predict(scores)
        covered.append(np.mean((low <= dice) & (dice <= high)))
    assert 0.87 <= np.mean(covered) <= 0.95


def test_copies_of_a_case_do_not_narrow_the_interval():
    scores, dice, subjects = draw("degraded", np.random.default_rng(1), [1] * 12)
    copies = [np.repeat(values, 10) for values in (scores, dice, subjects)]
    honest, fooled = fit_curve(*copies), fit_curve(*copies[:2])
    assert (honest.cases, honest.subjects, fooled.subjects) == (120, 12, 120)
    assert honest.mean_error > 1.2 * fooled.mean_error
    assert honest.estimate(0.9).low < fooled.estimate(0.9).low


def test_the_line_follows_the_median_and_not_the_failures():
    scores = np.linspace(0.6, 0.99, 60)
    dice = np.where(np.arange(60) % 6 == 3, 0, scores - 0.1)
    assert fit_curve(scores, dice).predict(scores)[0] == pytest.approx(scores - 0.1, abs=0.005)


def test_a_harder_case_has_a_wider_interval_that_reaches_further_down():
    curve = fit_curve(*draw("degraded", np.random.default_rng(2), [1] * 80))
    easy, hard = curve.estimate(0.93), curve.estimate(0.86)
    assert hard.high - hard.low > 1.5 * (easy.high - easy.low)
    assert hard.dice - hard.low > hard.high - hard.dice


shares = st.one_of(st.floats(0, 1), st.sampled_from([0, 0.5, 1]))


@given(st.lists(st.tuples(shares, shares), min_size=30, max_size=40))
def test_any_cases_give_a_strictly_rising_estimate_within_its_interval(cases):
    dice, low, high = fit_curve(*np.transpose(cases)).predict(np.linspace(0, 1, 501))
    assert (np.diff(dice) > 0).all()
    assert ((low >= 0) & (low <= dice) & (dice <= high) & (high <= 1)).all()


def test_an_empty_mask_fits_nothing_and_is_promised_nothing():
    scores, dice, _ = draw("degraded", np.random.default_rng(3), [1] * 30)
    curve = fit_curve([*scores, np.nan], [*dice, 0])
    assert curve == fit_curve(scores, dice)
    assert vars(curve.estimate(None)) == {"dice": 0, "low": 0, "high": 1}


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([1] * 29, "needs 30 .* Add 1 more case\\."),
        ([20] * 4, "Add 6 more subjects\\."),
        ([], "30"),
    ],
)
def test_too_few_cases_are_refused_with_the_number_needed(sizes, message):
    with pytest.raises(InputError, match=message):
        fit_curve(*draw("degraded", np.random.default_rng(0), np.array(sizes, int)))
