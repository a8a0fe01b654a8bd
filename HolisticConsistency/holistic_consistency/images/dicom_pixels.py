"""The pixels of DICOM frames, in their real units."""

import math
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom

from holistic_consistency.errors import InputError
from holistic_consistency.images.dicom_headers import Frame
from holistic_consistency.images.itk_files import read_with_itk

# The elements that say how pixels are stored: their layout, any palette, and the pixels.
_KEPT = ((0x00280002, 0x00280011), (0x00280100, 0x00280103), (0x00281101, 0x00281223))
_PIXEL_DATA = 0x7FE00010
_SECONDARY_CAPTURE = pydicom.uid.UID("1.2.840.10008.5.1.4.1.1.7")


def read_frames(frames: Sequence[Frame]) -> np.ndarray:
    """[channel, frame, row, column]: 16-bit integers if the values fit, else 32-bit floats."""
    places = defaultdict(list)
    for place, frame in enumerate(frames):
        places[frame.file].append(place)
    voxels = None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for file, own in places.items():
            stored = _stored_values(file, Path(scratch, "pixels.dcm"))
            if voxels is None:
                voxels = np.zeros((len(stored), len(frames), *frames[0].shape), np.int16)
            for place in own:
                frame = frames[place]
                values = stored[:, frame.index].astype(np.float64) * frame.slope + frame.intercept
                if voxels.dtype == np.int16 and not _fits_16_bits(values):
                    voxels = voxels.astype(np.float32)
                voxels[:, place] = values
    assert voxels is not None
    return voxels


def _fits_16_bits(values: np.ndarray) -> bool:
    return bool(np.abs(values).max() < 2**15 and (values == np.rint(values)).all())


def _stored_values(file: Path, scratch: Path) -> np.ndarray:
    """ITK decodes every common compression, but would rescale all frames as it does the first.

    So it is given a copy that holds the pixels alone.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            data = pydicom.dcmread(file, force=True)
            shape = (int(data.get("NumberOfFrames") or 1), data.Rows, data.Columns)
            bits = math.prod(shape) * data.BitsAllocated
            is_whole = data[_PIXEL_DATA].is_undefined_length or len(data.PixelData) * 8 >= bits
            for tag in list(data.keys()):
                if tag != _PIXEL_DATA and not any(low <= tag <= high for low, high in _KEPT):
                    del data[tag]
            data.SOPClassUID = _SECONDARY_CAPTURE
            if data.file_meta:
                data.file_meta.MediaStorageSOPClassUID = _SECONDARY_CAPTURE
            data.save_as(scratch)
        if is_whole and (image := read_with_itk(scratch)).grid.shape == shape:
            return image.voxels
    except MemoryError:
        raise
    except Exception as error:  # pydicom raises many kinds.
        raise _undecodable(file) from error
    raise _undecodable(file)


def _undecodable(file: Path) -> InputError:
    return InputError(
        f"The pixels of {file} can't be decoded. Check that the file is whole, or export the "
        "series again without compression."
    )
