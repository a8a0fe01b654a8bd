"""Writing files so that a reader sees the whole file or none, and reading JSON."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import HolisticConsistencyError, InputError, StorageError
from holistic_consistency.core.long_paths import reachable, usual

# What every kind of file starts with. Never raise it, or older versions would refuse them all.
# A kind that changes passes its own number as `newest`, to read and to write.
FORMAT = 1
_REMEDY = "score the case again"


class NewerFormatError(StorageError):
    """Unlike a damaged file, this one must not be replaced."""


def now() -> str:
    """UTC, in ISO 8601 with milliseconds, so that the texts sort by time."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def unique_name() -> str:
    """A name that sorts by time, and that no other process or machine will pick."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"


@contextlib.contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that names `path` and the next step."""
    try:
        yield
    except OSError as error:
        close = "Close any program that has it open. " if error.errno in busy_files.BUSY else ""
        raise StorageError(
            f"{usual(path)} can't be written ({error.strerror or error}). {close}"
            "Check the folder's permissions and free space, then try again."
        ) from error


def make_shared_folder(folder: Path) -> None:
    """With its parent's permissions, so that whoever makes it doesn't lock colleagues out."""
    # A colleague may have just made it.
    with explained_write_errors(folder), contextlib.suppress(FileExistsError):
        folder.mkdir()
        # Many shares have no such permissions.
        with contextlib.suppress(OSError):
            shutil.copymode(folder.parent, folder)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to `path` once it is on disk."""
    # The name ends as the real one does, because writers choose the format by it.
    temporary = reachable(path.with_name(f".{secrets.token_hex(4)}.{path.name}"))
    try:
        with explained_write_errors(path):
            temporary.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with busy_files.when_free(lambda: temporary.open("rb+")) as file:
                os.fsync(file.fileno())
            busy_files.replace(temporary, path)
    finally:
        busy_files.discard(temporary)


def write_json(path: Path, content: Mapping[str, Any], *, newest: int = FORMAT) -> None:
    """Write whole or not at all, with the format number `newest`. A newer file is never replaced.

    NaN and infinity raise ValueError, since other readers refuse them.
    """
    refuse_newer(path, newest=newest)
    text = json.dumps({"format": newest, **content}, indent=1, allow_nan=False)
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def load_json(
    path: Path | str,
    error: type[HolisticConsistencyError] = InputError,
    *,
    content: bytes | None = None,
    pairs: Callable[[list[tuple[str, Any]]], Any] | None = None,
) -> Any:
    """Any JSON file, in UTF-8, -16 or -32. Raises `error`, with the file and the cause.

    `content` is the file's bytes, if it lies in a zip. `pairs` is `json`'s `object_pairs_hook`.
    """
    try:
        if content is None:
            # Paths are also taken as text, which is much quicker for ten thousand files.
            with open(reachable(path), "rb", buffering=0) as file:  # noqa: PTH123
                content = file.readall()
        return json.loads(content, object_pairs_hook=pairs)
    except OSError as cause:
        raise error(f"{path} can't be read ({cause.strerror}). Check the path.") from cause
    except (ValueError, RecursionError) as cause:
        hint = " Write paths with / and not \\." if "escape" in str(cause) else ""
        raise error(
            f"{path} is not valid JSON ({cause}). Correct it there, and save it as UTF-8.{hint}"
        ) from cause


def names_in(folder: Path | str) -> list[str]:
    """Without hidden files, which are unfinished. Empty if there is no such folder."""
    try:
        return [name for name in os.listdir(reachable(folder)) if name[0] != "."]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StorageError(
            f"{folder} can't be read ({error.strerror}). Check its permissions."
        ) from error


def read_json(path: Path | str, remedy: str = _REMEDY, *, newest: int = FORMAT) -> dict[str, Any]:
    """The content that `write_json` stored, without its format number."""
    try:
        content = load_json(path, StorageError)
    except StorageError as error:
        if isinstance(error.__cause__, OSError):
            raise
        raise damaged(path, error.__cause__, remedy) from error
    number = content.pop("format", None) if isinstance(content, dict) else None
    check_format(path, number, remedy, newest=newest)
    return content


def refuse_newer(path: Path, *, newest: int = FORMAT) -> None:
    """Call it before replacing or removing a JSON file. A missing or damaged one passes."""
    try:
        read_json(path, newest=newest)
    except NewerFormatError:
        raise
    except StorageError:
        # Replacing it is the cure.
        pass


def check_format(
    path: Path | str, number: object, remedy: str = _REMEDY, *, newest: int = FORMAT
) -> None:
    """Raise NewerFormatError if `number` is above `newest`, and StorageError if it is none."""
    if not isinstance(number, int):
        raise damaged(path, "it has no format number", remedy)
    if number > newest:
        raise NewerFormatError(
            f"{path} has format {number}, and this version reads up to {newest}. "
            "Update Holistic Consistency."
        )


def damaged(path: Path | str, cause: object, remedy: str = _REMEDY) -> StorageError:
    """The error to raise for a stored file. `remedy` follows "Restore it, or"."""
    return StorageError(f"{path} is damaged ({cause}). Restore it, or {remedy}.")
