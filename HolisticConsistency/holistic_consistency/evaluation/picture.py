"""A mask and its truth, outlined on the slices where they differ most."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from holistic_consistency.images.grid import bounding_box
from holistic_consistency.images.image import Image
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.reporting.figures import figure_uri, plot_style
from holistic_consistency.scoring.voxel_sets import grown, whole

MASK_COLOR, TRUTH_COLOR = "#ffb000", "#35d0ff"
# For each plane: the letters at its left edge and at its top.
_DIRECTIONS = (("R", "A"), ("R", "S"), ("A", "S"))
_MARGIN_MM = 40


@plot_style()
def truth_picture(scan: Image, mask: np.ndarray, truth: np.ndarray) -> str:
    """Of one structure, which at least one of the two boolean arrays has."""
    flat = 1 in scan.grid.shape
    oriented = scan.has_spacing and not flat
    # In LPI order every plane appears as radiologists read it.
    reordering = Reordering.to_orientation(scan.grid, "LPI") if oriented else Reordering()
    spacing = np.array(reordering.apply_to_grid(scan.grid).spacing)
    is_colour = len(scan.voxels) in (3, 4) and not oriented
    voxels, mask, truth = map(reordering.apply, (scan.voxels[: 3 if is_colour else 1], mask, truth))
    box = whole(mask.shape)
    if oriented:
        box = grown(bounding_box(mask | truth) or box, (_MARGIN_MM / spacing).astype(int), box)
    voxels, mask, truth = voxels[:, *box], mask[box], truth[box]
    low, high = np.nanpercentile(voxels, [0.5, 99.5])
    interest = mask ^ truth if (mask ^ truth).any() else mask

    planes = [mask.shape.index(1)] if flat else [0, 1, 2]
    figure = Figure(figsize=(4 if flat else 8, 2.9), facecolor="black")
    for axes, axis in zip(figure.subplots(1, len(planes), squeeze=False)[0], planes, strict=True):
        down, across = (other for other in range(3) if other != axis)
        plane = (slice(None),) * axis + (int(interest.sum(axis=(down, across)).argmax()),)
        shades = np.clip((voxels[:, *plane] - low) / (high - low or 1), 0, 1)
        pixels = np.stack([*shades] * (3 // len(shades)), axis=-1)
        axes.imshow(pixels, aspect=spacing[down] / spacing[across], interpolation="bilinear")
        axes.set_autoscale_on(False)
        axes.set_axis_off()
        _outline(axes, truth[plane], TRUTH_COLOR, "solid")
        _outline(axes, mask[plane], MASK_COLOR, "dashed")
        if oriented:
            for letter, (x, y) in zip(_DIRECTIONS[axis], ((0.02, 0.5), (0.5, 0.89)), strict=True):
                mark = axes.text(x, y, letter, color="white", transform=axes.transAxes)
                mark.set_path_effects([withStroke(linewidth=2, foreground="black")])
    return figure_uri(figure)


def _outline(axes: Axes, inside: np.ndarray, color: str, style: str) -> None:
    if inside.any():
        # The border of background closes an outline at the picture's edge.
        rows, columns = (np.arange(-1, size + 1) for size in inside.shape)
        padded = np.pad(inside, 1).astype(np.float32)
        axes.contour(columns, rows, padded, [0.5], colors=color, linestyles=style, linewidths=1.6)
