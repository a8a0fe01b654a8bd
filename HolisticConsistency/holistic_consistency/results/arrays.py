"""Named arrays in one .npz file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from holistic_consistency.results.files import FORMAT, atomic_write

# What reading one can raise.
UNREADABLE = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)
# numpy's own level takes three times as long, for a third less room.
_COMPRESSION_LEVEL = 2


def write_arrays(path: Path, **arrays: ArrayLike) -> None:
    with (
        atomic_write(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, True, _COMPRESSION_LEVEL) as archive,
    ):
        for name, values in {"format": FORMAT, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values, allow_pickle=False)
