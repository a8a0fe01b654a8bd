"""Writing a binary DICOM Segmentation, frame by frame.

Overlapping structures would otherwise need one whole volume each: gigabytes on a whole-body CT.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, SegmentationStorage, generate_uid
from pydicom.valuerep import format_number_as_ds
from scipy import ndimage

from holistic_consistency.core.version import VERSION
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.export.dicom_source import Source, SourceFrame
from holistic_consistency.results.export.terminology import terms_for

AUTOMATIC, SEMIAUTOMATIC, MANUAL = "AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"
_PRODUCT = "Holistic Consistency"
# The standard wants these present, though perhaps empty. Anonymisers often remove them.
_ALWAYS_COPIED = """PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID
    ReferringPhysicianName AccessionNumber PositionReferenceIndicator"""
_COPIED_IF_THERE = """StudyInstanceUID FrameOfReferenceUID IssuerOfPatientID StudyDescription
    PatientAge PatientIdentityRemoved DeidentificationMethod DeidentificationMethodCodeSequence
    LossyImageCompressionRatio LossyImageCompressionMethod"""
_LONG_STRING_BYTES = 64
_SRGB_TO_XYZ_D50 = np.array(
    [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
)


def write_dicom_seg(
    path: Path, mask: Mask, grid: Grid, source: Source, *, model: str, made: Mapping[str, str]
) -> None:
    """`made` says, by name, which structures are not AUTOMATIC. Empty ones are left out."""
    # pydicom's warnings quote the values that they are about, which may be the patient's.
    with warnings.catch_warnings(action="ignore"):
        seg = _header(source, grid)
        numbers: dict[Structure, int] = {}
        pixels, carried = bytearray(), np.zeros(0, bool)
        for structure, frame, inside in _frames(mask, source):
            number = numbers.setdefault(structure, len(numbers) + 1)
            seg.PerFrameFunctionalGroupsSequence.append(_frame_groups(number, frame, source))
            # A frame starts at the next bit, not at the next byte.
            bits = np.concatenate([carried, inside.ravel()])
            whole = len(bits) // 8 * 8
            pixels += np.packbits(bits[:whole], bitorder="little").tobytes()
            carried = bits[whole:]
        pixels += np.packbits(carried, bitorder="little").tobytes()
        seg.SegmentSequence = [
            _segment(number, structure, made.get(structure.name), model)
            for structure, number in numbers.items()
        ]
        seg.SegmentsOverlap = "NO" if len(mask.layers) == 1 else "UNDEFINED"
        seg.NumberOfFrames = len(seg.PerFrameFunctionalGroupsSequence)
        seg.add_new("PixelData", "OB", bytes(pixels + b"\0" * (len(pixels) % 2)))
        seg.save_as(path, enforce_file_format=True)


def _frames(mask: Mask, source: Source) -> Iterator[tuple[Structure, SourceFrame, np.ndarray]]:
    """Those that hold something. The standard demands one, so an empty mask has an empty frame."""
    boxes = [ndimage.find_objects(layer) for layer in mask.layers]
    found = False
    for structure, layer in zip(mask.structures, mask.layer_of, strict=True):
        for box in filter(None, boxes[layer][structure.value - 1 : structure.value]):
            for frame in source.frames:
                if box[0].start <= frame.slice < box[0].stop:
                    inside = mask.layers[layer, frame.slice] == structure.value
                    if inside.any():
                        found = True
                        yield structure, frame, inside
    if not found:
        yield mask.structures[0], source.frames[0], np.zeros(mask.shape[1:], bool)


def _header(source: Source, grid: Grid) -> Dataset:
    now, dimensions, scan = datetime.now(), generate_uid(None), source.header
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    measures = _item(
        PixelSpacing=_decimals(grid.spacing[1:]),
        SliceThickness=_decimals([source.thickness or grid.spacing[0]]),
        SpacingBetweenSlices=_decimals(grid.spacing[:1]),
    )
    instances = dict.fromkeys((frame.sop_class, frame.instance) for frame in source.frames)
    seg = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=SegmentationStorage,
        SOPInstanceUID=generate_uid(None),
        SeriesInstanceUID=generate_uid(None),
        Modality="SEG",
        SeriesNumber=300,
        InstanceNumber=1,
        SeriesDescription=f"{_PRODUCT} segmentation",
        SeriesDate=date,
        SeriesTime=time,
        ContentDate=date,
        ContentTime=time,
        ContentLabel="SEGMENTATION",
        ContentDescription="",
        ContentCreatorName="",
        Manufacturer=f"{_PRODUCT} contributors",
        ManufacturerModelName=_PRODUCT,
        DeviceSerialNumber="none",
        SoftwareVersions=VERSION,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        Rows=grid.shape[1],
        Columns=grid.shape[2],
        LossyImageCompression=scan.get("LossyImageCompression") or "00",
        ReferencedSeriesSequence=_item(
            SeriesInstanceUID=scan.SeriesInstanceUID,
            ReferencedInstanceSequence=[_reference(*instance) for instance in instances],
        ),
        DimensionOrganizationSequence=_item(DimensionOrganizationUID=dimensions),
        DimensionIndexSequence=[
            _item(
                DimensionOrganizationUID=dimensions,
                DimensionIndexPointer=index,
                FunctionalGroupPointer=group,
            )
            for index, group in (
                ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
                ("ImagePositionPatient", "PlanePositionSequence"),
            )
        ],
        SharedFunctionalGroupsSequence=_item(
            PixelMeasuresSequence=measures,
            PlaneOrientationSequence=_item(ImageOrientationPatient=_decimals(source.orientation)),
        ),
        PerFrameFunctionalGroupsSequence=[],
    )
    # Decoded first, because the scan's character set need not be ours.
    scan.decode()
    for keyword in (*_ALWAYS_COPIED.split(), *_COPIED_IF_THERE.split()):
        if scan.get(keyword):
            value = copy.deepcopy(scan.get(keyword))
            setattr(seg, keyword, str(value) if scan[keyword].VR == "PN" else value)
        elif keyword in _ALWAYS_COPIED.split():
            setattr(seg, keyword, "")
    seg.file_meta = FileMetaDataset()
    seg.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return seg


def _frame_groups(segment: int, frame: SourceFrame, source: Source) -> Dataset:
    image = _reference(frame.sop_class, frame.instance)
    if frame.number:
        image.ReferencedFrameNumber = frame.number
    image.PurposeOfReferenceCodeSequence = [
        _coded(codes.DCM.SourceImageForImageProcessingOperation)
    ]
    image.SpatialLocationsPreserved = "YES"
    return _item(
        DerivationImageSequence=_item(
            SourceImageSequence=image, DerivationCodeSequence=_coded(codes.DCM.Segmentation)
        ),
        FrameContentSequence=_item(DimensionIndexValues=[segment, source.frames.index(frame) + 1]),
        PlanePositionSequence=_item(ImagePositionPatient=_decimals(frame.position)),
        SegmentIdentificationSequence=_item(ReferencedSegmentNumber=segment),
    )


def _segment(number: int, structure: Structure, made: str | None, model: str) -> Dataset:
    terms = terms_for(structure.name)
    kind = _coded(terms.kind)
    if terms.side:
        kind.SegmentedPropertyTypeModifierCodeSequence = [_coded(terms.side)]
    segment = _item(
        SegmentNumber=number,
        SegmentLabel=_long_string(structure.name) or f"label {structure.value}",
        SegmentAlgorithmType=made or AUTOMATIC,
        SegmentedPropertyCategoryCodeSequence=_coded(terms.category),
        SegmentedPropertyTypeCodeSequence=kind,
        RecommendedDisplayCIELabValue=_cielab(structure.rgb),
    )
    if made != MANUAL:
        segment.SegmentAlgorithmName = _long_string(model) or "unknown"
    return segment


def _item(**attributes: Any) -> Dataset:
    """A value that is a dataset becomes a sequence of one."""
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, [value] if isinstance(value, Dataset) else value)
    return item


def _reference(sop_class: str, instance: str) -> Dataset:
    return _item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=instance)


def _coded(code: Code) -> Dataset:
    return _item(
        CodeValue=code.value,
        CodingSchemeDesignator=code.scheme_designator,
        CodeMeaning=code.meaning,
    )


def _decimals(numbers: Any) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def _long_string(text: str) -> str:
    """A backslash would split the value in two. Many readers count the limit in bytes."""
    plain = "".join(c if c.isprintable() else " " for c in text.replace("\\", "/")).strip()
    return plain.encode()[:_LONG_STRING_BYTES].decode(errors="ignore")


def _cielab(rgb: tuple[float, ...]) -> list[int]:
    """sRGB as DICOM's 16-bit L*, a* and b*."""
    encoded = np.array(rgb)
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    ratios = _SRGB_TO_XYZ_D50 @ linear / _SRGB_TO_XYZ_D50.sum(axis=1)
    x, y, z = np.where(ratios > (6 / 29) ** 3, np.cbrt(ratios), ratios * 841 / 108 + 4 / 29)
    shares = [(116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255]
    return [round(65535 * float(share)) for share in np.clip(shares, 0, 1)]
