"""A case at a glance: three planes through its first finding, or its most disputed place."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.results.overlays import ramp
from holistic_consistency.results.record import CaseResult

_SIDE = 300
_GAP = 4
# Pixels between a finding and its frame.
_MARGIN = 3
# For each plane: the letters at its left edge and at its top.
_DIRECTIONS = (("R", "A"), ("R", "S"), ("A", "S"))


def case_picture(
    result: CaseResult, scan: Image, mask: Mask, disagreement: np.ndarray | None = None
) -> bytes:
    """A JPEG of the scored region, with outlines, the heatmap and a frame round the first finding.

    The arrays are of the whole scan. A 2D image has one plane.
    """
    box, whole = result.box, scan.grid
    scan = replace(scan, voxels=scan.voxels[:, *box], grid=whole.cropped(box))
    mask = mask.cropped(box)
    disagreement = np.zeros(mask.shape, np.uint8) if disagreement is None else disagreement[box]
    flat = 1 in scan.grid.shape
    # In LPI order every plane appears as radiologists read it.
    reordering = (
        Reordering()
        if flat or not scan.has_spacing
        else Reordering.to_orientation(scan.grid, "LPI")
    )
    grid = reordering.apply_to_grid(scan.grid)
    spacing = np.array(grid.spacing)
    voxels, layers, heat = map(reordering.apply, (scan.voxels[0], mask.layers, disagreement))
    is_colour = len(scan.voxels) in (3, 4) and (flat or not scan.has_spacing)
    shown = reordering.apply(scan.voxels[: 3 if is_colour else 1])
    sample = voxels[tuple(slice(None, None, 1 + size // 128) for size in voxels.shape)]
    window = np.percentile(sample, [0.5, 99.5])
    if is_colour:
        window = np.array([0, 255 if 1 < shown.max() <= 255 else shown.max()])
    place_of_finding = _first_place(result, whole, grid)
    point = _busiest(heat, layers) if place_of_finding is None else place_of_finding[0]

    axes = [voxels.shape.index(1)] if flat else range(3)
    sheet = Picture.new("RGB", (len(axes) * (_SIDE + _GAP) - _GAP, _SIDE))
    for place, axis in enumerate(axes):
        others = [other for other in range(3) if other != axis]
        plane = (slice(None),) * axis + (int(point[axis]),)
        height, width = np.array(voxels.shape)[others] * spacing[others]
        scale = _SIDE / max(height, width)
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        pixels = _windowed(shown[:, *plane], window, size)
        _paint_heat(pixels, _enlarged(heat[plane], size))
        _paint_outlines(pixels, [_enlarged(layer[plane], size) for layer in layers], mask)
        left = place * (_SIDE + _GAP)
        corner = (left + (_SIDE - size[0]) // 2, (_SIDE - size[1]) // 2)
        sheet.paste(Picture.fromarray(np.rint(pixels * 255).astype(np.uint8)), corner)
        if place_of_finding is not None:
            (top, start), (bottom, end) = place_of_finding[1:, others] * spacing[others] * scale
            _frame(sheet, left, corner, (start, top, end, bottom))
        if not flat and scan.has_spacing:
            _mark_directions(sheet, left, _DIRECTIONS[axis])
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()


def _first_place(result: CaseResult, whole: Grid, shown: Grid) -> np.ndarray | None:
    """Three rows, as indices of `shown`: the first placed finding's point, start and stop."""
    finding = next((one for one in result.findings or () if one.box), None)
    if finding is None:
        return None
    start, stop = np.array(finding.box).T
    point = (start + stop) // 2 if finding.point is None else np.array(finding.point)
    moved = np.rint(shown.to_index(whole.to_ras(np.stack([point, start, stop - 1])))).astype(int)
    point, *ends = np.clip(moved, 0, np.subtract(shown.shape, 1))
    return np.stack([point, np.minimum(*ends), np.maximum(*ends) + 1])


def _busiest(heat: np.ndarray, layers: np.ndarray) -> list[int]:
    """Along each axis, the plane with the most heat, or else with the most of the mask."""
    interest = heat if heat.any() else layers.any(axis=0)
    rows = interest.sum(axis=2, dtype=np.int32)
    totals = (rows.sum(axis=1), rows.sum(axis=0), interest.sum(axis=0, dtype=np.int32).sum(axis=0))
    return [int(total.argmax()) if total.any() else len(total) // 2 for total in totals]


def _frame(
    sheet: Picture.Image, left: int, corner: tuple[int, int], bounds: tuple[float, ...]
) -> None:
    """`bounds` count pixels from the plane's `corner`. The frame stays in the plane's square."""
    wider = np.add(bounds, corner * 2) + np.array([-1, -1, 1, 1]) * _MARGIN
    kept = np.clip(wider, (left, 0) * 2, (left + _SIDE - 1, _SIDE - 1) * 2)
    ImageDraw.Draw(sheet).rectangle(kept.tolist(), outline="white", width=2)


def _windowed(planes: np.ndarray, window: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """One grey plane, or a red, a green and a blue one, as [row, column, colour] from 0 to 1."""
    scaled = np.clip((planes - window[0]) / (window[1] - window[0] or 1), 0, 1).astype(np.float32)
    resized = [Picture.fromarray(one).resize(size, Picture.Resampling.BILINEAR) for one in scaled]
    return np.stack([np.asarray(one) for one in resized] * (3 // len(resized)), axis=-1)


def _enlarged(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    picture = Picture.fromarray(plane.astype(np.int32))
    return np.asarray(picture.resize(size, Picture.Resampling.NEAREST))


def _paint_heat(pixels: np.ndarray, heat: np.ndarray) -> None:
    hot = heat > 0
    pixels[hot] = 0.45 * pixels[hot] + 0.55 * ramp(heat[hot] / 255)


def _paint_outlines(pixels: np.ndarray, layers: list[np.ndarray], mask: Mask) -> None:
    # Slicer opens the module without scipy.
    from scipy import ndimage

    edges = [ndimage.morphological_gradient(layer, size=5) > 0 for layer in layers]
    for structure, layer in zip(mask.structures, mask.layer_of, strict=True):
        pixels[edges[layer] & (layers[layer] == structure.value)] = structure.rgb


def _mark_directions(sheet: Picture.Image, left: int, letters: tuple[str, str]) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for letter, (x, y) in zip(letters, ((9, _SIDE // 2), (_SIDE // 2, 10)), strict=True):
        draw.text((left + x, y), letter, "white", font, "mm", stroke_width=2, stroke_fill="black")
