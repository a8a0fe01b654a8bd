import pytest

from holistic_consistency.core.months import month_of, months_of


@pytest.mark.parametrize(
    "date", ["2024-03", "2024/3/4", "20240304", "20240304.0", "2024-03-04T10:00", "4.3.2024"]
)
def test_only_the_month_is_kept(date):
    assert month_of(date) == "2024-03"


@pytest.mark.parametrize("date", ["", "2024", "2024-13-01", "00000000", "04/03/2024", "45355"])
def test_nothing_is_guessed(date):
    assert month_of(date) is None


def test_a_list_shows_whether_days_come_first():
    assert months_of(["04/03/2024", "13/01/2024"]) == ["2024-03", "2024-01"]
    assert months_of(["04/03/2024", "01/13/2024"]) == ["2024-04", "2024-01"]
    assert months_of(["04/03/2024", "01/13/2024", "13/01/2024"]) == [None] * 3
