"""What Slicer runs first. It runs the script that desktop_slicer.py asks for, and closes Slicer."""

import contextlib
import faulthandler
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import qt
import slicer


def run_script(argv: list[str]) -> str:
    """Returns what went wrong, if anything."""
    sys.argv = argv
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as ending:
        return str(ending.code or "")
    except BaseException:
        return traceback.format_exc()
    return ""


def main() -> None:
    job = json.loads(os.environ.pop("HOLISTIC_CONSISTENCY_SCRIPT"))
    folder = Path(job["folder"])
    (folder / "log_path").write_text(slicer.app.errorLogModel().filePath, encoding="utf-8")
    with (folder / "printed").open("a", buffering=1, encoding="utf-8") as printed:
        faulthandler.enable(printed)
        with contextlib.redirect_stdout(printed):
            problem = run_script(job["argv"])
        faulthandler.disable()
    (folder / "ended").write_text(problem, encoding="utf-8")
    # Unlike closing the window, this asks nothing about an unsaved scene.
    slicer.app.exit(0)


if __name__ == "__main__":
    qt.QTimer.singleShot(0, main)
