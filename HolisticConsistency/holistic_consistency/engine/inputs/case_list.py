"""A list of cases, as a spreadsheet saves it."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.months import months_of
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.core.tables import Line, read_with_each_separator
from holistic_consistency.images.reading import name_without_extensions
from holistic_consistency.images.structure import comparable_name

LIST_EXTENSIONS = (".csv", ".tsv", ".txt")
_IMAGE_COLUMN = re.compile(r"image([0-9]*)")
# pandas writes 12 as 12.0 in a column that has gaps.
_WHOLE_FLOAT = re.compile(r"^([0-9]+)\.0+$")
_OTHER_COLUMNS = ("case", "mask", "subject", "source", "series")


def read_case_list(path: Path) -> list[ScanInput]:
    """A row that can't be used becomes a case that fails, with the row's number."""
    header, rows = _table(path)
    for column in _OTHER_COLUMNS:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns named {column}. Keep one.")
    matches = [(_IMAGE_COLUMN.fullmatch(name), place) for place, name in enumerate(header)]
    channels = [place for _, place in sorted((int(m[1] or -1), p) for m, p in matches if m)]
    paths = _Paths(path.parent, [cell for _, cells in rows for cell in cells])
    dates = [dict(zip(header, cells, strict=False)).get("date", "") for _, cells in rows]
    cases = []
    for (number, cells), date, month in zip(rows, dates, months_of(dates), strict=True):
        named = dict(zip(header, cells, strict=False))
        written = [cells[place] if place < len(cells) else "" for place in channels]
        while written and not written[-1]:
            written.pop()
        images = tuple(paths.resolved(cell) for cell in written if cell)
        problem = None
        if any(cells[len(header) :]):
            problem = "has more cells than the header. Put quotes round a cell with a separator"
        elif not written or not all(written):
            problem = "leaves an image out. Fill it in, or delete the row"
        elif any("\0" in cell for cell in cells):
            problem = "holds a zero byte. Type it again"
        cases.append(
            ScanInput(
                named.get("case")
                or (name_without_extensions(images[0]) if images else f"row {number}"),
                images or (path,),
                mask=paths.resolved(named["mask"]) if named.get("mask") else None,
                subject=named.get("subject") or None,
                source=named.get("source") or None,
                series=_WHOLE_FLOAT.sub(r"\1", named.get("series", "")) or None,
                problem=problem and f"Row {number} of {path} {problem}.",
                is_named_in_list=bool(named.get("case")),
                month=month,
                has_unread_date=bool(date) and month is None,
            )
        )
    if not cases:
        raise InputError(f"{path} lists no case below its header. Add a row for each scan.")
    return cases


def _table(path: Path) -> tuple[list[str], list[Line]]:
    """The header is the first row with a column `image`, and that tells the separator too."""
    found = []
    for rows in read_with_each_separator(path):
        for index, (_, cells) in enumerate(rows):
            header = [comparable_name(cell) for cell in cells]
            if any(map(_IMAGE_COLUMN.fullmatch, header)):
                body = [row for row in rows[index + 1 :] if row[1] != cells]
                found.append((sum(name in _OTHER_COLUMNS for name in header), header, body))
    if not found:
        raise InputError(
            f"{path} has no column named image. It needs a header with the columns case and "
            "image, and must be saved as CSV in UTF-8."
        )
    _, header, body = max(found, key=lambda option: (option[0], len(option[1])))
    return header, body


class _Paths:
    """Paths as the list's author wrote them, perhaps on Windows and before the folder moved."""

    def __init__(self, folder: Path, cells: Sequence[str]) -> None:
        self._folder = folder
        foreign = [path for path in map(PureWindowsPath, cells) if self._is_foreign(path)]
        levels = zip(*(path.parent.parts for path in foreign), strict=False)
        shared = list(itertools.takewhile(lambda names: len(set(names)) == 1, levels))
        # One old root for the whole list, so that two rows can never end at one file.
        depths = (
            depth
            for depth in range(1, len(shared) + 1)
            if any(os.path.exists(folder.joinpath(*path.parts[depth:])) for path in foreign)  # noqa: PTH110
        )
        self._depth = next(depths, None)

    def resolved(self, cell: str) -> Path:
        if self._is_foreign(written := PureWindowsPath(cell)):
            return (
                self._folder.joinpath(*written.parts[self._depth :]) if self._depth else Path(cell)
            )
        return self._folder / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111

    @staticmethod
    def _is_foreign(path: PureWindowsPath) -> bool:
        return os.name != "nt" and path.is_absolute()
