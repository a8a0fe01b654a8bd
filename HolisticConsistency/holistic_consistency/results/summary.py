"""The first line of result.json, which holds the case's row so that a long worklist lists quickly.

Listing 10,000 cases of 100 structures from whole results takes twenty times as long
(docs/performance.md). The line is believed only while the file is as it was written: either it
still has the size and time that its seal states, or, after a copy that kept no times, it matches
the seal's checksum.
"""

import base64
import contextlib
import functools
import json
import math
import os
import re
import struct
import time
import zlib
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from holistic_consistency.core.files import FORMAT, atomic_write, damaged
from holistic_consistency.core.long_paths import reachable
from holistic_consistency.results.case import RESULT, ROOM, Case
from holistic_consistency.results.record import CaseResult, structure_rank
from holistic_consistency.results.row import COLUMNS, Row, StructureScores

_OPENING = b'{"format": %d, "seal": "%d %d %08x", "summary": '
_SEAL = re.compile(rb'\{"format": %d, "seal": "(\d+) (\d+) ([0-9a-f]{8})", "summary": ' % FORMAT)
FIRST_BYTES = 4096
# A summary that was worked out by other rules is worked out again.
_EDITION = 2
# The case's name is its folder's.
_STORED_COLUMNS = COLUMNS[1:]


def row_of(folder: str, case: str) -> Row:
    """From the summary, or else the whole result. Raises StorageError if neither can be read."""
    stored = read_summary(f"{folder}/{RESULT}")
    if not stored or stored.get("edition") != _EDITION:
        stored = _summarize(reachable(Path(folder), ROOM))
    return _row(case, stored)


def row_without(folder: str, case: str, dismissed: Collection[str]) -> Row:
    """As if the findings with these keys were not there. It reads the whole result."""
    return _row(case, _summarize(reachable(Path(folder), ROOM), dismissed))


def _row(case: str, stored: Mapping[str, Any]) -> Row:
    row = Row(case, *map(stored["entry"].get, _STORED_COLUMNS))
    row.run, row.mask_key = stored["run"], stored["mask_key"]
    row.stored_estimate = stored["estimate"]
    row.severities, row.has_model = stored.get("severities"), stored.get("has_model", True)
    packed = base64.b64decode(stored["structure_scores"])
    row.structures = StructureScores(_names(stored["structures"]), packed)
    return row


def summary_of(result: CaseResult) -> dict[str, Any]:
    """The result's row, as JSON."""
    entry = Row.of(result.case, result)
    ranks = {item.value: structure_rank(item.ranking_score, 0.0) for item in result.weakest_first}
    scores = [ranks.get(item.value, math.nan) for item in result.structures]
    return {
        "edition": _EDITION,
        "entry": {
            key: value for key in _STORED_COLUMNS if (value := getattr(entry, key)) is not None
        },
        "estimate": asdict(result.estimate) if result.estimate else None,
        "run": result.run,
        "mask_key": result.mask_key,
        "has_model": result.has_model,
        "severities": result.severities or None,
        # As one text, which all cases of a model then share in memory.
        "structures": "".join(f"{item.name}\0" for item in result.structures),
        "structure_scores": base64.b64encode(struct.pack(f"<{len(scores)}d", *scores)).decode(),
    }


def write_with_summary(path: Path, summary: Mapping[str, Any], content: Mapping[str, Any]) -> None:
    """Write `content` as JSON, whole or not at all, behind the sealed line."""
    fields = json.dumps(content, indent=1, allow_nan=False).removeprefix("{")
    rest = f"{json.dumps(summary, separators=(',', ':'), allow_nan=False)},{fields}\n".encode()
    # In the past, so that any later write gives another time, and even, as FAT needs.
    modified = int(time.time()) // 2 * 2 - 4
    with atomic_write(path) as temporary:
        temporary.write_bytes(_OPENING % (FORMAT, len(rest), modified, zlib.crc32(rest)) + rest)
        # The checksum then stands in for the time.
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


def _summarize(folder: Path, dismissed: Collection[str] = ()) -> dict[str, Any]:
    result = Case.open(folder).result
    try:
        if dismissed and result.findings:
            standing = (finding for finding in result.findings if finding.key not in dismissed)
            result = replace(result, findings=tuple(standing))
        summary = summary_of(result)
        for name in (
            "hc",
            "combined",
            "severity",
            "estimated_dice",
            "estimate_low",
            "estimate_high",
        ):
            if not isinstance(summary["entry"].get(name), int | float | None):
                raise TypeError(f"{name} is not a number")
        return summary
    except (TypeError, AttributeError, struct.error) as error:
        raise damaged(folder / RESULT, f"a field is wrong: {error}") from error


@functools.lru_cache(maxsize=32)
def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split("\0")[:-1])
