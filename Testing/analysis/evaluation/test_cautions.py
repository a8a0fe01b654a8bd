"""What an evaluation warns of, and how it judges estimates."""

from dataclasses import replace

import numpy as np
import pytest

from holistic_consistency.analysis.calibration.calibrate import survey
from holistic_consistency.analysis.calibration.labelled import LabelledCase
from holistic_consistency.analysis.evaluation.evaluate import case_warnings
from holistic_consistency.analysis.evaluation.groups import summarize
from holistic_consistency.analysis.evaluation.measured import VOLUME, CaseMeasurement, Measurement
from holistic_consistency.analysis.truth import TruthFolder
from holistic_consistency.results.record import CalibrationRecord, CaseEstimate, Estimate
from support.results import write_result


def measured(name="a", dice=0.9, **changes):
    return CaseMeasurement(
        **{"case": name, "dice": dice, "nsd": 1, "scores": {"hc": dice}} | changes
    )


def estimated(dice, suggestion="check", **more):
    record = CalibrationRecord("ours", "hash", 30)
    return CaseEstimate(dice, dice - 0.1, dice + 0.05, suggestion, "", 0.9, record, **more)


def drawn(dice, volume=1):
    return {"aorta": Measurement(dice=dice, nsd=0, scores={VOLUME: volume})}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"trained_on": True}, "trained on cases named like 1 of these: b"),
        ({"structures": drawn(0.1)}, "masks of aorta hardly overlap"),
        ({"scores": {"hc": 0.9, "hc_mc": 0.9}}, "worst by them: HC with dropout"),
        ({"raters": 7}, "from 1 to 7 raters"),
        ({"damage": "It is torn."}, "It is torn."),
        ({"structures": drawn(0.5)}, None),
        # The model's own miss, and an empty mask's lack of scores, are just results.
        ({"structures": drawn(0, volume=0), "empty": True, "scores": {"hc": None}}, None),
    ],
)
def test_what_misleads_is_said(changes, words):
    said = list(case_warnings([measured(), measured("b", **changes)]))
    assert [words in sentence for sentence in said] == ([True] if words else [])


def test_a_subfolder_that_is_no_rater_is_named(tmp_path):
    for path in ("ann/a.png", "bob/a_by_bob.png"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
    truths = TruthFolder(tmp_path, ["a"])
    assert (truths.masks_of("a"), truths.passed_over) == ([tmp_path / "ann/a.png"], ["bob"])


@pytest.mark.parametrize("size", [30, 31, 88])
def test_a_calibrations_own_cases_are_told_from_others(tmp_path, size):
    own, *others = np.random.default_rng(size).beta(8, 2, (101, size))
    result = write_result(tmp_path).result
    seen = survey([LabelledCase(replace(result, scores={"combined": s}), {}, "") for s in own])

    def is_warned(scores):
        places = [round(seen.percentile(score), 4) for score in scores]
        cases = [measured(estimate=estimated(0.9, percentile=place)) for place in places]
        return any("was fitted on" in sentence for sentence in case_warnings(cases))

    assert is_warned(own)
    assert not any(map(is_warned, others))


def test_estimates_and_suggestions_are_held_against_the_truth():
    rows = [(0.9, 0.9, "likely fine")] * 4 + [
        (0.7, 0.9, "likely fine"),
        (0.52, 0.5, "likely wrong"),
    ]
    part = {
        "aorta": Measurement(dice=0.6, nsd=0, scores={"hc": 1}, estimate=Estimate(0.5, 0.4, 0.7))
    }
    cases = [
        measured(f"c{n}", dice, estimate=estimated(*estimate), structures=part)
        for n, (dice, *estimate) in enumerate(rows)
    ]
    found = summarize([*cases, measured("without")])
    figures = [found["estimates"][key]["value"] for key in ("error", "bias", "coverage", "width")]
    assert figures == pytest.approx([0.22 / 6, 0.18 / 6, 5 / 6, 0.15])
    assert found["structures"]["aorta"]["estimates"]["bias"]["value"] == pytest.approx(-0.1)
    fine = found["estimates"]["suggestions"]["likely fine"]
    assert (fine["n"], fine["failures"], fine["failure_rate"]["value"]) == (5, 1, 0.2)
    # No failure among five is no proof of none.
    fine = summarize(cases, 0.6)["estimates"]["suggestions"]["likely fine"]
    assert fine["failure_rate"] == pytest.approx({"value": 0, "low": 0, "high": 0.5218}, abs=1e-4)
