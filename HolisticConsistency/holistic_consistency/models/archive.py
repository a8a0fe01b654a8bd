"""A model's files, on disk or in a zip. A zip is read in place, so nothing is ever written."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from holistic_consistency.core.errors import ModelError
from holistic_consistency.core.files import load_json
from holistic_consistency.models import limits

Place = Path | zipfile.Path


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Place]:
    """`path` may be a zip, or go on inside one, as in model.zip/Dataset004_Hippocampus.

    Raises ModelError for a zip that is damaged, too large or points outside itself.
    """
    zips = (p for p in (path, *path.parents) if p.suffix.lower() == ".zip" and p.is_file())
    file = next(zips, None)
    if file is None:
        yield path
        return
    try:
        with zipfile.ZipFile(file) as archive:
            _tidy_names(archive)
            _check_header(archive.infolist(), file)
            yield zipfile.Path(archive).joinpath(*path.relative_to(file).parts)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise ModelError(f"{file} is not a readable zip ({error}). Copy it again.") from error


def children(folder: Place) -> list[Place]:
    """In order of name, without hidden files. What can't be listed has none."""
    try:
        found: list[Place] = list(folder.iterdir()) if folder.is_dir() else []
    except OSError:
        return []
    shown = (place for place in found if not place.name.startswith((".", "__MACOSX")))
    return sorted(shown, key=lambda place: place.name)


def above(place: Place) -> Place:
    """The parent, typed so that it is a `Place` too."""
    return place.parent  # type: ignore[return-value, unused-ignore]


def content_of(file: Place) -> bytes:
    """All its bytes, unpacked."""
    if isinstance(file, Path):
        return file.read_bytes()
    with file.open("rb") as stream:
        # Asking for the declared size holds an entry to its header.
        return stream.read(file.root.getinfo(file.at).file_size)


def json_in(file: Place, kind: type = dict) -> Any:
    """A model's JSON file, as a `kind`. Raises ModelError."""
    if not file.is_file():
        raise ModelError(f"{file} is missing. Copy it from the training's results folder.")
    try:
        return kind(load_json(str(file), ModelError, content=content_of(file)))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{file} can't be read ({error}). Copy it again.") from error


def _check_header(entries: list[zipfile.ZipInfo], file: Path) -> None:
    if len(entries) > limits.MAX_ZIP_ENTRIES:
        raise ModelError(
            f"{file} holds {len(entries)} files, and the limit is {limits.MAX_ZIP_ENTRIES}. "
            "Export the model again, without its validation masks."
        )
    limits.check_unpacked_size(sum(e.file_size for e in entries), limits.MAX_ZIP_BYTES, file)
    for entry in entries:
        name = PureWindowsPath(entry.filename)
        if ".." in name.parts or any(PureWindowsPath(part).anchor for part in name.parts):
            raise ModelError(
                f"{file} holds {entry.filename!r}, which points outside the zip. "
                "Don't unpack it; export the model again."
            )
        is_encrypted = entry.flag_bits & 1
        if is_encrypted or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ModelError(
                f"{file} is encrypted or unusually compressed. Unpack it, and give the folder."
            )
        inner = f"{entry.filename} in {file}"
        limits.check_unpacked_size(entry.file_size, limits.MAX_FILE_BYTES, inner)


def _tidy_names(archive: zipfile.ZipFile) -> None:
    """Some Windows tools write backslashes into a zip, and tar starts each name with ./"""
    for entry in archive.filelist:
        entry.filename = entry.filename.replace("\\", "/").removeprefix("./")
    archive.filelist = [entry for entry in archive.filelist if entry.filename]
    archive.NameToInfo = {entry.filename: entry for entry in archive.filelist}
