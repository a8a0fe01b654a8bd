"""A way to draw. VTK can crash where there is none, so each is tried in a child process."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from holistic_consistency.core.child_process import run_program

WINDOW_VARIABLE = "VTK_DEFAULT_OPENGL_WINDOW"
_PROBE_SECONDS = 120
_PROBE = """
import sys
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkRenderWindow

renderer, window, pixels = vtkRenderer(), vtkRenderWindow(), vtkUnsignedCharArray()
renderer.SetBackground(1, 0, 1)
window.SetOffScreenRendering(True)
window.AddRenderer(renderer)
window.SetSize(8, 8)
window.Render()
window.GetPixelData(0, 0, 7, 7, 0, pixels, 0)
sys.exit(pixels.GetNumberOfTuples() == 0 or pixels.GetTuple3(0) != (255, 0, 255))
"""


def working_renderer() -> dict[str, str] | None:
    """The environment variables with which VTK draws off screen, or None if it can't."""
    choices: list[dict[str, str]] = [{}]
    if sys.platform == "linux" and WINDOW_VARIABLE not in os.environ:
        # Slices are cut on the CPU anyway, and software drawing leaves a server's GPU alone.
        choices.insert(0, {WINDOW_VARIABLE: "vtkOSOpenGLRenderWindow"})
    return next((variables for variables in choices if _draws(variables)), None)


def _draws(variables: dict[str, str]) -> bool:
    command = [sys.executable, "-c", _PROBE]
    return run_program(command, os.environ | variables, seconds=_PROBE_SECONDS)[1] == 0


@contextlib.contextmanager
def native_output_logged() -> Iterator[Path]:
    """VTK writes its warnings past Python, so the error stream itself goes to a private file."""
    descriptor, name = tempfile.mkstemp(prefix="holistic-consistency-review-", suffix=".log")
    sys.stderr.flush()
    terminal = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield Path(name)
    finally:
        sys.stderr.flush()
        os.dup2(terminal, 2)
        os.close(terminal)
        os.close(descriptor)
