"""From a date to its month, as "2024-03". The day is never kept, since it can tell a patient."""

import re
from collections.abc import Sequence

_YEAR = r"((?:19|20)\d\d)"
_TIME = r"(?:[ T]\d.*)?"
_YEAR_FIRST = re.compile(rf"{_YEAR}[-/.](\d\d?)(?:[-/.]\d\d?{_TIME})?", re.ASCII)
# As in DICOM. pandas adds ".0" in a column that has gaps.
_DIGITS = re.compile(rf"{_YEAR}(\d\d)\d\d(?:\.0+)?{_TIME}", re.ASCII)
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2{_YEAR}{_TIME}", re.ASCII)


def month_of(date: str) -> str | None:
    """None for what is no date, or could be in either of two months.

    >>> month_of("20240315"), month_of("2024-3-15 10:30"), month_of("04/03/2024")
    ('2024-03', '2024-03', None)
    """
    return months_of([date])[0]


def months_of(dates: Sequence[str]) -> list[str | None]:
    """For the dates of one list, which show together whether the day or the month comes first.

    >>> months_of(["04/03/2024", "25/03/2024", "soon"])
    ['2024-03', '2024-03', None]
    """
    late = [found for date in dates if (found := _YEAR_LAST.fullmatch(date.strip()))]
    # The groups that may hold the month.
    places = [group for group in (1, 3) if all(int(found[group]) <= 12 for found in late)]
    return [_month(date.strip(), places) for date in dates]


def _month(date: str, places: Sequence[int]) -> str | None:
    if found := _YEAR_FIRST.fullmatch(date) or _DIGITS.fullmatch(date):
        year, months = found[1], {int(found[2])}
    elif found := _YEAR_LAST.fullmatch(date):
        # With dots, the day comes first.
        year, months = found[4], {int(found[at]) for at in ([3] if found[2] == "." else places)}
    else:
        return None
    return f"{year}-{min(months):02}" if len(months) == 1 and 1 <= min(months) <= 12 else None
