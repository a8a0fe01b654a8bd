"""Slow work on files and arrays, done in threads while the interface goes on.

An action still returns only when it is done, and raises what went wrong. While it waits, it calls
what the front end gave to `meanwhile`. So wait only where the scene is whole. No thread may touch
the scene, or Qt.
"""

import contextlib
import importlib
import math
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from holistic_consistency.core.errors import HolisticConsistencyError

Value = TypeVar("Value")

# The interface gets a turn this often while an action waits, but none during a brief action.
_TURN_SECONDS = 0.02
_BRIEF_SECONDS = 0.08
# What the work imports late. Two threads that import at once can each be left with half a module.
_LIBRARIES = ("SimpleITK", "scipy.ndimage", "scipy.sparse.csgraph", "pydicom")

_importing = threading.Lock()
_running: set[Future[Any]] = set()
_turn: Callable[[], None] | None = None
_next_turn = 0.0


class InterruptedActionError(HolisticConsistencyError):
    """What an action was working on changed while it waited."""


def load_libraries() -> None:
    """With a turn before each, so that a first `start` need not hold the interface up for all."""
    for library in _LIBRARIES:
        give_a_turn()
        importlib.import_module(library)


def start(work: Callable[..., Value], *arguments: object) -> Future[Value]:
    """In a thread of its own, so that one piece of work can wait for another."""
    future: Future[Value] = Future()
    # A failure's traceback would keep a case's arrays alive until Python next collects cycles.
    job = [partial(work, *arguments)]

    def do() -> None:
        try:
            with _importing:
                for library in _LIBRARIES:
                    importlib.import_module(library)
            future.set_result(job.pop()())
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            future.set_exception(error)

    threading.Thread(target=do, name="Holistic Consistency").start()
    _running.add(future)
    future.add_done_callback(_running.discard)
    return future


def wait(future: Future[Any], seconds: float = math.inf) -> bool:
    """Whether it is done by then."""
    deadline = monotonic() + seconds
    while True:
        give_a_turn()
        if future.done() or (left := deadline - monotonic()) <= 0:
            return future.done()
        futures.wait([future], min(left, _TURN_SECONDS))


def result_of(future: Future[Value]) -> Value:
    """Wait, giving turns. Raises what the work raised."""
    wait(future)
    return future.result()


def run(work: Callable[..., Value], *arguments: object) -> Value:
    """In a thread if the interface takes turns, and otherwise right here."""
    return result_of(start(work, *arguments)) if _turn else work(*arguments)


def give_a_turn() -> None:
    """Between two slow steps on the interface's own thread."""
    global _next_turn
    if (turn := _turn) and monotonic() >= _next_turn:
        # Whatever the interface sets off in its turn must not give further turns.
        with meanwhile(None):
            turn()
        _next_turn = monotonic() + _TURN_SECONDS


def rest() -> None:
    """A turn after which it does not matter what has changed."""
    # The caller has nothing left to give up.
    with contextlib.suppress(InterruptedActionError):
        give_a_turn()


@contextlib.contextmanager
def meanwhile(turn: Callable[[], None] | None) -> Iterator[None]:
    """In here, waiting calls `turn` about every 20 ms, on this thread. None calls nothing."""
    global _turn, _next_turn
    before, _turn = _turn, turn
    if before is None:
        _next_turn = monotonic() + _BRIEF_SECONDS
    try:
        yield
    finally:
        _turn = before


def let_run(seconds: float | None) -> None:
    """Wait for all work, at most this long. An idle Slicer lets no Python thread run by itself."""
    if running := list(_running):
        futures.wait(running, seconds)
