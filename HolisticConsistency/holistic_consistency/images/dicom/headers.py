"""What a DICOM file says of its frames. Nothing about the patient is kept."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.filereader import read_file_meta_info

from holistic_consistency.core.months import month_of

Numbers = tuple[float, ...]

_NOT_SCANS = ("SEG", "SR", "KO", "PR", "DOC", "REG", "RTDOSE", "RTSTRUCT", "RTPLAN", "RTIMAGE")
_SCANS = ("CT", "MR", "PT")
_SCREEN_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_SEG_CLASSES = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
_SCAN_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.{number}" for number in (2, 4, 128))


@dataclass(frozen=True)
class Frame:
    """One slice: frame `index` of `file`, counted from 0.

    Places are in LPS millimetres, and `spacing` is between rows, then columns. What the file
    doesn't state is None.
    """

    file: Path
    index: int
    instance: str
    shape: tuple[int, int]
    samples: int
    position: Numbers | None
    orientation: Numbers | None
    spacing: Numbers | None
    thickness: float | None
    slope: float
    intercept: float


@dataclass(frozen=True)
class Header:
    """`frames` is empty for what is no scan, such as a localiser or a report."""

    series_uid: str = ""
    series_number: str = ""
    frames: tuple[Frame, ...] = ()
    modality: str = ""
    # Of the study, as "2024-03".
    month: str | None = None
    is_mosaic: bool = False
    is_lossy: bool = False
    is_damaged: bool = False


def is_dicom_file(path: Path) -> bool:
    """By its content, since DICOM files often have no extension. Hidden files are not."""
    if path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:
        # Nothing says that it is DICOM: neither its name nor its content.
        return False
    # Old files have no preamble, and start with one of the first elements of group 8.
    bare = start[:4] in (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0", b"\x08\0\x16\0")
    return start[128:] == b"DICM" or (bare and path.suffix.lower() not in (".raw", ".img"))


def is_dicom_seg(path: Path) -> bool:
    """Whether it is a DICOM Segmentation of any type. What can't be read is none."""
    try:
        return read_file_meta_info(path).get("MediaStorageSOPClassUID") in _SEG_CLASSES
    except Exception:  # pydicom raises many kinds.
        return False


def header_of(path: Path) -> Header:
    """Cached until the file changes. One that can't be read is marked as damaged."""
    try:
        status = path.stat()
        return _read_header(path, status.st_mtime_ns, status.st_size)
    except Exception:  # pydicom raises many kinds, and its messages can quote the header.
        return Header(is_damaged=True)


# A folder is listed once to find its series, and again to read each.
@functools.lru_cache(maxsize=20_000)
def _read_header(path: Path, _modified: int, _size: int) -> Header:
    with warnings.catch_warnings(action="ignore"):
        data = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        kind = str(data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID") or "")
        modality, image_type = data.get("Modality"), str(data.get("ImageType", "")).upper()
        if modality in _NOT_SCANS or "LOCALIZER" in image_type:
            return Header()
        if not data.get("Rows"):
            return Header(is_damaged=kind in _SCAN_CLASSES or not kind)
        groups = data.get("PerFrameFunctionalGroupsSequence") or []
        count = int(data.get("NumberOfFrames") or 1)
        if groups and len(groups) != count:
            return Header(is_damaged=True)
        # Frames with no places of their own can't be stacked, and two are enough to tell that.
        frames = tuple(
            _frame(path, index, data, own)
            for index, own in enumerate(groups or [None] * min(count, 2))
        )
        if kind.startswith(_SCREEN_CAPTURE) and modality in _SCANS and not frames[0].position:
            return Header()
        number = data.get("SeriesNumber")
        return Header(
            str(data.get("SeriesInstanceUID") or ""),
            str(int(number)) if isinstance(number, int) else "",
            frames,
            modality=str(modality or ""),
            month=month_of(str(data.get("StudyDate") or "")),
            is_mosaic="MOSAIC" in image_type,
            is_lossy=data.get("LossyImageCompression") == "01",
        )


def _frame(path: Path, index: int, data: pydicom.Dataset, own: pydicom.Dataset | None) -> Frame:
    shared = data.get("SharedFunctionalGroupsSequence") or []

    def value(sequence: str, keyword: str) -> Any:
        holders = [item for group in (own, *shared) if group for item in group.get(sequence) or []]
        found = (holder.get(keyword) for holder in (*holders, data))
        return next((item for item in found if item not in (None, "")), None)

    position = value("PlanePositionSequence", "ImagePositionPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing") or data.get("ImagerPixelSpacing")
    return Frame(
        path,
        index,
        str(data.get("SOPInstanceUID") or path),
        (int(data.Rows), int(data.Columns)),
        int(data.get("SamplesPerPixel") or 1),
        _numbers(position, 3) if own or not index else None,
        _numbers(value("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
        _numbers(spacing, 2),
        abs(float(value("PixelMeasuresSequence", "SliceThickness") or 0)) or None,
        float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
        float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
    )


def _numbers(values: Any, count: int) -> Numbers | None:
    return tuple(map(float, values)) if values and len(values) == count else None
