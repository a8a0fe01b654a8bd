"""A case's .npz files: named arrays, and members' masks as differences from the scored mask."""

import contextlib
import threading
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from holistic_consistency.core.files import FORMAT, atomic_write, check_format, damaged

# What reading one can raise.
UNREADABLE = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)
# numpy's own level takes three times as long, for a third less room.
_COMPRESSION_LEVEL = 2
# numpy parses headers with `ast`, which two threads can't use at once before Python 3.11.8.
_reading = threading.Lock()


def write_arrays(path: Path, **arrays: ArrayLike) -> None:
    """Write a compressed .npz, whole or not at all, and add its format number."""
    with (
        atomic_write(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, True, _COMPRESSION_LEVEL) as archive,
    ):
        for name, values in {"format": FORMAT, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values, allow_pickle=False)


def read_arrays(path: Path, *only: str, newest: int = FORMAT) -> dict[str, np.ndarray]:
    """A .npz's arrays, or `only` these. Raises NewerFormatError, or one of UNREADABLE."""
    with path.open("rb") as file, _reading, np.load(file) as arrays:
        check_format(path, int(arrays["format"]), newest=newest)
        return {name: arrays[name] for name in only or arrays}


@dataclass(frozen=True, eq=False)
class Difference:
    """A member has `labels` at the ascending flat `indices`, and the base's labels elsewhere."""

    indices: np.ndarray
    labels: np.ndarray

    @classmethod
    def between(cls, base: np.ndarray, member: np.ndarray) -> "Difference":
        """Of two label maps of one shape."""
        differs = base != member
        return cls(np.flatnonzero(differs), member[differs])

    def applied_to(self, base: np.ndarray) -> np.ndarray:
        """The member's label map, as a new array of a type that holds both's labels."""
        member = base.astype(np.promote_types(base.dtype, self.labels.dtype), order="C")
        member.reshape(-1)[self.indices] = self.labels
        return member


def write_difference(path: Path, difference: Difference) -> None:
    """Indices must be less than 2**32 apart."""
    # Steps between neighbouring indices are mostly small, so they compress far better.
    steps = np.diff(difference.indices, prepend=0).astype(np.uint32)
    write_arrays(path, steps=steps, labels=difference.labels)


def refuse_newer_member(path: Path) -> None:
    """Raise NewerFormatError if a later version wrote this member's file."""
    # Replacing a damaged one is the cure.
    with contextlib.suppress(*UNREADABLE):
        read_arrays(path, "format")


def read_difference(path: Path) -> Difference:
    """Raises StorageError if the file is missing, damaged or newer."""
    try:
        arrays = read_arrays(path)
        steps = arrays["steps"].astype(np.int64)
        return Difference(np.cumsum(steps, out=steps), arrays["labels"])
    except UNREADABLE as error:
        raise damaged(path, error) from error
