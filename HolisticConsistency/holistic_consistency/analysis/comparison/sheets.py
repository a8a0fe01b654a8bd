"""What the tables of measurements and of metadata share: a header, case names and numbers."""

import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.tables import Line, read_with_each_separator
from holistic_consistency.images.structure import comparable_name

CASE_COLUMN = re.compile(r"(case|image|scan|file|subject|patient)(id|name)?|name|id")
_BLANKS = {"", "nan", "na", "n/a", "#n/a", "#div/0!", "null", "none", "-", "\N{EN DASH}", "?"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(nii(\.gz)?|(seg\.)?nrrd|mh[ad]|png|jpe?g|tiff?|bmp|dcm)$")


@dataclass(frozen=True)
class Sheet:
    """Every row is as long as the header."""

    header: list[str]
    rows: list[Line]


def read_sheet(path: Path) -> Sheet:
    readings = [found for rows in read_with_each_separator(path) if (found := _from_header(rows))]
    if not readings:
        raise InputError(
            f"{path} holds no table. It needs a header, a column of case names and at least one "
            "more column, and a row for each case."
        )
    (_, titles), *body = max(readings, key=_plausibility)
    header = titles[: max(place for place, title in enumerate(titles) if title) + 1]
    rows = []
    for line, cells in body:
        if cells == titles or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. If it has decimal commas, "
                "save the table with semicolons, or put quotes round each such cell."
            )
        rows.append((line, (cells + [""] * len(header))[: len(header)]))
    names = [comparable_name(title) for title in header]
    for title, name in zip(header, names, strict=True):
        if name and names.count(name) > 1:
            raise InputError(f"{path} has two columns named {title}. Keep one.")
    return Sheet(header, rows)


def _from_header(rows: list[Line]) -> list[Line]:
    """Without the titles above the header: the row that names the cases, or the first full one."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = statistics.median_low(filled or [0])
    wide = [place for place, count in enumerate(filled[:-1]) if count >= max(2, usual - 1)]
    naming = [place for place, (_, cells) in enumerate(rows) if _names_cases(cells)]
    # In a study of cases and controls, "case" is a value of many rows.
    named = naming[:1] if len({tuple(rows[place][1]) for place in naming}) <= 2 else []
    # pandas leaves the first title empty.
    unnamed = [0] if rows[1:] and not rows[0][1][0] and len(rows[0][1]) == 2 else []
    start = next(itertools.chain(named, unnamed, wide), None)
    return [] if start is None or not rows[start + 1 :] else rows[start:]


def _names_cases(cells: list[str]) -> bool:
    titles = [comparable_name(cell) for cell in cells if cell]
    return len(titles) > 1 and any(map(CASE_COLUMN.fullmatch, titles))


def _plausibility(rows: list[Line]) -> tuple[bool, int, int]:
    header = rows[0][1]
    return _names_cases(header), sum(len(cells) == len(header) for _, cells in rows), len(header)


def case_key(name: str) -> str:
    """The form in which "S01.nii.gz" and "s01" are one case."""
    return _EXTENSION.sub("", unicodedata.normalize("NFC", name).casefold().lstrip("'"))


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANKS


def number_in(cell: str) -> float | None:
    """A comma is a decimal comma."""
    text = unicodedata.normalize("NFKC", cell).lstrip("'").replace("\N{MINUS SIGN}", "-").strip()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def some_of(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + f" and {len(listed) - most:,} more" * (len(listed) > most)
