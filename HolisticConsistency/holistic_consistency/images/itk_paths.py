"""Paths that ITK can open.

On Windows its readers and writers pass names to C in the system's code page, which garbles letters
outside ASCII and knows no long paths. Anywhere, SimpleITK can't take a name that isn't valid
Unicode.
"""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from holistic_consistency.long_paths import reachable, usual

ASCII_ONLY = sys.platform == "win32"


@contextlib.contextmanager
def name_for_itk(path: Path, *, writing: bool = False) -> Iterator[str]:
    """The path itself if it will do, else a short form of it, else that of a temporary copy."""
    path = reachable(path)
    for candidate in map(usual, (path, _short(path.parent) / path.name)):
        if _will_do(str(candidate)):
            yield str(candidate)
            return
    # ITK chooses the format by the extension.
    extension = "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        stand_in = _short(Path(folder)) / f"image{extension}"
        if not writing:
            try:
                os.link(path, stand_in)
            except OSError:
                shutil.copyfile(path, stand_in)
        yield str(stand_in)
        if writing:
            shutil.copyfile(stand_in, path)


def _will_do(name: str) -> bool:
    if reachable(name) != name:
        return False
    return name.isascii() if ASCII_ONLY else name.encode(errors="ignore").decode() == name


def _short(folder: Path) -> Path:
    """Windows' 8.3 name for the folder, where the drive keeps such names."""
    if sys.platform == "win32":
        name = ctypes.create_unicode_buffer(32768)
        if ctypes.windll.kernel32.GetShortPathNameW(str(folder), name, len(name)):
            return Path(name.value)
    return folder
