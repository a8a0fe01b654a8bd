"""What must never be waved through, however high its score."""

from dataclasses import replace

import numpy as np
import pytest

from holistic_consistency.analysis.calibration.calibrate import survey
from holistic_consistency.analysis.calibration.labelled import LabelledCase
from holistic_consistency.engine import plausibility
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.models.channel import Channel
from holistic_consistency.results.estimates.applying import finished_cases, with_estimates
from holistic_consistency.results.estimates.calibration import read_calibration
from holistic_consistency.results.estimates.coverage import cautions_among

MOST = ((0, 6), (0, 16), (0, 28))


@pytest.fixture(scope="module")
def results(scored_once):
    return [case.result for case in finished_cases(scored_once.root / "results")]


@pytest.fixture(scope="module")
def calibration(scored_once):
    fitted = read_calibration(scored_once.file)
    return replace(fitted, seen=replace(fitted.seen, sources=("north",)))


def first_structure(result, **fields):
    first, *others = result.structures
    return replace(result, structures=(replace(first, **fields), *others))


def scan(result, **fields):
    return replace(result, scan=replace(result.scan, **fields))


@pytest.mark.parametrize(
    ("changed", "reason", "held_back"),
    [
        (lambda r: replace(r, hc=None, scores={"combined": None}), "is empty", False),
        (lambda r: first_structure(r, voxels=0, volume_ml=0), "some members see", False),
        (lambda r: first_structure(r, scores={"combined": 0.45}), "very low", False),
        (lambda r: replace(r, warnings=("Left and right seem swapped: a.",)), "warning", False),
        (lambda r: replace(r, region=MOST, target="given"), "Only a region", False),
        (lambda r: scan(replace(r, region=MOST), has_spacing=False), "Only a region", False),
        (lambda r: first_structure(r, voxels=0, hc=None), "every calibration case had", True),
        (lambda r: first_structure(r, volume_ml=2.0), "volume", True),
        (lambda r: replace(r, scores={"combined": 1.0}), "outside the calibration's", True),
        (lambda r: scan(r, spacing=(3, 1, 1)), "spacing, 1 x 1 x 3 mm", True),
        (lambda r: scan(r, shape=(6, 16, 90)), "field of view", True),
        (lambda r: replace(r, region=((0, 6), (0, 16), (0, 8))), "field of view", True),
        (lambda r: replace(r, source="south"), 'source is "south"', True),
    ],
)
def test_it_is_to_be_checked(results, calibration, changed, reason, held_back):
    good = replace(results[3], source="north")
    assert with_estimates(good, calibration).estimate.suggestion == "likely fine"
    estimate = with_estimates(changed(good), calibration).estimate
    assert (estimate.suggestion, estimate.held_back) == ("check", held_back)
    assert reason in estimate.reason


def test_one_structure_that_is_likely_wrong_holds_the_case_back(results, calibration):
    name = results[3].structures[0].name
    poor = replace(calibration.case, dice=((0, 0), (1, 0.6)), interval=((0, 0, 0.3), (1, 0.4, 0.7)))
    estimate = with_estimates(results[3], replace(calibration, structures={name: poor})).estimate
    assert (estimate.suggestion, estimate.held_back) == ("check", True)
    assert f"interval of {name} lies below" in estimate.reason


def test_a_common_warning_is_no_news_unless_it_tells_of_a_fault(results):
    grid, faults = Grid((4, 4, 20), np.eye(4)), []
    # As earlier results have it.
    edge = "At the edge of the scan, and perhaps cut off: lung."
    for value, normalization, low in ((5, "ct", -100), (-900, "ct", 50), (-900, "zscore", 50)):
        image = Image(np.full((1, 4, 4, 20), value), grid)
        channel = Channel("CT", normalization, low=low, high=300)
        faults += plausibility.intensity_warnings(image, [channel])
    assert len(faults) == 3
    warned = [replace(r, warnings=(edge, *faults, f"/data/{r.case}.nii is odd.")) for r in results]
    seen = survey([LabelledCase(result, {}, result.case) for result in warned])
    assert seen.usual_warnings == ("At the edge of",)
    cut = replace(results[0], structures=(replace(results[0].structures[0], partial=True),))
    assert not seen.uncovered(replace(results[0], warnings=(edge,)))
    assert not seen.uncovered(cut)
    assert replace(seen, usual_warnings=()).uncovered(cut)
    assert seen.uncovered(replace(cut, region=MOST))


def test_a_cohort_unlike_the_calibrations_is_told(results, calibration):
    def cautions(cases):
        return " ".join(cautions_among([with_estimates(c, calibration).estimate for c in cases]))

    assert cautions(results) == cautions(results[::3]) == ""
    assert "score lower" in cautions(results[30:])
    assert "score higher" in cautions(results[:14])
    elsewhere = [replace(r, source="south" if n % 2 else None) for n, r in enumerate(results)]
    assert "50% of these cases lie outside" in cautions(elsewhere)
    assert "times the stated one" in cautions(elsewhere)

    estimate = with_estimates(results[0], calibration).estimate
    other = with_estimates(results[0], replace(calibration, guarantee=None)).estimate
    assert "different calibrations" in cautions_among([estimate, other])[0]
    assert "no estimate" in cautions_among([estimate, None])[0]
    assert cautions_among([None]) == []
