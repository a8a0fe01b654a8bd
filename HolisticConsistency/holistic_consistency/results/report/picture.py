"""A case at a glance: three planes through its most disputed place."""

import io

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont
from scipy import ndimage

from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.results.overlays import ramp

_SIDE = 300
_GAP = 4
# For each plane: the letters at its left edge and at its top.
_DIRECTIONS = (("R", "A"), ("R", "S"), ("A", "S"))


def case_picture(scan: Image, mask: Mask, disagreement: np.ndarray) -> bytes:
    """A JPEG of the scan with the mask's outlines and the heatmap. A 2D image has one plane."""
    flat = 1 in scan.grid.shape
    # In LPI order every plane appears as radiologists read it.
    reordering = (
        Reordering()
        if flat or not scan.has_spacing
        else Reordering.to_orientation(scan.grid, "LPI")
    )
    spacing = np.array(reordering.apply_to_grid(scan.grid).spacing)
    voxels, layers, heat = map(reordering.apply, (scan.voxels[0], mask.layers, disagreement))
    is_colour = len(scan.voxels) in (3, 4) and (flat or not scan.has_spacing)
    shown = reordering.apply(scan.voxels[: 3 if is_colour else 1])
    sample = voxels[tuple(slice(None, None, 1 + size // 128) for size in voxels.shape)]
    window = np.percentile(sample, [0.5, 99.5])
    if is_colour:
        window = np.array([0, 255 if 1 < shown.max() <= 255 else shown.max()])
    interest = heat if heat.any() else layers.any(axis=0)

    axes = [voxels.shape.index(1)] if flat else range(3)
    sheet = Picture.new("RGB", (len(axes) * (_SIDE + _GAP) - _GAP, _SIDE))
    for place, axis in enumerate(axes):
        others = [other for other in range(3) if other != axis]
        totals = interest.sum(axis=tuple(others))
        plane = (slice(None),) * axis + (
            int(totals.argmax()) if totals.any() else len(totals) // 2,
        )
        height, width = np.array(voxels.shape)[others] * spacing[others]
        scale = _SIDE / max(height, width)
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        pixels = _windowed(shown[:, *plane], window, size)
        _paint_heat(pixels, _enlarged(heat[plane], size))
        _paint_outlines(pixels, [_enlarged(layer[plane], size) for layer in layers], mask)
        left = place * (_SIDE + _GAP)
        corner = (left + (_SIDE - size[0]) // 2, (_SIDE - size[1]) // 2)
        sheet.paste(Picture.fromarray(np.rint(pixels * 255).astype(np.uint8)), corner)
        if not flat and scan.has_spacing:
            _mark_directions(sheet, left, _DIRECTIONS[axis])
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()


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
    edges = [ndimage.morphological_gradient(layer, size=5) > 0 for layer in layers]
    for structure, layer in zip(mask.structures, mask.layer_of, strict=True):
        pixels[edges[layer] & (layers[layer] == structure.value)] = structure.rgb


def _mark_directions(sheet: Picture.Image, left: int, letters: tuple[str, str]) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for letter, (x, y) in zip(letters, ((9, _SIDE // 2), (_SIDE // 2, 10)), strict=True):
        draw.text((left + x, y), letter, "white", font, "mm", stroke_width=2, stroke_fill="black")
