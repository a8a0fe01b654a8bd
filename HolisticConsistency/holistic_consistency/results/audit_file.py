"""audit.json. It is apart from audit.py, which draws from the worklist that reads this file."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import damaged, read_json
from holistic_consistency.core.records import from_fields

AUDIT = "audit.json"
_REMEDY = "remove it and draw the sample again with the same seed"


@dataclass(frozen=True)
class Audit:
    seed: int
    size: int
    created: str
    # Every case that had a result at the first draw, shuffled. The sample is the first `size`.
    shuffled: tuple[str, ...]

    @property
    def cases(self) -> tuple[str, ...]:
        """The sample, in the order drawn."""
        return self.shuffled[: self.size]


def read_audit(folder: Path) -> Audit | None:
    """None if no sample has been drawn."""
    path = folder / AUDIT
    if not path.exists():
        return None
    try:
        audit = from_fields(Audit, read_json(path, _REMEDY))
    except TypeError as error:
        raise damaged(path, f"a field is missing: {error}", _REMEDY) from error
    if not (
        isinstance(audit.size, int)
        and isinstance(audit.shuffled, tuple)
        and all(isinstance(name, str) for name in audit.shuffled)
        and 0 < audit.size <= len(audit.shuffled)
    ):
        raise damaged(path, "a field is wrong", _REMEDY)
    return audit


def audit_cases(folder: Path) -> frozenset[str]:
    """The sample's names, for marking them in a list."""
    # A damaged file marks none. The review and `audit` tell of it.
    with contextlib.suppress(StorageError):
        if audit := read_audit(folder):
            return frozenset(audit.cases)
    return frozenset()
