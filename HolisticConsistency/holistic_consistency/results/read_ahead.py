"""Getting many cases' files into the system's cache, so that listing them needn't wait on each."""

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from holistic_consistency.results.case import DECISIONS, RESULT
from holistic_consistency.results.summary import FIRST_BYTES

_THREADS = 8


def read_ahead(case_folders: Sequence[str]) -> None:
    """What can't be read is passed over: the real reading reports it."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(_THREADS):
            pool.submit(_read, case_folders[first::_THREADS])


def _read(case_folders: Sequence[str]) -> None:
    for folder in case_folders:
        with contextlib.suppress(OSError):
            _read_start(f"{folder}/{RESULT}")
            for name in os.listdir(f"{folder}/{DECISIONS}"):  # noqa: PTH208
                if name.endswith(".json"):
                    _read_start(f"{folder}/{DECISIONS}/{name}")


def _read_start(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.read(descriptor, FIRST_BYTES)
    finally:
        os.close(descriptor)
