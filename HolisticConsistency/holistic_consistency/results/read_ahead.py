"""Getting many cases' files into the system's cache, so that listing them needn't wait on each."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from holistic_consistency.results.case import DECISIONS, RESULT
from holistic_consistency.results.summary import FIRST_BYTES

_THREADS = 8
_SAMPLE = 40
# A first reading this much slower than a second came from the disk, not the cache.
_SLOWER = 3


def read_ahead(case_folders: Sequence[str]) -> None:
    """What can't be read is passed over: the real reading reports it."""
    sample = case_folders[:: len(case_folders) // _SAMPLE + 1]
    if _seconds_to_read(sample) < _SLOWER * _seconds_to_read(sample):
        return
    if hasattr(os, "posix_fadvise"):
        # The system then fetches them all at once, which is quicker than threads.
        for file in _opened(case_folders):
            with contextlib.suppress(OSError):
                os.posix_fadvise(file, 0, FIRST_BYTES, os.POSIX_FADV_WILLNEED)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(_THREADS):
            pool.submit(_read, case_folders[first::_THREADS])


def _seconds_to_read(case_folders: Sequence[str]) -> float:
    start = perf_counter()
    _read(case_folders)
    return perf_counter() - start


def _read(case_folders: Sequence[str]) -> None:
    for file in _opened(case_folders):
        with contextlib.suppress(OSError):
            os.read(file, FIRST_BYTES)


def _opened(case_folders: Sequence[str]) -> Iterator[int]:
    """The descriptor of each file that a listing reads."""
    for folder in case_folders:
        names = [RESULT]
        with contextlib.suppress(OSError):
            found = os.listdir(f"{folder}/{DECISIONS}")  # noqa: PTH208
            names += [f"{DECISIONS}/{name}" for name in found if name.endswith(".json")]
        for name in names:
            try:
                file = os.open(f"{folder}/{name}", os.O_RDONLY)
            except OSError:
                continue
            try:
                yield file
            finally:
                os.close(file)
