"""Reading someone else's mask, as the model's structures on the scan's grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from holistic_consistency.errors import InputError
from holistic_consistency.images.grid import SAME_GRID_TOLERANCE, Grid
from holistic_consistency.images.mask import MAX_LABEL, Mask
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.seg_nrrd import Segment, segments_in
from holistic_consistency.images.structure import Structure, comparable_name

# NIfTI's intensity scaling turns label 1 into 0.9882 and the like.
_ROUNDING_TOLERANCE = 0.1


def read_mask(
    path: Path, grid: Grid, structures: Sequence[Structure], *, known: Sequence[Structure]
) -> tuple[Mask, list[str]]:
    """The mask of `structures`, with warnings. `known` are all that the file may hold."""
    image = read_image(path)
    warnings = list(image.warnings)
    layers = _on_grid(path, as_labels(path, image.voxels), image.grid, grid, warnings)
    try:
        segments = segments_in(image)
    except ValueError as error:
        raise InputError(f"{path} has a damaged header ({error}). Save it again.") from error
    if any(segment.layer >= len(layers) for segment in segments):
        raise InputError(f"{path} lists a layer that it doesn't hold. Save it again.")
    if segments:
        parts = _match_segments(path, segments, known, warnings)
        binaries = (_union(layers, parts[structure.value]) for structure in structures)
        return Mask.from_binaries(binaries, structures), warnings
    if len(layers) > 1:
        raise InputError(f"{path} holds {len(layers)} volumes, but a label map has one.")
    return Mask.from_labels(
        _with_known_values(path, layers[0], known, warnings), structures
    ), warnings


def structures_in(path: Path) -> list[Structure]:
    """What a mask holds, by its own names, or else by its label values."""
    image = read_image(path)
    if segments := segments_in(image):
        return [Structure.of_label(segment.name, segment.value) for segment in segments]
    labels = as_labels(path, image.voxels)
    return [Structure.of_label(f"label {n}", n) for n in np.unique(labels[labels != 0]).tolist()]


def as_labels(path: Path, voxels: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to 65535, rounded and never truncated."""
    labels = voxels if voxels.dtype.kind in "iub" else np.rint(voxels)
    # NaN fails both comparisons.
    whole = labels is voxels or np.abs(labels - voxels).max() <= _ROUNDING_TOLERANCE
    if not (whole and 0 <= labels.min() <= labels.max() <= MAX_LABEL):
        raise InputError(
            f"{path} is not a label map: its values must be whole numbers from 0 to {MAX_LABEL}. "
            "If it holds probabilities, threshold them first."
        )
    return labels.astype(np.uint8 if labels.max() < 256 else np.uint16, copy=False)


def _on_grid(
    path: Path, layers: np.ndarray, source: Grid, target: Grid, warnings: list[str]
) -> np.ndarray:
    if source.matches(target):
        return layers
    to_source = np.linalg.inv(source.affine) @ target.affine
    matrix, offset = to_source[2::-1, 2::-1], to_source[2::-1, 3]
    moved = np.stack(
        [
            ndimage.affine_transform(
                layer, matrix, offset, target.shape, order=0, mode="grid-constant"
            )
            for layer in layers
        ]
    )
    corners = target.to_index(source.to_ras(source.corners())) + 0.5
    apart = (corners.max(axis=0) <= 0).any() or (corners.min(axis=0) >= target.shape).any()
    if apart or (layers.any() and not moved.any()):
        raise InputError(
            f"{path} lies outside its scan. Check that the two belong together, and that the mask "
            "was saved with the scan's origin and directions."
        )
    steps = np.abs(matrix)
    same_voxels = np.allclose(steps, steps > 0.5, atol=1e-4) and (
        np.abs(offset - np.rint(offset)).max() <= SAME_GRID_TOLERANCE
    )
    within = corners.min() > -0.5 and (corners.max(axis=0) < np.add(target.shape, 0.5)).all()
    # A mask that is only cropped, flipped or permuted loses nothing.
    if not (same_voxels and within):
        warnings.append(f"{path.name} is on another grid, and was resampled to the scan's.")
    return moved


def _match_segments(
    path: Path, segments: Sequence[Segment], known: Sequence[Structure], warnings: list[str]
) -> dict[int, list[Segment]]:
    """The segments of each structure, by the structure's value."""
    parts = {
        structure.value: [
            segment
            for segment in segments
            if comparable_name(segment.name) == comparable_name(structure.name)
        ]
        for structure in known
    }
    if not any(parts.values()):
        parts = {
            s.value: [segment for segment in segments if segment.value in s.labels] for s in known
        }
        values = [segment.value for segment in segments]
        if not any(parts.values()) or len(set(values)) < len(values):
            raise InputError(
                f"No segment of {path} is named like a structure of the model. "
                f"Name them from: {', '.join(structure.name for structure in known)}."
            )
        pairs = [f"{segment.name} as {s.name}" for s in known for segment in parts[s.value]]
        warnings.append(
            f"No segment is named like a structure of the model, so they were matched by label "
            f"value: {', '.join(pairs)}."
        )
    matched = {segment for group in parts.values() for segment in group}
    if others := [segment.name for segment in segments if segment not in matched]:
        warnings.append(
            f"The model doesn't know these segments, so they were left out: {', '.join(others)}."
        )
    return parts


def _union(layers: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    inside = np.zeros(layers.shape[1:], bool)
    for segment in segments:
        inside |= layers[segment.layer] == segment.value
    return inside


def _with_known_values(
    path: Path, labels: np.ndarray, known: Sequence[Structure], warnings: list[str]
) -> np.ndarray:
    values = {int(value) for value in np.unique(labels[labels != 0])}
    unknown = values - {label for structure in known for label in structure.labels}
    if unknown and values == {255} and len(known) == 1:
        warnings.append(f"The value 255 in {path.name} was read as {known[0].name}.")
        return np.where(labels != 0, np.uint16(known[0].value), np.uint16(0))
    if unknown:
        listed = ", ".join(str(value) for value in sorted(unknown)[:8])
        raise InputError(
            f"{path} holds label values that the model doesn't have: {listed}. Renumber the mask; "
            "`inspect` lists the model's values."
        )
    return labels
