"""The data folder, with this user's models and engine, and how a process uses that engine."""

import atexit
import contextlib
import os
import sys
from pathlib import Path

from holistic_consistency.core.lock import try_lock

HOME_VARIABLE = "HOLISTIC_CONSISTENCY_HOME"
# Not PYTHONPATH, in which Slicer's launcher puts Slicer's packages first.
ENGINE_VARIABLE = "HOLISTIC_CONSISTENCY_ENGINE"
# The file in an engine's folder that each process which uses it holds locked.
IN_USE = "in-use"


def user_folder() -> Path:
    """It may not exist yet. Written out here because Slicer doesn't bundle platformdirs."""
    if os.environ.get(HOME_VARIABLE):
        return Path(os.environ[HOME_VARIABLE]).expanduser().absolute()
    if sys.platform == "win32":
        data = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
    elif sys.platform == "darwin":
        data = Path.home() / "Library" / "Application Support"
    else:
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data, "HolisticConsistency")


def use_engine() -> None:
    """Import from the engine that the environment names, if any, and keep repairs from removing it.

    The Python's own packages go, so that none stands in for one that the engine has lost.
    """
    engine = os.environ.get(ENGINE_VARIABLE)
    if not engine:
        return
    kept = [p for p in sys.path if Path(p).name not in ("site-packages", "dist-packages")]
    sys.path[:] = [engine, *kept]
    # An engine that can't be written to works all the same, and one that is gone fails later.
    with contextlib.suppress(OSError):
        lock = try_lock(Path(engine, IN_USE), shared=True)
        if lock:
            atexit.register(lock.close)
