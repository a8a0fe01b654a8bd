"""Keeping Slicer's window alive, and its views from drawing each step, during an action."""

import contextlib
from collections.abc import Iterator

import qt
import slicer

from holistic_consistency.review import background
from holistic_consistency.scene.workbench import Workbench

_waiting: list[Workbench] = []


def is_waiting() -> bool:
    """Whether an action is waiting for files. No other action or tick may start then."""
    return bool(_waiting)


@contextlib.contextmanager
def working(workbench: Workbench) -> Iterator[None]:
    shown = workbench.state
    with contextlib.ExitStack() as cursor, _paused():
        is_cursor_set = False

        def turn() -> None:
            nonlocal is_cursor_set
            if not is_cursor_set:
                is_cursor_set = True
                qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.BusyCursor))
                cursor.callback(qt.QApplication.restoreOverrideCursor)
            _waiting.append(workbench)
            try:
                slicer.app.processEvents()
                # Between two cases there is nothing worth drawing.
                if shown is not None and workbench.state is shown:
                    with _resumed():
                        slicer.app.processEvents()
            finally:
                _waiting.pop()

        with workbench.giving_turns(turn):
            yield
            # So that drawing the outcome does not add to the same pause.
            background.rest()


@contextlib.contextmanager
def _paused() -> Iterator[None]:
    """Otherwise Slicer draws a view at each change that comes a frame's time after the last."""
    slicer.app.pauseRender()
    try:
        yield
    finally:
        slicer.app.resumeRender()


@contextlib.contextmanager
def _resumed() -> Iterator[None]:
    slicer.app.resumeRender()
    try:
        yield
    finally:
        slicer.app.pauseRender()
