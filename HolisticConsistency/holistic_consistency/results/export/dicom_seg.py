"""Writing a binary DICOM Segmentation with highdicom.

Two things are left to us:

- highdicom takes overlapping structures only as one whole volume each: 8 GB for 100 structures on
  a CT of 300 slices. So it encodes each layer of the mask as a label map, and we join the frames.
- It refuses scans that we score: those that an anonymiser left without a type 2 attribute or with
  an invalid date or sex, slices whose directions differ by rounding, several multi-frame files,
  and private SOP classes. So it is given a plain stand-in for each frame, and we fill in the real
  references and identity afterwards.
"""

import copy
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.uid import CTImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from holistic_consistency.core.version import VERSION
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import MAX_LABEL, Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.export.dicom_source import SourceFrame
from holistic_consistency.results.export.terminology import terms_for

AUTOMATIC, SEMIAUTOMATIC, MANUAL = "AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"
_PRODUCT = "Holistic Consistency"
# The standard wants these present, though perhaps empty. Anonymisers often remove them.
_TYPE_2 = """PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID
    ReferringPhysicianName AccessionNumber PositionReferenceIndicator"""
# No more than a PACS needs. highdicom would copy the patient's other names and history too.
_COPIED = f"""{_TYPE_2} IssuerOfPatientID StudyDescription PatientAge PatientIdentityRemoved
    DeidentificationMethod DeidentificationMethodCodeSequence LossyImageCompression
    LossyImageCompressionRatio LossyImageCompressionMethod"""
_LONG_STRING_BYTES = 64


def write_dicom_seg(
    path: Path,
    mask: Mask,
    grid: Grid,
    sources: Sequence[SourceFrame],
    *,
    model: str,
    made: Mapping[str, str],
) -> None:
    """Write the mask's slices that have a source, without empty structures and empty frames.

    `made` says, by name, which structures are not AUTOMATIC. The standard demands a frame, so an
    empty mask has an empty one of its first structure.
    """
    slices = [source.slice for source in sources]
    drawn = np.flatnonzero(replace(mask, layers=mask.layers[:, slices]).sizes()).tolist()
    if not drawn:
        slices = slices[:1]
    # For each layer, from a label to the number of its segment.
    tables: dict[int, np.ndarray] = {}
    # pydicom's warnings quote the values that they are about, which may be the patient's.
    with warnings.catch_warnings(action="ignore"):
        segments = []
        for number, index in enumerate(drawn or [0], 1):
            structure = mask.structures[index]
            segments.append(_segment(number, structure, made.get(structure.name, AUTOMATIC), model))
            blank = np.zeros(MAX_LABEL + 1, np.min_scalar_type(len(drawn)))
            tables.setdefault(mask.layer_of[index], blank)[structure.value] = number
        images = [_stand_in(place, sources, grid) for place in range(len(slices))]
        label_maps = (table[mask.layers[layer, slices]] for layer, table in tables.items())
        seg = _joined([_encoded(numbers, segments, images) for numbers in label_maps])
        seg.SeriesDate, seg.SeriesTime = seg.ContentDate, seg.ContentTime
        # Type 2 in earlier editions of the standard, which some readers follow.
        seg.ContentCreatorName = ""
        _refer_to(seg, sources)
        _copy_identity(seg, sources[0].header)
        seg.save_as(path, enforce_file_format=True)


def _segment(number: int, structure: Structure, made: str, model: str) -> SegmentDescription:
    terms = terms_for(structure.name)
    label = _long_string(structure.name) or f"label {structure.value}"
    color = CIELabColor.from_rgb(*(round(255 * share) for share in structure.rgb))
    # For any other type highdicom wants the algorithm's family and version, which we don't know.
    segment = SegmentDescription(
        number, label, terms.category, terms.kind, MANUAL, display_color=color
    )
    if made != MANUAL:
        segment.SegmentAlgorithmType = made
        segment.SegmentAlgorithmName = _long_string(model) or "unknown"
    if terms.side:
        kind = segment.SegmentedPropertyTypeCodeSequence[0]
        kind.SegmentedPropertyTypeModifierCodeSequence = [CodedConcept.from_code(terms.side)]
    return segment


