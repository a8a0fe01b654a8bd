"""The formats in which masks are exported. FORMATS, at the end, lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import atomic_write
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.nifti import write_nifti
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.seg_nrrd import write_seg_nrrd
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import Decision
from holistic_consistency.results.export.numbering import flattened
from holistic_consistency.results.export.training_set import TRAINING_LABELS, are_ct, channel_name
from holistic_consistency.results.scans import ScanFinder


@dataclass(frozen=True, eq=False)
class MaskToExport:
    """What a format's writer is given. `mask` has the export's labels and names already."""

    case: Case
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


def _write_nifti(paths: Sequence[Path], item: MaskToExport) -> None:
    originals = item.case.result.scan.original_paths
    like = Path(originals[0]) if originals else None
    with atomic_write(paths[0]) as temporary:
        write_nifti(
            temporary, flattened(item.mask), item.grid, like=like, structures=item.mask.structures
        )


def _write_seg_nrrd(paths: Sequence[Path], item: MaskToExport) -> None:
    with atomic_write(paths[0]) as temporary:
        write_seg_nrrd(temporary, item.mask, item.grid)


def _write_dicom_seg(paths: Sequence[Path], item: MaskToExport) -> None:
    # highdicom takes a while to load.
    from holistic_consistency.results.export import dicom_seg
    from holistic_consistency.results.export.dicom_source import source_frames

    result = item.case.result
    sources = source_frames(item.case, item.scans, item.grid)
    made: dict[str, str] = {}
    if item.decision:
        made |= dict.fromkeys(item.decision.changed_voxels, dicom_seg.SEMIAUTOMATIC)
        made |= dict.fromkeys(item.decision.added_structures, dicom_seg.MANUAL)
    # An export spells a name as the first case that has it does.
    made = {
        new.name: made[old]
        for old, new in zip(item.names, item.mask.structures, strict=True)
        if old in made
    }
    model = "" if result.target == "given" else result.model.name
    with atomic_write(paths[0]) as temporary:
        dicom_seg.write_dicom_seg(temporary, item.mask, item.grid, sources, model=model, made=made)


def _training_files(name: str, channels: int) -> list[str]:
    images = (f"imagesTr/{name}_{n:04}.nii.gz" for n in range(channels))
    return [f"{TRAINING_LABELS}{name}.nii.gz", *images]


def _write_training_case(paths: Sequence[Path], item: MaskToExport) -> tuple[str, ...]:
    if item.case.result.region and item.case.result.target != "given":
        raise InputError(
            "Only a region of interest was segmented, so training would take the rest for "
            "background. Score the whole scan, or export it in another format."
        )
    files, _ = item.scans.read(item.case)
    scan = item.case.result.scan
    images = [read_image(file, scan.series) for file in files]
    with atomic_write(paths[0]) as temporary:
        write_nifti(temporary, flattened(item.mask), item.grid, structures=item.mask.structures)
    volumes = (one for image in images for one in image.voxels)
    for path, voxels in zip(paths[1:], volumes, strict=True):
        with atomic_write(path) as temporary:
            write_nifti(temporary, voxels, item.grid)
    is_ct = (one for file, image in zip(files, images, strict=True) for one in are_ct(file, image))
    return tuple(map(channel_name, scan.channels, is_ct))


FORMATS = {
    "nifti": Format(lambda name, _: [f"{name}.nii.gz"], _write_nifti),
    "seg.nrrd": Format(lambda name, _: [f"{name}.seg.nrrd"], _write_seg_nrrd),
    "dicom-seg": Format(lambda name, _: [f"{name}.dcm"], _write_dicom_seg),
    "nnunet": Format(_training_files, _write_training_case, is_training_set=True),
}
