"""Scans of several channels: one volume in colour, or one volume for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import slicer
import vtk

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.bundled_reading import read_with_bundled
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.pictures import with_channels
from holistic_consistency.results.case import Case
from holistic_consistency.results.record import ScanRecord
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.review.scene.nodes import is_in, remove_node
from holistic_consistency.review.scene.pictures import holds_picture, mark_as_picture, was_picture
from holistic_consistency.review.scene.volumes import (
    Reading,
    add_volume,
    has_voxels,
    image_of,
    reading_as_stored,
    readings,
    readings_of,
)

# A scan refers to its further channels in this role.
_CHANNEL = "HolisticConsistency.Channel"
_COLOUR_NAMES = (("r", "g", "b"), ("red", "green", "blue"))


def channels_filled(volume: slicer.vtkMRMLVolumeNode | None, names: Sequence[str]) -> int:
    """How many of a model's channels a volume fills. A grey picture can stand for a colour one."""
    if volume is None or not has_voxels(volume):
        return 1
    if holds_picture(volume) and _are_colours(names):
        return len(names)
    return int(volume.GetImageData().GetNumberOfScalarComponents())


def reading_on(
    grid: Grid, scan: slicer.vtkMRMLVolumeNode, record: ScanRecord, known: Sequence[Reading] = ()
) -> Reading | None:
    """The reading of the scan that goes index by index with a result's grid."""
    known = known or readings(scan)
    if was_picture(record) and holds_picture(scan):
        return next((one for one in known if one.grid.shape == grid.shape), None)
    return next((one for one in known if one.grid.matches(grid)), None)


def aligned_readings(volumes: Sequence[slicer.vtkMRMLVolumeNode]) -> list[Reading]:
    """Each volume on one grid: the first's, in the order of its file."""
    first, *others = volumes
    aligned = [reading_as_stored(first)]
    if len(set(volumes)) < len(volumes):
        raise InputError("One volume is chosen for two channels. Choose each channel's own.")
    for volume in others:
        if volume.GetTransformNodeID() != first.GetTransformNodeID():
            raise InputError(
                f'"{volume.GetName()}" and "{first.GetName()}" are under different transforms. '
                "Harden them, then resample all channels to one grid."
            )
        matching = [one for one in readings(volume) if one.grid.matches(aligned[0].grid)]
        if not matching:
            raise InputError(
                f'"{volume.GetName()}" is on another grid than "{first.GetName()}". Register '
                "them, then use Resample Scalar/Vector/DWI Volume with the latter as reference."
            )
        aligned.append(matching[0])
    return aligned


@dataclass(frozen=True, eq=False)
class LoadedScan:
    """One named image for each volume, and the readings of the first."""

    paths: list[Path]
    grid: Grid
    images: list[tuple[str, vtk.vtkImageData]]
    readings: list[Reading]


def load_scan(case: Case, scans: ScanFinder) -> LoadedScan:
    """The case's scan in colour, or else each of its channels. It needs no scene."""
    name, record = case.result.case, case.result.scan
    paths, image = scans.read(case)
    others = (read_with_bundled(path, record.series) for path in paths[1:])
    channels = [channel for one in (image, *others) for channel in one.voxels]
    is_one_picture = was_picture(record) and len(record.original_paths) == 1
    if is_one_picture:
        channels = list(with_channels(image.voxels, 1))
    is_colour = len(channels) == 3 and (is_one_picture or _are_colours(record.channels))
    if is_colour or len(channels) == 1:
        images = [(name, image_of(*channels))]
    else:
        named = zip(record.channels, channels, strict=False)
        images = [(f"{name} {own}", image_of(one)) for own, one in named]
    return LoadedScan(paths, image.grid, images, readings_of(images[0][1], image.grid))


def add_scan(
    scene: slicer.vtkMRMLScene, scan: LoadedScan, record: ScanRecord
) -> slicer.vtkMRMLScalarVolumeNode:
    """The first volume, which refers to the others."""
    volumes = [add_volume(scene, name, image, scan.grid) for name, image in scan.images]
    link_channels(volumes)
    for volume in volumes if was_picture(record) else ():
        mark_as_picture(volume)
    return volumes[0]


def link_channels(volumes: Sequence[slicer.vtkMRMLVolumeNode]) -> None:
    """Make them one scan, so that a result stays on show over any of them."""
    volumes[0].RemoveNodeReferenceIDs(_CHANNEL)
    for volume in volumes[1:]:
        volumes[0].AddNodeReferenceID(_CHANNEL, volume.GetID())


def channels_of(scan: slicer.vtkMRMLVolumeNode | None) -> list[slicer.vtkMRMLVolumeNode]:
    """The scan, then the channels that were loaded or scored with it and are still there."""
    if scan is None:
        return []
    count = scan.GetNumberOfNodeReferences(_CHANNEL)
    others = (scan.GetNthNodeReference(_CHANNEL, n) for n in range(count))
    return [scan, *(node for node in others if node and is_in(scan.GetScene(), node))]


def remove_scan(scene: slicer.vtkMRMLScene, scan: slicer.vtkMRMLVolumeNode) -> None:
    for volume in channels_of(scan):
        remove_node(scene, volume)


def _are_colours(names: Sequence[str]) -> bool:
    return tuple(name.lower() for name in names) in _COLOUR_NAMES
