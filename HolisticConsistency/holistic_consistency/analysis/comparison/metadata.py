"""The metadata table: which row belongs to which case, and the groups that each column makes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from holistic_consistency.analysis.comparison.sheets import (
    CASE_COLUMN,
    case_key,
    is_blank,
    number_in,
    read_sheet,
    some_of,
)
from holistic_consistency.core.errors import InputError
from holistic_consistency.images.structure import comparable_name

_MOST_DISTINCT_NUMBERS = 12
_AGE_COLUMN = re.compile(r"(patients?)?age(in)?(years|yrs|y|atscan)?")
_AGE = re.compile(r"(.*?) *(y|yrs?|years?|m|months?|w|weeks?|d|days?|)", re.IGNORECASE)
_PER_YEAR = {"m": 12, "w": 52.18, "d": 365.25}
_SEX_COLUMN = re.compile(r"(patients?)?(sex|gender)")
_SEXES = {"f": "female", "m": "male"}
_CODE_COLUMN = re.compile(r"site|scanner|cent(er|re)|institut|hospital|source|code|id$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Grouping:
    """`groups` gives each group's cases, in the order to show them."""

    column: str
    groups: dict[str, list[str]]


def read_metadata(
    path: Path, cases: Sequence[str], subjects: Mapping[str, str], warnings: list[str]
) -> dict[str, dict[str, str]]:
    """Column -> case -> cell. The rows may name cases or, where those are known, subjects."""
    sheet = read_sheet(path)
    keys = [[case_key(cells[p]) for _, cells in sheet.rows] for p in range(len(sheet.header))]
    titled = [p for p, t in enumerate(sheet.header) if CASE_COLUMN.fullmatch(comparable_name(t))]
    # Patients and cases may both be numbered from 1.
    titled.sort(key=lambda p: comparable_name(sheet.header[p]).startswith(("patient", "subject")))
    namings = [{case: case for case in cases}, {case: subjects.get(case, case) for case in cases}]

    def matches(option: tuple[int, dict[str, str]]) -> int:
        listed = set(keys[option[0]])
        return sum(name in listed for name in option[1].values())

    # Ages can look like numbered cases, so a column of numbers needs a title that says so.
    worded = [p for p, cells in enumerate(keys) if any(c and number_in(c) is None for c in cells)]
    options = [(place, naming) for place in (titled or [0]) + worded for naming in namings]
    place, naming = best = max(options, key=matches)
    if not matches(best):
        raise InputError(
            f"No row of {path} names one of the cases. The cases are {some_of(cases)}; its column "
            f'"{sheet.header[place]}" has {some_of(filter(None, keys[place])) or "none"}. '
            "Make them alike, under the "
            "title case. A spreadsheet drops leading zeros unless the column is text."
        )
    rows: dict[str, list[str]] = {}
    wanted = set(naming.values())
    for key, (line, cells) in zip(keys[place], sheet.rows, strict=True):
        if key in wanted and rows.setdefault(key, cells) != cells:
            raise InputError(
                f"Line {line} of {path} lists {cells[place]} again, with other values. "
                "Keep one row for each case."
            )
    if missing := [case for case in cases if naming[case] not in rows]:
        spare = [key for key in keys[place] if key and key not in wanted]
        warnings.append(
            f"{path} has no row for {len(missing):,} of the {len(cases):,} cases "
            f"({some_of(missing)}), so the subgroups leave them out."
            + f" Its rows for {some_of(spare)} match no case."
            * bool(spare)
        )
    return {
        title: {case: rows[naming[case]][column] for case in cases if naming[case] in rows}
        for column, title in enumerate(sheet.header)
        if title and column != place
    }


def group_cases(column: str, cells: Mapping[str, str], warnings: list[str]) -> Grouping:
    """Ages go by decade, other numbers of many values by quartile, and the rest by their text."""
    name = comparable_name(column)
    # Among words, "none" is an answer: no contrast, no pathology.
    worded = {c: " ".join(t.split()) for c, t in cells.items() if not is_blank(t) or _is_none(t)}
    read = _years if _AGE_COLUMN.fullmatch(name) else number_in
    numbers = {case: value for case, text in worded.items() if (value := read(text)) is not None}
    unread = sorted({text for case, text in worded.items() if case not in numbers})
    many = len(set(numbers.values())) > _MOST_DISTINCT_NUMBERS and not _CODE_COLUMN.search(name)
    if not (many or read is _years) or 2 * len(numbers) <= len(worded):
        return Grouping(column, _by_text(name, worded, numbers))
    if unread:
        warnings.append(
            f"{column}: {len(worded) - len(numbers):,} of {len(worded):,} cells can't be read as "
            f"{'an age' if read is _years else 'a number'} ({some_of(unread)}), and are left out."
        )
    if doubtful := next(filter(_THOUSANDS.fullmatch, worded.values()), None):
        warnings.append(
            f'{column}: "{doubtful}" was read as {number_in(doubtful)}. If its comma marks '
            "thousands, remove such commas."
        )
    edges = np.quantile(list(numbers.values()), [0.25, 0.5, 0.75], method="lower")
    bins: dict[object, list[str]] = {}
    for case in sorted(numbers, key=numbers.__getitem__):
        value = numbers[case]
        bins.setdefault(_decade(value) if read is _years else sum(value > edges), []).append(case)
    return Grouping(
        column,
        {
            key if isinstance(key, str) else f"{numbers[c[0]]:.10g} to {numbers[c[-1]]:.10g}": c
            for key, c in bins.items()
        },
    )


def _is_none(text: str) -> bool:
    return text.casefold() == "none"


def _by_text(
    column: str, cells: Mapping[str, str], numbers: Mapping[str, float]
) -> dict[str, list[str]]:
    if _SEX_COLUMN.fullmatch(column):
        cells = {case: _SEXES.get(text.lower(), text.lower()) for case, text in cells.items()}
    alike: dict[tuple[float, str], list[str]] = {}
    for case, text in cells.items():
        # "120" and "120.0" are one voltage, but sites 1.1 and 1.10 are two.
        numeric = case in numbers and not _CODE_COLUMN.search(column)
        spelling = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        key = (numbers.get(case, np.inf), "" if numeric else spelling)
        alike.setdefault(key, []).append(case)
    return {
        Counter(cells[case] for case in cases).most_common(1)[0][0]: cases
        for _, cases in sorted(alike.items())
    }


def _years(text: str) -> float | None:
    """Also as DICOM writes an age (045Y, 018M), and as de-identified data does (90+, >89)."""
    if text.replace(" ", "") in ("90+", ">89", ">=90"):
        return 90
    match = _AGE.fullmatch(text)
    if not match or (number := number_in(match[1])) is None:
        return None
    years = number / _PER_YEAR.get(match[2][:1].lower(), 1)
    return years if 0 <= years <= 120 else None


def _decade(years: float) -> str:
    if years < 30:
        return "under 18" if years < 18 else "18 to 29"
    start = int(years // 10) * 10
    return "90 and over" if years >= 90 else f"{start} to {start + 9}"
