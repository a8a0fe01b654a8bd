"""The table that says which subject each training case is of."""

from collections.abc import Sequence
from pathlib import Path

from holistic_consistency.errors import InputError
from holistic_consistency.images.reading import name_without_extensions
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.results.spreadsheets import read_with_each_separator

_COLUMNS = ("case", "subject")


def read_subjects(path: Path, cases: Sequence[str]) -> dict[str, str]:
    """Every case needs a subject. Rows of other cases are ignored."""
    wanted, subjects = set(cases), dict[str, str]()
    for line, written, subject in _rows(path):
        case = written if written in wanted else name_without_extensions(Path(written))
        # "P01" and "p01 " are taken as one: keeping too much together does no harm.
        subject = " ".join(subject.casefold().split())
        if case in wanted and subject and subjects.setdefault(case, subject) != subject:
            raise InputError(
                f"Line {line} of {path} gives the case {case} a second subject. Keep one."
            )
    if missing := [case for case in cases if case not in subjects]:
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise InputError(
            f"{path} gives no subject for the case {missing[0]}{more}. "
            "Give each case a row, under the name of its label map."
        )
    return subjects


def _rows(path: Path) -> list[tuple[int, str, str]]:
    """The header is the first row with both columns, and that tells the separator too."""
    for table in read_with_each_separator(path):
        for index, (_, cells) in enumerate(table):
            header = [comparable_name(cell) for cell in cells]
            if any(header.count(name) != 1 for name in _COLUMNS):
                continue
            case, subject = map(header.index, _COLUMNS)
            rows = []
            for line, row in table[index + 1 :]:
                if any(row[len(header) :]):
                    raise InputError(
                        f"Line {line} of {path} has more cells than the header. "
                        "Put quotes round a cell with a separator."
                    )
                row += [""] * len(header)
                rows.append((line, row[case], row[subject]))
            return rows
    raise InputError(
        f"{path} needs a header with one column named case and one named subject, "
        "and must be saved as CSV."
    )
