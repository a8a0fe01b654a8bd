"""Bringing a mask's voxels onto its scan's grid."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import SAME_GRID_TOLERANCE, Grid, bounding_box
from holistic_consistency.images.image import Image
from holistic_consistency.images.pictures import picture_grid


def on_grid(path: Path, mask: Image, target: Grid, warnings: list[str]) -> np.ndarray:
    """The mask's layers. They may come out empty, if what they show lies beside the scan."""
    source = mask.grid
    if source.matches(target):
        return mask.voxels
    if not mask.has_spacing or _is_that_picture_with_a_dpi(source, target):
        return _pixel_for_pixel(path, mask, target, warnings)
    corners = target.to_index(source.to_ras(source.corners())) + 0.5
    if (corners.max(axis=0) <= 0).any() or (corners.min(axis=0) >= target.shape).any():
        raise lies_elsewhere(path)
    matrix, offset = _index_map(source, target)
    steps = np.abs(matrix)
    same_voxels = np.allclose(steps, steps > 0.5, atol=1e-4) and (
        np.abs(offset - np.rint(offset)).max() <= SAME_GRID_TOLERANCE
    )
    within = corners.min() > -0.5 and (corners.max(axis=0) < np.add(target.shape, 0.5)).all()
    # A mask that is only cropped, flipped or permuted loses nothing.
    if not (same_voxels and within):
        warnings.append(f"{path.name} is on another grid, and was resampled to the scan's.")
    return np.stack([_resampled(layer, source, target) for layer in mask.voxels])


def lies_elsewhere(path: Path) -> InputError:
    return InputError(
        f"{path} lies outside its scan. Check that the two belong together, and that the mask "
        "was saved with the scan's origin and directions."
    )


def _is_that_picture_with_a_dpi(source: Grid, target: Grid) -> bool:
    """Slicer takes a picture's spacing from its DPI, and a mask drawn there inherits it."""
    return (
        source.shape == target.shape
        and target.shape[0] == 1
        and target.matches(picture_grid(target.shape))
        and source.matches(picture_grid(source.shape, source.spacing))
    )


def _pixel_for_pixel(path: Path, mask: Image, target: Grid, warnings: list[str]) -> np.ndarray:
    if mask.grid.shape != target.shape:
        ours, theirs = (" x ".join(map(str, grid.shape[::-1])) for grid in (mask.grid, target))
        raise InputError(
            f"{path} has {ours} pixels and its scan has {theirs}. A picture states no position, "
            "so save the mask at the size of its scan."
        )
    warnings.append(f"{path.name} was laid on its scan pixel for pixel. Check that it fits.")
    return mask.voxels


def _index_map(source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    to_source = np.linalg.inv(source.affine) @ target.affine
    return to_source[2::-1, 2::-1], to_source[2::-1, 3]


def _resampled(layer: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Only the box round the structures is worked out, since most of a mask is empty."""
    moved = np.zeros(target.shape, layer.dtype)
    if box := bounding_box(layer):
        part = source.cropped(box)
        corners = target.to_index(part.to_ras(part.corners()))
        starts = np.clip(np.floor(corners.min(axis=0)), 0, target.shape).astype(int)
        stops = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, target.shape).astype(int)
        if (starts < stops).all():
            reach = tuple(map(slice, starts, stops))
            matrix, offset = _index_map(source, target.cropped(reach))
            moved[reach] = ndimage.affine_transform(
                layer, matrix, offset, moved[reach].shape, order=0, mode="grid-constant"
            )
    return moved
