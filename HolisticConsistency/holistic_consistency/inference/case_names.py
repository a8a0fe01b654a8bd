"""Names for cases' folders, such that one scan's result never replaces another's."""

import contextlib
import filecmp
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.errors import InputError, StorageError
from holistic_consistency.images.dicom import chosen_series, series_files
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
        names = [name for name in (plain, longer) if _holds_this_scan(out, name, case)]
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


def _stored_scan(out: Path, name: str) -> tuple[Path, str | None] | None:
    with contextlib.suppress(StorageError, IndexError):
        scan = StoredCase.open(case_folder(out, name)).result.scan
        return Path(scan.original_paths[0]), scan.series
    return None


def _holds_this_scan(out: Path, name: str, case: CaseInput) -> bool:
    stored = _stored_scan(out, name)
    if not stored or "\0" in str(case.images[0]) or stored[0] != case.images[0].resolve():
        return False
    # A series that can no longer be read is still this one, and its old result must go.
    return not stored[1] or _series_key(case) in (stored[1], None)


def _holds_another_scan(out: Path, name: str, case: CaseInput) -> bool:
    """Not if the scan was moved or copied."""
    if not (found := _stored_scan(out, name)):
        return False
    stored, series = found
    try:
        if series and _series_key(case) not in (series, None):
            return True
        if not stored.exists() or stored.resolve() == case.images[0].resolve():
            return False
        files = [series_files(p, series)[0] if series else p for p in (stored, case.images[0])]
        return not filecmp.cmp(files[0], files[1], False)
    except (OSError, ValueError, InputError):
        return True


def _series_key(case: CaseInput) -> str | None:
    with contextlib.suppress(InputError):
        return chosen_series(case.images[0], case.series).key
    return None


def _folder_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "case"
    name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    return f"_{name}" if reserved else name
