"""Reading and writing through SimpleITK, which Slicer bundles, and making up for gaps in it.

- It reads most files that are cut short without complaint.
- On Windows it passes names to C in the system's code page, which garbles letters outside ASCII and
  knows no long paths. Anywhere, it can't take a name that isn't valid Unicode.

It is imported late: Slicer has not loaded it, and it would hold up the opening of the module.
"""

from __future__ import annotations

import contextlib
import ctypes
import gzip
import io
import locale
import math
import os
import re
import shutil
import sys
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.long_paths import reachable, usual
from holistic_consistency.images.grid import LPS_TO_RAS, Grid
from holistic_consistency.images.image import NO_ORIENTATION, Image, check_size

if TYPE_CHECKING:
    import SimpleITK as sitk

ASCII_ONLY = sys.platform == "win32"
_GZIP = b"\x1f\x8b"
_CHUNK_BYTES = 2**20
# Higher levels take several times longer and save little on masks and heatmaps.
_COMPRESSION_LEVEL = 2
# ITK offers a file to each of its readers in turn, and not all of those are safe in threads.
_CHOOSING_A_READER = threading.Lock()
# What comes before the voxels, in formats that never compress them.
_HEADERS = {
    "GiplImageIO": rb".{256}",
    "MRCImageIO": rb".{1024}",
    "BioRadImageIO": rb".{76}",
    "NiftiImageIO": rb"<nifti_image.*?/>\n",
    "VTKImageIO": rb".*?\n(?:SCALARS[^\n]*\nLOOKUP_TABLE|(?:COLOR_)?SCALARS|VECTORS)[^\n]*\n",
}


@contextlib.contextmanager
def _locale_kept() -> Iterator[None]:
    """ITK's reader of .vtk files leaves the whole process in the C locale, which decodes ASCII."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        yield
    finally:
        if locale.setlocale(locale.LC_ALL) == "C" != before:
            locale.setlocale(locale.LC_ALL, before)


def read_with_itk(path: Path, image_io: str = "", content: Path | None = None) -> Image:
    """Any format that ITK knows, placed as Slicer would. Its shear is not checked.

    `image_io` names ITK's reader, if the file's name is not to choose it. `content` is a copy to
    read in its place. Raises InputError if the file is unreadable, cut short or too large.
    """
    try:
        with name_for_itk((content or path).absolute()) as name:
            reader = _read_header(name, image_io)
            check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
            if not _is_whole(reader):
                raise InputError(f"{path} is cut short. Restore the whole file, or make it again.")
            with _locale_kept():
                image = reader.Execute()
    except (RuntimeError, OSError) as error:
        # ITK's "Reason" is whatever system call failed last, and often has nothing to do with it.
        cause = "" if _cause(error).startswith("Reason") else f" ({_cause(error)})"
        raise InputError(
            f"{path} can't be read as an image{cause}. Check that the file is whole."
        ) from error
    grid = _grid_of(image)
    voxels = np.asarray(_Voxels(image))
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    # Only a segmentation's own keys: other headers can hold patients' names.
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if "Segment" in key}
    unplaced = reader.GetImageIO() == "NrrdImageIO" and not image.HasMetaDataKey("NRRD_space")
    warnings = (NO_ORIENTATION.format(path.name),) if unplaced else ()
    return Image(voxels.reshape(-1, *grid.shape), grid, warnings, header=header)


def itk_finds_field(path: Path, image_io: str, field: str) -> bool:
    """Whether the header of a file that ITK has read holds this field."""
    with name_for_itk(path) as name:
        return bool(_read_header(name, image_io).HasMetaDataKey(field))


def grid_read_by_itk(path: Path) -> Grid | None:
    """Where ITK, and so Slicer, would place the file; None if it refuses the header."""
    import SimpleITK as sitk

    warnings_were_shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        with name_for_itk(path) as name:
            return _grid_of(_read_header(name))
    except (RuntimeError, OSError):
        return None
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(warnings_were_shown)


def write_image(
    path: Path,
    voxels: np.ndarray,
    grid: Grid,
    *,
    header: Mapping[str, str] | None = None,
    compress: bool = True,
) -> None:
    """Write [k, j, i] or [channel, k, j, i] voxels, in the format that the extension names.

    Raises OSError if the file can't be written.
    """
    import SimpleITK as sitk

    channels = voxels.reshape(-1, *grid.shape)
    if len(channels) == 1:
        image = sitk.GetImageFromArray(channels[0], isVector=False)
    else:
        image = sitk.GetImageFromArray(np.moveaxis(channels, 0, -1), isVector=True)
    lps = LPS_TO_RAS @ grid.affine
    spacing = grid.spacing[::-1]
    image.SetSpacing(spacing)
    image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:3, 3].tolist())
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    try:
        with name_for_itk(path, writing=True) as name:
            sitk.WriteImage(image, name, compress, _COMPRESSION_LEVEL)
            # ITK can miss a disk that fills while it writes.
            if not _is_whole(_read_header(name)):
                raise OSError("the file came back incomplete")
    except RuntimeError as error:
        raise OSError(_cause(error)) from error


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
                # Another drive, or one that has no links.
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


class _Voxels:
    """Hands an image's memory to numpy with no copy. The array keeps this, and so the image."""

    def __init__(self, image: sitk.Image) -> None:
        import SimpleITK as sitk

        self._image = image
        view = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = view | {"data": (view["data"][0], False)}


