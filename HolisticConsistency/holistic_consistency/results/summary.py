"""The first line of result.json, which sums up the rest so that a long worklist lists quickly.

It lies in the same file, under a checksum, so it can't fall out of step with the result.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holistic_consistency.results.files import FORMAT, atomic_write, read_bytes

_OPENING = b'{"format": %d, "crc32": "%08x", "summary": '
_SUMMARY_START = len(_OPENING % (FORMAT, 0))


def write_with_summary(path: Path, summary: Mapping[str, Any], content: Mapping[str, Any]) -> None:
    fields = json.dumps(content, indent=1, allow_nan=False).removeprefix("{")
    rest = f"{json.dumps(summary, separators=(',', ':'), allow_nan=False)},{fields}\n".encode()
    with atomic_write(path) as temporary:
        temporary.write_bytes(_OPENING % (FORMAT, zlib.crc32(rest)) + rest)


def read_summary(path: Path | str) -> dict[str, Any] | None:
    """None unless the file is just as it was written. Then only the whole of it can be trusted."""
    try:
        stored = read_bytes(path)
    except OSError:
        return None
    if not stored.startswith(_OPENING % (FORMAT, zlib.crc32(memoryview(stored)[_SUMMARY_START:]))):
        return None
    return json.loads(stored[_SUMMARY_START : stored.index(b",\n")].decode())
