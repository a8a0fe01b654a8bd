"""The mask under review as layers of voxels: reading them, and drawing changes into them."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.grid import Box, Grid
from holistic_consistency.images.seg_nrrd import segment_id
from holistic_consistency.images.structure import Structure, comparable_name
from holistic_consistency.review.scene import geometry
from holistic_consistency.review.scene.segmentations import LABELMAP, label_maps, on_grid
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.live_mask import Change, Layer

_SURFACE = "Closed surface"


def fingerprint(node: slicer.vtkMRMLSegmentationNode) -> object:
    """It differs after any edit, and costs too little to mind on every poll.

    Events would not do: editors silence some, and an undo sends hundreds midway.
    """
    segmentation = node.GetSegmentation()
    source = segmentation.GetSourceRepresentationName()
    parts = []
    for n in range(segmentation.GetNumberOfSegments()):
        segment = segmentation.GetNthSegment(n)
        data = segment.GetRepresentation(source)
        parts.append((segment.GetName(), segment.GetLabelValue(), data.GetMTime() if data else 0))
    return node.GetID(), node.GetTransformNodeID(), parts


def read_layers(
    node: slicer.vtkMRMLSegmentationNode,
    structures: Sequence[Structure],
    grid: Grid,
    parent: slicer.vtkMRMLTransformNode | None,
) -> list[Layer]:
    """Views of the node's own voxels where possible, so use them before it changes."""
    keys = segment_ids(node.GetSegmentation(), structures)
    layers = []
    for labels, start, values, stamp in label_maps(node, grid, parent):
        ours = {index: values[key] for index, key in keys.items() if key in values}
        if ours and labels.size:
            whole_numbers = labels.astype(np.int32) if labels.dtype.kind == "f" else labels
            layers.append(Layer(whole_numbers, _box(labels, start), ours, stamp))
    return layers


def has_strangers(node: slicer.vtkMRMLSegmentationNode, structures: Sequence[Structure]) -> bool:
    """Whether any segment is none of these structures, or is a second one of the same name."""
    segmentation = node.GetSegmentation()
    names = Counter(segmentation.GetSegment(key).GetName() for key in _all_ids(segmentation))
    return bool(names - Counter(structure.name for structure in structures))


def check_drawable(
    node: slicer.vtkMRMLSegmentationNode, parent: slicer.vtkMRMLTransformNode | None
) -> None:
    """Raises InputError unless the node is a label map under `parent`, as `draw` needs."""
    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        raise InputError(
            "The edited mask is no longer made of voxels. Make its binary labelmap the source in "
            "the Segmentations module, then try again."
        )
    if node.GetParentTransformNode() is not parent:
        raise InputError(
            "The edited mask is not under the scan's transform. Put it back, then try again."
        )


def draw(
    node: slicer.vtkMRMLSegmentationNode,
    structures: Sequence[Structure],
    grid: Grid,
    changes: Sequence[Change],
) -> None:
    """Change exactly these voxels of these structures, however the segments share their layers."""
    segmentation = node.GetSegmentation()
    had_surface = segmentation.ContainsRepresentation(_SURFACE)
    keys = segment_ids(segmentation, structures)
    for change in changes:
        if change.structure not in keys:
            lost = structures[change.structure]
            keys[change.structure] = segmentation.AddEmptySegment(
                segmentation.GenerateUniqueSegmentID(segment_id(lost)), lost.name, lost.rgb
            )
    # The views must not hear of an image that is half made.
    was_modifying = node.StartModify()
    try:
        # Removals come first, to make room in a shared layer.
        for added, change in itertools.product((False, True), changes):
            if len(voxels := change.voxels[change.added == added]):
                _set_voxels(segmentation, keys[change.structure], grid, voxels, inside=added)
        if had_surface:
            segmentation.CreateRepresentation(_SURFACE)
    finally:
        node.EndModify(was_modifying)
    node.Modified()


def segment_ids(
    segmentation: slicer.vtkSegmentation, structures: Sequence[Structure]
) -> dict[int, str]:
    """By structure. A segment is the structure whose name it bears, as in a decision."""
    named: dict[str, list[str]] = {}
    for key in _all_ids(segmentation):
        name = comparable_name(segmentation.GetSegment(key).GetName() or "")
        named.setdefault(name, []).append(key)
    keys = {}
    for index, structure in enumerate(structures):
        if namesakes := named.get(comparable_name(structure.name)):
            own = segment_id(structure)
            keys[index] = own if own in namesakes else namesakes[0]
            namesakes.remove(keys[index])
    return keys


def _set_voxels(
    segmentation: slicer.vtkSegmentation, key: str, grid: Grid, voxels: np.ndarray, *, inside: bool
) -> None:
    segment = segmentation.GetSegment(key)
    image = segment.GetRepresentation(LABELMAP)
    old, start = on_grid(image, grid, None)
    needed = sets.box_of(voxels, grid.shape)
    box = sets.enclosing([needed, _box(old, start)]) if old.size else needed
    value = segment.GetLabelValue()
    labels = np.zeros(sets.shape_of(box), np.result_type(old, np.min_scalar_type(value)))
    if old.size:
        labels[sets.relative(_box(old, start), box)] = old
    places = sets.places_in(voxels, box, grid.shape)
    others = (segmentation.GetSegment(other) for other in _sharing(segmentation, key))
    if inside and np.isin(labels[places], [other.GetLabelValue() for other in others]).any():
        # What stays there overlaps this segment from now on, so they can't share a layer.
        segmentation.SeparateSegmentLabelmap(key)
        _set_voxels(segmentation, key, grid, voxels, inside=inside)
        return
    labels[places] = value if inside else 0
    fresh = geometry.blank_image(grid)
    geometry.fill(fresh, labels, tuple(part.start for part in box))
    image.ShallowCopy(fresh)
    image.Modified()
    segment.Modified()


def _all_ids(segmentation: slicer.vtkSegmentation) -> list[str]:
    return [segmentation.GetNthSegmentID(n) for n in range(segmentation.GetNumberOfSegments())]


def _sharing(segmentation: slicer.vtkSegmentation, key: str) -> list[str]:
    image = segmentation.GetSegment(key).GetRepresentation(LABELMAP)
    return [
        other
        for other in _all_ids(segmentation)
        if other != key and segmentation.GetSegment(other).GetRepresentation(LABELMAP) is image
    ]


def _box(labels: np.ndarray, start: Sequence[int]) -> Box:
    return tuple(slice(at, at + size) for at, size in zip(start, labels.shape, strict=True))
