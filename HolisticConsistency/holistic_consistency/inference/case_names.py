"""Names for cases' folders, such that one scan's result never replaces another's."""

import contextlib
import filecmp
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.errors import StorageError
from holistic_consistency.images.reading import name_without_extensions
from holistic_consistency.inference.settings import CaseInput
from holistic_consistency.results.case import StoredCase, case_folder

_MAX_NAME_BYTES = 200


def with_distinct_names(cases: Sequence[CaseInput], out: Path) -> list[CaseInput]:
    """Names that every file system takes, and keeps apart even if it ignores letter case.

    A name that is shared, or that `out` holds for another scan, gets its folder's in front.
    """
    counts = Counter(_folder_name(case.name).casefold() for case in cases)
    taken: set[str] = set()
    named = []
    for case in cases:
        plain = _folder_name(case.name)
        longer = _folder_name(f"{case.images[0].parent.name}_{plain}")
        # A scan keeps the name that it was given before, whatever is scored with it now.
        names = [
            name for name in (plain, longer) if _stored_scan(out, name) == case.images[0].resolve()
        ]
        if counts[plain.casefold()] == 1 and not _holds_another_scan(out, plain, case):
            names.append(plain)
        numbered = itertools.chain([longer], (f"{longer}_{n}" for n in itertools.count(2)))
        spare = (
            name
            for name in numbered
            if name.casefold() not in counts and not _holds_another_scan(out, name, case)
        )
        name = next(n for n in itertools.chain(names, spare) if n.casefold() not in taken)
        taken.add(name.casefold())
        named.append(replace(case, name=name))
    return named


def _stored_scan(out: Path, name: str) -> Path | None:
    with contextlib.suppress(StorageError, IndexError):
        return Path(StoredCase.open(case_folder(out, name)).result.scan.original_paths[0])
    return None


def _holds_another_scan(out: Path, name: str, case: CaseInput) -> bool:
    """Not if the scan was moved or copied, nor if the user chose the case's name."""
    scan, stored = case.images[0], _stored_scan(out, name)
    if case.name != name_without_extensions(scan) or not stored or not stored.exists():
        return False
    return not scan.exists() or not (stored.samefile(scan) or filecmp.cmp(stored, scan, False))


def _folder_name(name: str) -> str:
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "case"
    name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    return f"_{name}" if reserved else name
