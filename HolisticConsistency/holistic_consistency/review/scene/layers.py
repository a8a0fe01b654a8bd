"""A segmentation's label maps as they lie in memory, for reading them between two strokes."""

import numpy as np
import slicer
import vtk

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.overlays import hex_of
from holistic_consistency.results.segments import NOTHING
from holistic_consistency.review.drafts import Layer
from holistic_consistency.review.scene.geometry import grid_of, voxels_of
from holistic_consistency.review.scene.segmentations import read_segments

_LABELMAP = "Binary labelmap"


def read_layers(
    node: slicer.vtkMRMLSegmentationNode, grid: Grid, parent: slicer.vtkMRMLTransformNode | None
) -> list[Layer]:
    """What `read_segments` gives, as live views wherever the node is on the grid."""
    if node.GetParentTransformNode() is parent and (layers := _views(node, grid)):
        return layers
    return [
        Layer(
            segment.patch.inside * np.uint16(segment.structure.value),
            [part.start for part in segment.patch.box],
            {segment.id: segment.structure},
        )
        for segment in read_segments(node, grid, parent)
    ]


def _views(node: slicer.vtkMRMLSegmentationNode, grid: Grid) -> list[Layer] | None:
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != _LABELMAP:
        return None
    # Each image is held, or another could take its id.
    layers: dict[int, tuple[object, Layer]] = {}
    for n in range(segmentation.GetNumberOfSegments()):
        segment = segmentation.GetNthSegment(n)
        image = segment.GetRepresentation(_LABELMAP)
        if id(image) not in layers:
            if (view := _view(image, grid)) is None:
                return None
            layers[id(image)] = image, view
        value, name = segment.GetLabelValue(), " ".join((segment.GetName() or "").split())
        color = hex_of(np.clip(segment.GetColor(), 0, 1).tolist())
        structure = Structure(name, (value,), value, color)
        layers[id(image)][1].segments[segmentation.GetNthSegmentID(n)] = structure
    return [layer for _, layer in layers.values()]


def _view(image: slicer.vtkOrientedImageData | None, grid: Grid) -> Layer | None:
    if image is None or image.IsEmpty() or not image.GetPointData().GetScalars():
        return Layer(NOTHING.inside.astype(np.uint8), [0, 0, 0], {})
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    own = grid_of(image, matrix)
    start = np.rint(grid.to_index(own.to_ras(np.zeros(3)))).astype(int)
    box = tuple(map(slice, start.tolist(), (start + own.shape).tolist()))
    if start.min() < 0 or not grid.cropped(box).matches(own):
        return None
    return Layer(voxels_of(image)[..., 0], start.tolist(), {})
