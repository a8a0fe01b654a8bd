"""CSV files: reading them as spreadsheets save them, and writing them safe to open in one."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import charset_normalizer

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import atomic_write

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Row = tuple[int, list[str]]


def read_with_each_separator(path: Path) -> list[list[Row]]:
    """The rows that aren't empty, with their line numbers. The caller picks by the header."""
    try:
        text = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best()
        return [list(_rows(str(text or ""), separator)) for separator in ",;\t|"]
    except (OSError, csv.Error) as error:
        raise InputError(f"{path} can't be read ({error}). Save it as CSV in UTF-8.") from error


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        # Windows' "Copy as path" adds quotes, and DOS ends a file with Ctrl-Z.
        cleaned = [cell.strip().strip('"\x1a\0\ufeff\u200b\u202a\u202c') for cell in cells]
        if any(cleaned):
            yield reader.line_num, cleaned


_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # A file's name need not be valid UTF-8.
    with (
        atomic_write(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return "'" + value
    return round(value, 6) if isinstance(value, float) else value
