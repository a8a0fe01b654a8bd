"""Volumes that are 2D pictures, which the model must see as it does on the command line.

Slicer keeps a picture's rows and columns as they are, but may take its DPI for a spacing. So
the worker is given a picture again, and the result's pixels are laid on the volume's.
"""

import contextlib
import shutil
from pathlib import Path, PureWindowsPath

import numpy as np
import slicer
from PIL import ExifTags
from PIL import Image as Picture

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.images.itk_files import read_with_itk, write_image
from holistic_consistency.images.pictures import is_picture, picture_grid
from holistic_consistency.results.record import ScanRecord
from holistic_consistency.review.scene.geometry import voxels_of
from holistic_consistency.review.scene.volumes import has_voxels, volume_grid

# An attribute, because saving a scene gives a volume another file.
_PICTURE = "HolisticConsistency.Picture"


def holds_picture(volume: slicer.vtkMRMLVolumeNode | None) -> bool:
    if volume is None or not has_voxels(volume) or volume_grid(volume).shape[0] != 1:
        return False
    return bool(volume.GetAttribute(_PICTURE)) or is_picture(_file_of(volume))


def mark_as_picture(volume: slicer.vtkMRMLVolumeNode) -> None:
    volume.SetAttribute(_PICTURE, "true")


def was_picture(record: ScanRecord) -> bool:
    return any(is_picture(Path(PureWindowsPath(path).name)) for path in record.original_paths)


def export_picture(volume: slicer.vtkMRMLVolumeNode, stem: Path) -> Path:
    """Write the volume as a picture, with no loss, and give the file."""
    with contextlib.suppress(OSError, ValueError), Picture.open(_file_of(volume)) as picture:
        if picture.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
            raise InputError(
                f"{_file_of(volume)} is stored on its side or mirrored (EXIF), which Slicer may "
                "ignore. Save it upright, or score it on the command line and open the result."
            )
    channels = np.moveaxis(voxels_of(volume.GetImageData()), -1, 0)
    mark_as_picture(volume)
    with explained_write_errors(stem.parent):
        # JPEG decoders differ a little, so the engine's own must read the file.
        if _is_unchanged(channels, file := _file_of(volume)):
            return shutil.copyfile(file, stem.with_suffix(file.suffix))
        path = stem.with_suffix(".png" if channels.dtype == np.uint8 else ".tif")
        write_image(path, channels, picture_grid(channels.shape[1:]))
    return path


def _is_unchanged(channels: np.ndarray, file: Path) -> bool:
    try:
        return is_picture(file) and np.array_equal(read_with_itk(file).voxels, channels)
    except InputError:
        return False


def _file_of(volume: slicer.vtkMRMLVolumeNode) -> Path:
    storage = volume.GetStorageNode()
    return Path((storage and storage.GetFullNameFromFileName()) or "")