def _read_header(name: str, image_io: str = "") -> sitk.ImageFileReader:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(name)
    with _CHOOSING_A_READER, _locale_kept():
        reader.SetImageIO(image_io or reader.GetImageIOFromFileName(name))
        reader.ReadImageInformation()
    return reader


def _grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    dimension = image.GetDimension()
    kept = min(dimension, 3)
    direction = np.reshape(image.GetDirection(), (dimension, dimension))
    lps = np.eye(4)
    lps[:kept, :kept] = direction[:kept, :kept] * image.GetSpacing()[:kept]
    lps[:kept, 3] = image.GetOrigin()[:kept]
    return Grid((*image.GetSize(), 1)[2::-1], LPS_TO_RAS @ lps)


def _cause(error: Exception) -> str:
    """The last line of ITK's message, without its source locations and addresses."""
    last_line = str(error).strip().splitlines()[-1]
    return re.sub(r"^.*(ERROR:( \w+\(\w+\):)?|\[nrrd\] \w+:)", "", last_line).strip(" .")


def _is_whole(reader: sitk.ImageFileReader) -> bool:
    """ITK's readers of the other formats notice by themselves."""
    path = Path(reader.GetFileName())
    if reader.GetImageIO() == "NiftiImageIO" and path.name.lower().endswith((".nii", ".nii.gz")):
        offset, bits = (int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
        axes = range(1, int(reader.GetMetaData("dim[0]")) + 1)
        values = math.prod(int(reader.GetMetaData(f"dim[{axis}]")) for axis in axes)
        return _nifti_is_whole(path, offset + values * bits // 8)
    if reader.GetImageIO() == "NrrdImageIO":
        return _nrrd_is_whole(path, _voxel_bytes(reader))
    if not (header := _HEADERS.get(reader.GetImageIO())):
        return True
    with path.open("rb") as file:
        found = re.match(header, file.read(_CHUNK_BYTES), re.DOTALL)
        start = file.seek(found.end() if found else 0)
        if found and re.search(rb"(?im)\A# vtk.*\n.*\nASCII", found[0]):
            values = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
            return sum(len(line.split()) for line in file) >= values
        if reader.GetImageIO() == "MRCImageIO":
            # The length of its extended header, in the byte order that makes it the smaller.
            file.seek(92)
            extended = file.read(4)
            start += min(int.from_bytes(extended, "little"), int.from_bytes(extended, "big"))
        return file.seek(0, io.SEEK_END) >= start + _voxel_bytes(reader)


def _voxel_bytes(reader: sitk.ImageFileReader) -> int:
    import SimpleITK as sitk

    is_vector = "vector" in sitk.GetPixelIDValueAsString(reader.GetPixelID())
    voxel = sitk.Image([1, 1], reader.GetPixelID(), reader.GetNumberOfComponents() * is_vector)
    return int(math.prod(reader.GetSize()) * sitk.GetArrayViewFromImage(voxel).nbytes)


def _nifti_is_whole(path: Path, size: int) -> bool:
    """`size` is that of the header and the voxels, uncompressed."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == _GZIP:
            return _gzip_is_whole(file, size)
        return file.seek(0, io.SEEK_END) >= size


def _nrrd_is_whole(path: Path, size: int) -> bool:
    """`size` is that of the voxels. Only compressed ones are in doubt: ITK counts the others."""
    with path.open("rb") as file:
        is_compressed = False
        for line in file:
            if not line.strip():
                return not is_compressed or _gzip_is_whole(file, size)
            if re.match(rb"data ?file:|line ?skip: *[1-9]", line):
                # The voxels lie elsewhere.
                break
            is_compressed |= bool(re.match(rb"encoding: *gz", line))
    return True


def _gzip_is_whole(file: io.BufferedReader, size: int) -> bool:
    start = file.tell()
    # A stream ends with its length, which saves unpacking a large scan twice.
    file.seek(max(start, file.seek(0, io.SEEK_END) - 4))
    if file.read() == (size % 2**32).to_bytes(4, "little"):
        return True
    # It may be several streams, or hold more than the voxels.
    file.seek(start)
    found = 0
    try:
        with gzip.GzipFile(fileobj=file) as stream:
            while chunk := stream.read1(_CHUNK_BYTES):
                found += len(chunk)
    except (EOFError, zlib.error):
        return False
    except gzip.BadGzipFile as error:
        # Stray bytes after the stream do no harm, unlike a wrong checksum.
        return found >= size and "Not a gzipped file" in str(error)
    return found >= size
