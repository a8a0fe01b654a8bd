"""The lock between processes. Written out here because Slicer doesn't bundle filelock.

The system lets go of a lock when its process ends, however that happens, so none is ever stale.
"""

from __future__ import annotations

import io
import logging
import sys
from pathlib import Path

_log = logging.getLogger(__name__)


class Lock(io.FileIO):
    """An open file, which is locked until it is closed."""

    # False on a disk that has no locks, as some network disks do. There everyone gets one.
    is_enforced = True


def try_lock(path: Path, *, shared: bool = False) -> Lock | None:
    """Lock `path` without waiting, or return None if it is held, also by this process.

    The file is made if need be, and stays. Raises OSError if it can't be opened. A `shared` lock
    keeps out only one that is not. On Windows it just keeps the file's folder from being renamed.
    """
    lock = Lock(path, "a+")
    try:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        elif not shared:
            import msvcrt

            lock.seek(0)
            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
    except (BlockingIOError, PermissionError):
        lock.close()
        return None
    except OSError as error:
        _log.debug("This disk has no locks (%s).", error.strerror)
        lock.is_enforced = False
    return lock
