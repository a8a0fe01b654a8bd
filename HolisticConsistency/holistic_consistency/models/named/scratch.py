"""Hidden folders for work in progress, and clearing away those that a killed process left."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from holistic_consistency.core import busy_files
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.lock import try_lock

_IN_WORK, _DISCARDED, _LOCK = ".adding-", ".removed-", "lock"
# Where the disk has no locks, only age shows that nobody works in a folder.
_ABANDONED_SECONDS = 24 * 3600


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """In `parent`, so that what is made there can be renamed into place."""
    sweep(parent)
    folder = parent / f"{_IN_WORK}{secrets.token_hex(4)}"
    try:
        with explained_write_errors(parent):
            folder.mkdir(parents=True)
            lock = try_lock(folder / _LOCK)
        with lock or contextlib.nullcontext():
            # Content says that the lock was held, so that a free one means an ended process.
            if lock and lock.is_enforced:
                with explained_write_errors(parent):
                    lock.write(b"held")
            yield folder
    finally:
        busy_files.discard(folder)


def is_intact(folder: Path) -> bool:
    """False if it was swept by another machine, on a share whose locks are local."""
    return (folder / _LOCK).exists()


def discard(folder: Path) -> None:
    """It goes at once. `sweep` frees its space."""
    busy_files.rename(folder, folder.with_name(f"{_DISCARDED}{secrets.token_hex(4)}"))


def sweep(parent: Path) -> None:
    """Remove what was discarded or abandoned in `parent`, as far as can be done."""
    for folder in list(parent.glob(f"{_IN_WORK}*")):
        # Another process may be sweeping too. What stays is tried again next time.
        with contextlib.suppress(OSError):
            if _is_abandoned(folder):
                discard(folder)
    for folder in list(parent.glob(f"{_DISCARDED}*")):
        busy_files.discard(folder)


def _is_abandoned(folder: Path) -> bool:
    if is_intact(folder) and (folder / _LOCK).stat().st_size:
        if lock := try_lock(folder / _LOCK):
            lock.close()
        return bool(lock and lock.is_enforced)
    return time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
