"""Where this user's models and engine are kept, out of reach of an update of Slicer."""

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