def _stand_in(place: int, sources: Sequence[SourceFrame], grid: Grid) -> Dataset:
    """A single-frame image that lies where `sources[place]` does. Its UID is that index."""
    first, image = sources[0], Dataset()
    for keyword in _TYPE_2.split():
        setattr(image, keyword, "")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        image[keyword] = first.header[keyword]
    image.SOPClassUID, image.SOPInstanceUID = CTImageStorage, str(place)
    image.Rows, image.Columns = grid.shape[1:]
    image.PixelSpacing = _decimals(grid.spacing[1:])
    image.SliceThickness = _decimals([first.frame.thickness or grid.spacing[0]])
    image.SpacingBetweenSlices = _decimals(grid.spacing[:1])
    image.ImageOrientationPatient = _decimals(first.frame.orientation or ())
    image.ImagePositionPatient = _decimals(sources[place].frame.position or ())
    return image


def _encoded(
    numbers: np.ndarray, segments: Sequence[SegmentDescription], images: Sequence[Dataset]
) -> Segmentation:
    """`numbers` is a label map of the segments' numbers, indexed [image, row, column]."""
    return Segmentation(
        images,
        numbers,
        "BINARY",
        segments,
        series_instance_uid=generate_uid(None),
        series_number=300,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer=f"{_PRODUCT} contributors",
        manufacturer_model_name=_PRODUCT,
        software_versions=VERSION,
        device_serial_number="none",
        omit_empty_frames=bool(numbers.any()),
        content_label="SEGMENTATION",
        series_description=f"{_PRODUCT} segmentation",
        specific_character_set="ISO_IR 192",
    )


def _joined(parts: Sequence[Segmentation]) -> Segmentation:
    """The first, with the frames of all. They describe the same segments and images."""
    seg = parts[0]
    if len(parts) == 1:
        return seg
    # A frame starts at the next bit, not at the next byte, so the pixels are joined as integers.
    pixels = length = 0
    for part in parts:
        bits = int(part.NumberOfFrames) * part.Rows * part.Columns
        # Without the byte that pads the value, which highdicom doesn't leave zero.
        pixels |= int.from_bytes(part.PixelData[: (bits + 7) // 8], "little") << length
        del part.PixelData
        length += bits
    seg.add_new("PixelData", "OB", pixels.to_bytes((length + 15) // 16 * 2, "little"))
    frames = [groups for part in parts for groups in part.PerFrameFunctionalGroupsSequence]
    # Each part counted only the positions that it uses.
    _, ranks = np.unique([_place(groups) for groups in frames], return_inverse=True)
    for groups, rank in zip(frames, ranks.tolist(), strict=True):
        groups.FrameContentSequence[0].DimensionIndexValues[1] = rank + 1
    seg.PerFrameFunctionalGroupsSequence, seg.NumberOfFrames = frames, len(frames)
    seg.SegmentsOverlap = "UNDEFINED"
    return seg


def _refer_to(seg: Segmentation, sources: Sequence[SourceFrame]) -> None:
    """Replace the references to the stand-ins."""
    frames = seg.PerFrameFunctionalGroupsSequence
    # Frames in one place share their reference, so all are looked up before any is changed.
    for groups, source in [(groups, sources[_place(groups)]) for groups in frames]:
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        reference.update(_reference(source.header))
        if "PerFrameFunctionalGroupsSequence" in source.header:
            reference.ReferencedFrameNumber = source.frame.index + 1
    headers = {source.header.SOPInstanceUID: source.header for source in sources}
    seg.SourceImageSequence = [_reference(header) for header in headers.values()]
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = seg.SourceImageSequence


def _place(groups: Dataset) -> int:
    """The index of the stand-in that a frame's functional groups refer to."""
    return int(groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID)


def _reference(header: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return reference


def _copy_identity(seg: Segmentation, scan: Dataset) -> None:
    # Decoded first, because the scan's character set need not be ours.
    scan.decode()
    for keyword in _COPIED.split():
        if value := copy.deepcopy(scan.get(keyword)):
            seg.add_new(
                keyword, scan[keyword].VR, str(value) if scan[keyword].VR == "PN" else value
            )


def _decimals(numbers: Iterable[float]) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def _long_string(text: str) -> str:
    """A backslash would split the value in two. Many readers count the limit in bytes."""
    plain = "".join(c if c.isprintable() else " " for c in text.replace("\\", "/")).strip()
    return plain.encode()[:_LONG_STRING_BYTES].decode(errors="ignore")
