"""Keeping Slicer's window alive, and its views from drawing each step, during an action."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import qt
import slicer

from holistic_consistency.review import background
from holistic_consistency.review.session import ReviewSession

Step = Callable[[], None]


@dataclass(frozen=True)
class _Turn:
    session: ReviewSession
    # The result that was on show when the work began.
    shown: object
    takes_input: bool


_waiting: list[_Turn] = []
_put_off: deque[tuple[_Turn, Step, Step]] = deque()
_is_catching_up = False


def is_waiting() -> bool:
    """Whether an action is waiting for files. No other action or poll may start then."""
    return bool(_waiting)


def put_off(action: Step, refuse: Step) -> None:
    """While `is_waiting`. One of the two is called afterwards."""
    _put_off.append((_waiting[-1], action, refuse))


@contextlib.contextmanager
def working(session: ReviewSession, *, unasked: bool = False) -> Iterator[None]:
    """The user can't foresee `unasked` work, so a click or key that comes during it still counts.

    In the midst of their own action it does not: it could fall on a mask that is yet to come.
    """
    try:
        with _giving_turns(session, unasked):
            yield
    finally:
        _catch_up()


def _catch_up() -> None:
    """In the order of asking, also of what is put off in here."""
    global _is_catching_up
    if _is_catching_up:
        return
    _is_catching_up = True
    try:
        while _put_off:
            turn, action, refuse = _put_off.popleft()
            (action if turn.takes_input and turn.session.shown.showing is turn.shown else refuse)()
    finally:
        _is_catching_up = False


@contextlib.contextmanager
def _giving_turns(session: ReviewSession, takes_input: bool) -> Iterator[None]:
    shown = session.shown.showing
    with contextlib.ExitStack() as cursor, _paused():
        is_cursor_set = False

        def turn() -> None:
            nonlocal is_cursor_set
            if not is_cursor_set:
                is_cursor_set = True
                qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.BusyCursor))
                cursor.callback(qt.QApplication.restoreOverrideCursor)
            _waiting.append(_Turn(session, shown, takes_input))
            try:
                slicer.app.processEvents()
                # Between two cases there is nothing worth drawing.
                if shown is not None and session.shown.showing is shown:
                    with _resumed():
                        slicer.app.processEvents()
            finally:
                _waiting.pop()

        with session.shown.giving_turns(turn):
            yield
            takes_input = True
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
