"""How much of a model is loaded: the chosen members, and no more than these limits allow.

Each check raises ModelError before memory is spent.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from holistic_consistency.core.errors import ModelError

Item = TypeVar("Item")
MAX_STRUCTURES = 1000
MAX_MEMBERS = 100
GIB = 2**30
MAX_ZIP_BYTES = 64 * GIB
MAX_ZIP_ENTRIES = 100_000
# One checkpoint, or any other file that is unpacked into memory.
MAX_FILE_BYTES = 8 * GIB


def chosen_members(
    available: Mapping[str, Item], names: Sequence[str] | None, model: Path
) -> dict[str, Item]:
    """Those named, in the order given; all of them if none is. Raises for an unknown name."""
    if (count := len(names or available)) > MAX_MEMBERS:
        raise ModelError(
            f"The model {model} has {count} members, and the limit is {MAX_MEMBERS}. "
            "Choose some with --members."
        )
    for name in names or ():
        if name not in available:
            raise ModelError(
                f"The model in {model} has no member {name!r}. Choose from {', '.join(available)}."
            )
    return {name: available[name] for name in names or available}


def check_structures(count: int, model: object) -> None:
    """`model` only names it in the error."""
    if count > MAX_STRUCTURES:
        raise ModelError(
            f"The model {model} has {count} structures, and the limit is {MAX_STRUCTURES}. "
            "Check that its labels are classes, and not instances or grey values."
        )


def check_unpacked_size(size: int, limit: int, file: object) -> None:
    """`size` and `limit` are in bytes. `file` only names it in the error."""
    if size > limit:
        raise ModelError(
            f"{file} would unpack to {size / GIB:.1f} GiB, and the limit is {limit / GIB:g} GiB. "
            "Check that it is a model, and copy it again."
        )
