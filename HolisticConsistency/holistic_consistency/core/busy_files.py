"""Renaming and removing files that another program may have open for a moment.

Windows refuses both while a virus scanner, an indexer or a colleague has the file open, or any
file in the folder. A Windows share does the same to Linux and macOS.
"""

import contextlib
import errno
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import TypeVar

from holistic_consistency.core.long_paths import reachable

# Windows says "access denied" for an open file too. Elsewhere that is about permissions.
BUSY = (errno.EBUSY, errno.EACCES) if sys.platform == "win32" else (errno.EBUSY,)
PATIENCE_SECONDS = 5.0
# For tidying up, which is not worth holding up a window.
BRIEF_SECONDS = 0.1

_Result = TypeVar("_Result")


def when_free(action: Callable[[], _Result], seconds: float = PATIENCE_SECONDS) -> _Result:
    """Try `action` again while its file is busy. After `seconds`, its OSError is raised."""
    pause = 0.005
    while True:
        try:
            return action()
        except OSError as error:
            if error.errno not in BUSY or seconds <= 0:
                raise
        sleep(min(pause, seconds))
        seconds -= pause
        pause = min(2 * pause, 0.25)


def rename(source: Path, target: Path, seconds: float = PATIENCE_SECONDS) -> Path:
    """For a `target` that should not exist."""
    when_free(lambda: reachable(source).rename(reachable(target)), seconds)
    return target


def replace(source: Path, target: Path) -> None:
    """`target` is overwritten in one step, if it exists."""
    when_free(lambda: reachable(source).replace(reachable(target)))


def remove(file: Path) -> None:
    """One that is gone already is no error."""
    when_free(lambda: reachable(file).unlink(missing_ok=True))


def remove_empty(folder: Path) -> None:
    """Raises OSError if the folder holds anything, or is gone."""
    when_free(reachable(folder).rmdir)


def discard(path: Path) -> None:
    """Remove a file, a link or a whole folder, as far as can be done. Nothing is raised."""
    path = reachable(path)
    # What stays only takes up room, and must not hide the error that is being tidied up after.
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            when_free(path.unlink, BRIEF_SECONDS)
            return
        try:
            when_free(lambda: shutil.rmtree(path), BRIEF_SECONDS)
        except OSError:
            shutil.rmtree(path, ignore_errors=True)
