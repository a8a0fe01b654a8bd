"""Sizes past which a model is refused before memory is spent on it."""

from holistic_consistency.core.errors import ModelError

MAX_STRUCTURES = 1000
MAX_MEMBERS = 100
GIB = 2**30
MAX_ZIP_BYTES = 64 * GIB
MAX_ZIP_ENTRIES = 100_000
# One checkpoint, or any other file that is unpacked into memory.
MAX_FILE_BYTES = 8 * GIB


def check_structures(count: int, model: object) -> None:
    if count > MAX_STRUCTURES:
        raise ModelError(
            f"The model {model} has {count} structures, and the limit is {MAX_STRUCTURES}. "
            "Check that its labels are classes, and not instances or grey values."
        )


def check_members(count: int, model: object) -> None:
    if count > MAX_MEMBERS:
        raise ModelError(
            f"The model {model} has {count} members, and the limit is {MAX_MEMBERS}. "
            "Choose some with --members."
        )


def check_unpacked_size(size: int, limit: int, file: object) -> None:
    if size > limit:
        raise ModelError(
            f"{file} would unpack to {size / GIB:.1f} GiB, and the limit is {limit / GIB:g} GiB. "
            "Check that it is a model, and copy it again."
        )
