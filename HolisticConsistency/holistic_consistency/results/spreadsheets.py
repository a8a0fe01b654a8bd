"""Reading a CSV file as a spreadsheet saves it: in any usual encoding, with any separator."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from holistic_consistency.errors import InputError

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
