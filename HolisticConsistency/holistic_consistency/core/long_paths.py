r"""Paths beyond the 260 characters that Windows allows unless an administrator lifts the limit.

Written as \\?\C:\... a path has no such limit. Windows then takes it literally, with no "/" or
"..", and few other programs understand it. So only a path that needs it gets that form, and none
is stored in it.
"""

import ntpath
import os
import sys
from pathlib import Path
from typing import TypeVar, cast

# 260 counts the closing zero, and a new folder must leave 12 more for a file's name.
LONGEST = 247 if sys.platform == "win32" else None
_DRIVE, _SHARE = "\\\\?\\", "\\\\?\\UNC\\"

_Path = TypeVar("_Path", bound=Path | str)


def reachable(path: _Path, room: int = 0) -> _Path:
    """The path in a form that works, also with `room` more characters after it."""
    if LONGEST is None:
        return path
    whole = os.path.abspath(_without_prefix(str(path)))  # noqa: PTH100
    # Windows counts in UTF-16.
    length = len(whole.encode("utf-16-le", "surrogatepass")) // 2
    if length + room <= LONGEST and usual(path) == path:
        return path
    return _like(path, _with_prefix(whole))


def usual(path: _Path) -> _Path:
    """The form to store, to compare, and to give to other programs."""
    return path if LONGEST is None else _like(path, _without_prefix(str(path)))


def _like(path: _Path, text: str) -> _Path:
    return cast(_Path, text if isinstance(path, str) else Path(text))


def _with_prefix(whole: str) -> str:
    whole = ntpath.normpath(whole)
    return _SHARE + whole[2:] if whole.startswith("\\\\") else _DRIVE + whole


def _without_prefix(path: str) -> str:
    return "\\\\" + path[len(_SHARE) :] if path.startswith(_SHARE) else path.removeprefix(_DRIVE)
