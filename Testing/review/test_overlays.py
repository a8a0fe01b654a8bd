import numpy as np
import pytest

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.overlays import HeatmapView, member_color, ramp, to_percent
from holistic_consistency.scoring.consistency import Member

# Weights of linear R, G and B in the lightness that normal, protan and deutan eyes see, roughly.
EYES = [(0.21, 0.72, 0.07), (0.11, 0.82, 0.07), (0.29, 0.68, 0.03)]


@pytest.mark.parametrize("weights", EYES)
def test_the_ramp_gets_lighter_all_the_way(weights):
    assert (np.diff(ramp(np.linspace(0, 1, 21)) ** 2.2 @ weights) > 0).all()


def test_only_full_agreement_becomes_zero_percent():
    assert to_percent(np.array([0, 1, 128, 255], np.uint8)).tolist() == [0, 1, 50, 100]


def test_no_two_members_share_a_colour():
    members = [Member(model, head, "sub-model", 1) for model in range(10) for head in range(5)]
    assert len({member_color(member, members) for member in members}) == 50


@pytest.mark.parametrize("option", [{"kind": "heat"}, {"opacity": 2}, {"threshold": float("nan")}])
def test_a_view_out_of_range_is_refused(option):
    with pytest.raises(InputError, match="must be"):
        HeatmapView(**option)
