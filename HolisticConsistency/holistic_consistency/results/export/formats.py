"""The layouts in which masks are exported."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import atomic_write
from holistic_consistency.images.dicom.series import chosen_series
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.nifti import write_nifti
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.seg_nrrd import write_seg_nrrd
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import Decision
from holistic_consistency.results.export.numbering import flattened
from holistic_consistency.results.scans import ScanFinder

# A model that has one of these names has chosen its normalisation.
_KNOWN_TO_NNUNET = ("ct", "nonorm", "zscore", "rescale_to_0_1", "rgb_to_0_1")
# In Hounsfield units. Air is -1000, so only padding lies below the second.
_FAT, _BELOW_AIR = -50, -1100
_SHARE = 0.01


def are_ct(path: Path, image: Image) -> list[bool]:
    """For each channel: by DICOM's modality, or else by its values."""
    modality = chosen_series(path, image.series).headers[0].modality if image.series else ""
    if modality in ("CT", "MR", "PT", "NM", "US"):
        return [modality == "CT"] * len(image.voxels)
    return [_is_in_hounsfield_units(channel) for channel in image.voxels]


def channel_name(given: str, is_ct: bool) -> str:
    return "CT" if is_ct and given.casefold() not in _KNOWN_TO_NNUNET else given


def are_alike(names: Sequence[str], others: Sequence[str]) -> bool:
    """A name like "channel 0" says nothing, so it goes with any other."""
    return len(names) == len(others) and all(
        _is_number(name) or _is_number(other) or name.casefold() == other.casefold()
        for name, other in zip(names, others, strict=True)
    )


def commonest(cases: Iterable[Sequence[str]]) -> list[str]:
    """Each channel's name in most of the cases."""
    return [Counter(names).most_common(1)[0][0] for names in zip(*cases, strict=False)]


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(r"(channel.?)?\d+", name, re.IGNORECASE))


def _is_in_hounsfield_units(voxels: np.ndarray) -> bool:
    """MRI magnitudes and standardised scans hold nothing like fat or air. Phase images go lower."""
    sample = voxels[tuple(slice(None, None, 1 + size // 128) for size in voxels.shape)]
    too_low = (sample < _BELOW_AIR) & (sample > sample.min())
    return bool((sample < _FAT).mean() > _SHARE > too_low.mean())


DATASET = "dataset.json"
TRAINING_LABELS = "labelsTr/"


@dataclass(frozen=True, eq=False)
class MaskToExport:
    stored: Case
    mask: Mask
    grid: Grid
    scans: ScanFinder
    decision: Decision | None
    # The structures' names in the case itself.
    names: Sequence[str]


@dataclass(frozen=True)
class Format:
    """`files` names a case's files, the mask first, from its name and its number of channels.

    For a training set, `write` gives the names of the channels.
    """

    files: Callable[[str, int], list[str]]
    write: Callable[[Sequence[Path], MaskToExport], tuple[str, ...] | None]
    is_training_set: bool = False


def _write_nifti(paths: Sequence[Path], case: MaskToExport) -> None:
    originals = case.stored.result.scan.original_paths
    like = Path(originals[0]) if originals else None
    with atomic_write(paths[0]) as temporary:
        write_nifti(
            temporary, flattened(case.mask), case.grid, like=like, structures=case.mask.structures
        )


def _write_seg_nrrd(paths: Sequence[Path], case: MaskToExport) -> None:
    with atomic_write(paths[0]) as temporary:
        write_seg_nrrd(temporary, case.mask, case.grid)


def _write_dicom_seg(paths: Sequence[Path], case: MaskToExport) -> None:
    # highdicom takes a while to load.
    from holistic_consistency.results.export import dicom_seg
    from holistic_consistency.results.export.dicom_source import source_frames

    result = case.stored.result
    sources = source_frames(case.stored, case.scans, case.grid)
    made: dict[str, str] = {}
    if case.decision:
        made |= dict.fromkeys(case.decision.changed_voxels, dicom_seg.SEMIAUTOMATIC)
        made |= dict.fromkeys(case.decision.added_structures, dicom_seg.MANUAL)
    # An export spells a name as the first case that has it does.
    made = {
        new.name: made[old]
        for old, new in zip(case.names, case.mask.structures, strict=True)
        if old in made
    }
    model = "" if result.target == "given" else result.model.name
    with atomic_write(paths[0]) as temporary:
        dicom_seg.write_dicom_seg(temporary, case.mask, case.grid, sources, model=model, made=made)


def _training_files(name: str, channels: int) -> list[str]:
    images = (f"imagesTr/{name}_{n:04}.nii.gz" for n in range(channels))
    return [f"{TRAINING_LABELS}{name}.nii.gz", *images]


def _write_training_case(paths: Sequence[Path], case: MaskToExport) -> tuple[str, ...]:
    if case.stored.result.region and case.stored.result.target != "given":
        raise InputError(
            "Only a region of it was segmented, so training would take the rest for background. "
            "Score the whole scan, or export it in another format."
        )
    files, _ = case.scans.read(case.stored)
    scan = case.stored.result.scan
    images = [read_image(file, scan.series) for file in files]
    with atomic_write(paths[0]) as temporary:
        write_nifti(temporary, flattened(case.mask), case.grid, structures=case.mask.structures)
    volumes = (one for image in images for one in image.voxels)
    for path, voxels in zip(paths[1:], volumes, strict=True):
        with atomic_write(path) as temporary:
            write_nifti(temporary, voxels, case.grid)
    is_ct = (one for file, image in zip(files, images, strict=True) for one in are_ct(file, image))
    return tuple(map(channel_name, scan.channels, is_ct))


def write_dataset_json(
    folder: Path, structures: Sequence[Structure], channels: Sequence[str], cases: int
) -> None:
    has_regions = any(len(structure.labels) > 1 for structure in structures)
    if not has_regions:
        structures = sorted(structures, key=lambda structure: structure.value)
    labels = {s.name: list(s.labels) if len(s.labels) > 1 else s.value for s in structures}
    content = {
        "channel_names": {str(number): name for number, name in enumerate(channels)},
        "labels": {"background": 0, **labels},
        **({"regions_class_order": [s.value for s in structures]} if has_regions else {}),
        "numTraining": cases,
        "file_ending": ".nii.gz",
    }
    with atomic_write(folder / DATASET) as temporary:
        temporary.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


FORMATS = {
    "nifti": Format(lambda name, _: [f"{name}.nii.gz"], _write_nifti),
    "seg.nrrd": Format(lambda name, _: [f"{name}.seg.nrrd"], _write_seg_nrrd),
    "dicom-seg": Format(lambda name, _: [f"{name}.dcm"], _write_dicom_seg),
    "nnunet": Format(_training_files, _write_training_case, is_training_set=True),
}
