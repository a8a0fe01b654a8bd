"""Xvfb, for a Linux that has no screen."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from slicer_copy import SlicerError


@contextmanager
def screen() -> Iterator[dict[str, str]]:
    """Yields the variables that send a program's windows there."""
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield {}
        return
    if not shutil.which("Xvfb"):
        raise SlicerError("There is no screen, and no Xvfb. On Debian or Ubuntu, install xvfb.")
    # Xvfb picks a free display, and prints its number once it is ready.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1200x24"]
    command += ["-dpi", "96", "-nolisten", "tcp"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            if not (number := server.stdout.readline().strip() if server.stdout else ""):
                raise SlicerError(f"Xvfb did not start. To see why, run: {' '.join(command)}")
            yield {"DISPLAY": f":{number}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()
