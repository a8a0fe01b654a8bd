"""Finding a case's scan again, and making sure that it is the one that was scored."""

import gzip
import hashlib
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from holistic_consistency.errors import InputError, StorageError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.results.case import SCAN_COPY, StoredCase

# Thousands of scans can share one file name, and each try reads a whole scan.
_NAMESAKES_TRIED = 5
_NIFTI_HEADER_BYTES = 348
_NIFTI_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}


class ScanMissingError(StorageError):
    """Ask for the folder that holds the scans."""


def scan_sha256(voxels: np.ndarray, grid: Grid) -> str:
    """Of [channel, k, j, i] voxels and their grid."""
    digest = hashlib.sha256(np.ascontiguousarray(voxels).data)
    digest.update(str((voxels.shape, (grid.affine.round(4) + 0.0).tolist())).encode())
    return digest.hexdigest()


class ScanFinder:
    """Looks where a result says that its scan is, then in and under `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = Path(folder).expanduser().absolute() if folder else None
        if self._folder and not self._folder.is_dir():
            raise InputError(f"{folder} is not a folder. Choose the one that holds the scans.")

    def read(self, case: StoredCase) -> tuple[list[Path], Image]:
        """The scan's files, and the image in the first. It needs neither nibabel nor torch."""
        scan = case.result.scan
        if scan.relative_paths == (SCAN_COPY,) and (case.folder / SCAN_COPY).exists():
            # The copy comes and goes with its run.
            return [case.folder / SCAN_COPY], read_with_itk(case.folder / SCAN_COPY)
        tried, refusals = set(), []
        for paths in self._candidates(case):
            place = tuple(path.resolve() for path in paths)
            if not paths or place in tried or not all(path.exists() for path in paths):
                continue
            tried.add(place)
            if paths[0].is_dir():
                raise InputError(
                    f"{paths[0]} is a DICOM folder. Load it first, then open the case over it."
                )
            try:
                images = [read_with_itk(path) for path in paths]
            except InputError as error:
                refusals.append(str(error))
                continue
            if _has_hash(paths, images, scan.sha256):
                return paths, images[0]
            refusals.append(f"{place[0]} is not the scan that was scored.")
        elsewhere = f", nor under {self._folder}" if self._folder else ""
        missing = f"The scan of {case.result.case} is no longer at {scan.absolute_paths[0]}"
        advice = "Choose the folder that holds the scans (--scans), or score the case again."
        raise ScanMissingError(" ".join([f"{missing}{elsewhere}.", *refusals[:1], advice]))

    def _candidates(self, case: StoredCase) -> Iterator[list[Path]]:
        scan = case.result.scan
        for recorded in (scan.relative_paths, scan.absolute_paths):
            yield [case.folder / path for path in recorded]
        if self._folder is None:
            return
        # A Windows path takes either separator, so it splits the paths of every system.
        parts = [PureWindowsPath(path).parts for path in scan.original_paths or scan.absolute_paths]
        for depth in range(min(map(len, parts)) - 1, 0, -1):
            yield [self._folder.joinpath(*own[-depth:]) for own in parts]
        for paths in zip(*map(self._namesakes, parts), strict=False):
            yield list(paths)

    def _namesakes(self, parts: Sequence[str]) -> list[Path]:
        """Files of that name, first those whose folders' names agree best."""

        def agreement(path: Path) -> list[bool]:
            return [a == b for a, b in zip(path.parts[::-1], parts[::-1], strict=False)]

        return sorted(self._files.get(parts[-1], []), key=agreement)[::-1][:_NAMESAKES_TRIED]

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for parent, _, names in os.walk(self._folder or ""):
            for name in names:
                files[name].append(Path(parent, name))
        return files


def _has_hash(paths: Sequence[Path], images: Sequence[Image], sha256: str) -> bool:
    if any(image.grid.shape != images[0].grid.shape for image in images):
        return False
    channels = [_as_scored(path, image) for path, image in zip(paths, images, strict=True)]
    voxels = channels[0] if len(channels) == 1 else np.concatenate(channels)
    return scan_sha256(voxels, images[0].grid) == sha256


def _as_scored(path: Path, image: Image) -> np.ndarray:
    """Scoring applies a NIfTI file's slope and intercept in float64, and ITK in float32."""
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz")):
        return image.voxels
    try:
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            header = file.read(_NIFTI_HEADER_BYTES)
            order = "<" if struct.unpack_from("<i", header)[0] == _NIFTI_HEADER_BYTES else ">"
            (code,) = struct.unpack_from(f"{order}h", header, 70)
            offset, slope, intercept = struct.unpack_from(f"{order}3f", header, 108)
            kind = np.dtype(order + _NIFTI_TYPES[code])
            scaled = bool(np.isfinite(slope)) and slope != 0 and (slope, intercept) != (1, 0)
            if not scaled and image.voxels.dtype.name == kind.name:
                return image.voxels
            file.seek(int(offset))
            stored = np.frombuffer(file.read(image.voxels.size * kind.itemsize), kind)
        voxels = stored.reshape(image.voxels.shape).astype(np.float64 if scaled else kind.name)
    except (OSError, EOFError, KeyError, ValueError, struct.error, zlib.error):
        return image.voxels
    if scaled and slope != 1:
        voxels *= slope
    if scaled and intercept:
        voxels += intercept
    return voxels
