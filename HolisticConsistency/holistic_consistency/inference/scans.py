"""Reading a case's scan, and refusing one that the model can't take."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import Box
from holistic_consistency.images.image import Image
from holistic_consistency.images.orientation import orientation_of
from holistic_consistency.images.reading import read_image
from holistic_consistency.inference.settings import CaseInput
from holistic_consistency.models.preprocessing import Channel
from holistic_consistency.results.case import SCAN_COPY
from holistic_consistency.results.record import ScanRecord
from holistic_consistency.results.scans import scan_sha256
from holistic_consistency.results.wording import counted


def read_scan(case: CaseInput, channels: Sequence[Channel]) -> Image:
    images = [read_image(path, case.series) for path in case.images]
    for path, image in zip(case.images, images, strict=True):
        _check_voxels(path, image.voxels)
        if not image.grid.matches(images[0].grid):
            raise InputError(
                f"{path} is on another grid than {case.images[0].name}. "
                "Register and resample all channels to one grid first."
            )
    voxels = images[0].voxels if len(images) == 1 else np.concatenate([i.voxels for i in images])
    if channels and len(voxels) != len(channels):
        size = " x ".join(str(length) for length in voxels.shape[::-1])
        names = ", ".join(channel.name for channel in channels)
        raise InputError(
            f"{case.images[0]} has {counted(len(voxels), 'channel')} ({size}), but the model takes "
            f"{len(channels)}: {names}. Give it the scans that it was trained for."
        )
    if voxels.min() == voxels.max():
        raise InputError(f"{case.images[0]} is blank: every voxel is {voxels.flat[0]:g}.")
    return Image(
        voxels,
        images[0].grid,
        tuple(warning for image in images for warning in image.warnings),
        all(image.loads_in_slicer for image in images),
        series=images[0].series if len(images) == 1 else None,
    )


def region_box(case: CaseInput, scan: Image) -> Box:
    region = case.region or [(0, size) for size in scan.grid.shape]
    bounds = zip(region, scan.grid.shape, strict=True)
    if not all(0 <= start < stop <= size for (start, stop), size in bounds):
        raise InputError(f"The region of interest {region} is not within {case.images[0]}.")
    return tuple(slice(start, stop) for start, stop in region)


def scan_record(
    case: CaseInput, scan: Image, channels: Sequence[Channel], folder: Path, *, copied: bool
) -> ScanRecord:
    paths = [(folder / SCAN_COPY).resolve()] if copied else [path.resolve() for path in case.images]
    try:
        relative = tuple(Path(os.path.relpath(path, folder.resolve())).as_posix() for path in paths)
    except ValueError:  # On Windows no relative path leads to another drive.
        relative = ()
    return ScanRecord(
        relative_paths=relative,
        absolute_paths=tuple(str(path) for path in paths),
        channels=tuple(channel.name for channel in channels)
        or tuple(f"channel {number}" for number in range(len(scan.voxels))),
        sha256=scan_sha256(scan.voxels, scan.grid),
        series=scan.series,
        original_paths=tuple(str(path.resolve()) for path in case.images),
        orientation=orientation_of(scan.grid),
    )


def _check_voxels(path: Path, voxels: np.ndarray) -> None:
    if voxels.dtype.kind not in "iuf":
        raise InputError(f"{path} holds {voxels.dtype} voxels. Save its magnitude as real numbers.")
    if voxels.dtype.kind == "f" and (bad := int((~np.isfinite(voxels)).sum())):
        raise InputError(
            f"{path} has {counted(bad, 'NaN or infinite voxel')}, which would spoil the whole "
            "mask. Replace them, for instance with the background value."
        )
