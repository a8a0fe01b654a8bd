"""Where this user's models and engine are kept, and how a process comes to use that engine."""

import contextlib
import os
import sys
from pathlib import Path

HOME_VARIABLE = "HOLISTIC_CONSISTENCY_HOME"


def user_folder() -> Path:
    """It may not exist yet. Written out here because Slicer doesn't bundle platformdirs."""
    if chosen := os.environ.get(HOME_VARIABLE):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "win32":
        data = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
    elif sys.platform == "darwin":
        data = Path.home() / "Library" / "Application Support"
    else:
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data, "HolisticConsistency")


# Not PYTHONPATH, in which Slicer's launcher puts Slicer's packages first.
ENGINE_VARIABLE = "HOLISTIC_CONSISTENCY_ENGINE"
IN_USE = "in-use"


def use_engine() -> None:
    """The Python's own packages go, so that none stands in for one that the engine has lost."""
    engine = os.environ.get(ENGINE_VARIABLE)
    if not engine:
        return
    kept = [p for p in sys.path if Path(p).name not in ("site-packages", "dist-packages")]
    sys.path[:] = [engine, *kept]
    # Open until this process ends, so that no repair removes the folder from under it.
    with contextlib.suppress(OSError):
        mark = os.open(Path(engine, IN_USE), os.O_RDWR | os.O_CREAT, 0o666)
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
