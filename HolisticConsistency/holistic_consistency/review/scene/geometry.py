"""Between MRML's geometry and ours. A node's grid is in its own space, under its parent."""

import itertools

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.orientation import Reordering

# Enough points along each edge of a box to follow a warp.
_POINTS_PER_EDGE = 5


def vtk_matrix(affine: np.ndarray) -> vtk.vtkMatrix4x4:
    """A copy of a (4, 4) array."""
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(affine.ravel().tolist())
    return matrix


def affine_of(matrix: vtk.vtkMatrix4x4) -> np.ndarray:
    """A copy, as a (4, 4) array."""
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def voxels_of(image: vtk.vtkImageData) -> np.ndarray:
    """A live view, indexed [k, j, i, component]."""
    scalars = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return scalars.reshape(*image.GetDimensions()[::-1], -1)


def fill(image: vtk.vtkImageData, voxels: np.ndarray, start: tuple[int, ...] = (0, 0, 0)) -> None:
    """Give the image its own copy of [k, j, i] voxels, the first of which has index `start`."""
    bounds = [(first, first + size - 1) for first, size in zip(start, voxels.shape, strict=True)]
    image.SetExtent(*itertools.chain(*bounds[::-1]))
    image.AllocateScalars(numpy_support.get_vtk_array_type(voxels.dtype), 1)
    voxels_of(image)[..., 0] = voxels


def grid_of(image: vtk.vtkImageData, ijk_to_ras: vtk.vtkMatrix4x4) -> Grid:
    """The grid of `voxels_of(image)`, whose extent need not start at zero."""
    affine = affine_of(ijk_to_ras)
    affine[:, 3] = affine @ [*image.GetExtent()[::2], 1]
    return Grid(tuple(image.GetDimensions()[::-1]), affine)


def slices_reversed(grid: Grid) -> Grid:
    """The same voxels in the same places, with k counted from the other end."""
    return Reordering(flipped=(0,)).apply_to_grid(grid)


def blank_image(grid: Grid) -> slicer.vtkOrientedImageData:
    """The grid as Slicer's segmentations describe one, with no voxels allocated."""
    image = slicer.vtkOrientedImageData()
    image.SetExtent(*itertools.chain(*[(0, size - 1) for size in grid.shape[::-1]]))
    image.SetImageToWorldMatrix(vtk_matrix(grid.affine))
    return image


def transform_between(
    source: slicer.vtkMRMLTransformNode | None, target: slicer.vtkMRMLTransformNode | None
) -> vtk.vtkGeneralTransform:
    """From the space under one parent to the space under another. None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def points_filling(
    roi: slicer.vtkMRMLMarkupsROINode, parent: slicer.vtkMRMLTransformNode | None
) -> np.ndarray:
    """RAS points throughout a region of interest, in the space under `parent`."""
    steps = np.linspace(-0.5, 0.5, _POINTS_PER_EDGE)
    to_node = affine_of(roi.GetObjectToNodeMatrix())
    points = np.array(list(itertools.product(steps, repeat=3))) * roi.GetSize()
    points = points @ to_node[:3, :3].T + to_node[:3, 3]
    transform = transform_between(roi.GetParentTransformNode(), parent)
    return np.array([transform.TransformPoint(point) for point in points.tolist()])
