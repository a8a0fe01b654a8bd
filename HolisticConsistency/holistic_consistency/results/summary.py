"""The first line of result.json, which sums up the rest so that a long worklist lists quickly.

It lies in the same file, and is believed only while that file is as it was written: either it
still has the size and time that the line states, or it matches the line's checksum.
"""

import contextlib
import json
import os
import re
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

from holistic_consistency.core.files import FORMAT, atomic_write
from holistic_consistency.core.long_paths import reachable
from holistic_consistency.results.case import DECISIONS, RESULT

_OPENING = b'{"format": %d, "seal": "%d %d %08x", "summary": '
_SEAL = re.compile(rb'\{"format": %d, "seal": "(\d+) (\d+) ([0-9a-f]{8})", "summary": ' % FORMAT)
FIRST_BYTES = 4096


def write_with_summary(path: Path, summary: Mapping[str, Any], content: Mapping[str, Any]) -> None:
    fields = json.dumps(content, indent=1, allow_nan=False).removeprefix("{")
    rest = f"{json.dumps(summary, separators=(',', ':'), allow_nan=False)},{fields}\n".encode()
    # In the past, so that any later write gives another time, and even, as FAT needs.
    modified = int(time.time()) // 2 * 2 - 4
    with atomic_write(path) as temporary:
        temporary.write_bytes(_OPENING % (FORMAT, len(rest), modified, zlib.crc32(rest)) + rest)
        with contextlib.suppress(OSError):
            os.utime(temporary, (modified, modified))


def read_summary(path: Path | str) -> dict[str, Any] | None:
    """None if it can't be believed. Then the whole result must be read."""
    try:
        with open(reachable(path), "rb", buffering=0) as file:  # noqa: PTH123
            stored, status = file.read(FIRST_BYTES), os.fstat(file.fileno())
            if not (seal := _SEAL.match(stored)):
                return None
            start = seal.end()
            if (status.st_size - start, status.st_mtime) != (int(seal[1]), int(seal[2])):
                stored += file.readall()
                if zlib.crc32(memoryview(stored)[start:]) != int(seal[3], 16):
                    return None
            while b"\n" not in stored and (more := file.read(FIRST_BYTES)):
                stored += more
        return json.loads(stored[start : stored.index(b"\n") - 1].decode())
    except (OSError, ValueError):
        return None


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
