"""Keeps the workbench's heatmap volumes true to the edited mask and to the chosen limits."""

import contextlib
from collections.abc import Sequence

import numpy as np
import slicer

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.images.grid import Box
from holistic_consistency.results.case import Case, Heatmap
from holistic_consistency.results.overlays import HEATMAP_TITLES, to_percent
from holistic_consistency.review import background
from holistic_consistency.review.guidance import HeatmapFilter
from holistic_consistency.review.scene.geometry import slices_reversed, voxels_of
from holistic_consistency.review.scene.heatmaps import set_legend_title
from holistic_consistency.review.scene.state import ResultState
from holistic_consistency.review.scene.volumes import has_voxels, volume_grid
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.heatmaps import NEAR, Side, doubt_in, votes_in

# Marks a volume that is no longer the stored heatmap, in a saved scene too.
_REDRAWN = "HolisticConsistency.Redrawn"


class LiveHeatmap:
    def __init__(self, state: ResultState, comparison: Comparison) -> None:
        self._state = state
        self._comparison = comparison
        self._drawn: dict[Heatmap, tuple[slicer.vtkMRMLNode, HeatmapFilter | None]] = {}

    def follow(self, limits: HeatmapFilter, changed: Sequence[Box] = ()) -> None:
        """`changed` holds the edits since the last call."""
        region = self._comparison.evidence.region
        on_show = self._state.heatmap.kind
        for kind in HEATMAP_TITLES:
            node = self._state.node(kind)
            if node is None or not has_voxels(node):
                continue
            known, drawn = self._drawn.get(kind, (None, None))
            if known is not node:
                drawn = None if node.GetAttribute(_REDRAWN) else HeatmapFilter()
                changed_here = self._edited_tiles()
            else:
                changed_here = [sets.grown(box, NEAR, region) for box in changed]
            # A hidden heatmap takes on new limits when it is shown.
            if kind == on_show and drawn != limits:
                drawn = limits
                self._draw(kind, node, limits, None)
            elif changed_here and drawn is not None:
                self._draw(kind, node, drawn, changed_here)
            self._drawn[kind] = node, drawn

    def _draw(
        self,
        kind: Heatmap,
        node: slicer.vtkMRMLNode,
        limits: HeatmapFilter,
        boxes: list[Box] | None,
    ) -> None:
        """With no boxes, all of it."""
        voxels, own = voxels_of(node.GetImageData())[..., 0], volume_grid(node)
        if not self._state.grid.matches(own):
            # Slicer reverses the slices of a left-handed volume when it loads a scene.
            if not self._state.grid.matches(slices_reversed(own)):
                return
            voxels = voxels[::-1]
        names = [structure.name for structure in self._comparison.structures]
        structure = None if limits.structure is None else names.index(limits.structure)
        if boxes is None:
            # Into new voxels, since the views go on showing the old meanwhile.
            is_unlimited = limits == HeatmapFilter()
            stored = Case(self._state.folder, self._state.result) if is_unlimited else None
            voxels[:] = background.run(self._whole, kind, structure, limits.side, stored)
        else:
            self._fill(voxels, boxes, kind, structure, limits.side)
        node.SetAttribute(_REDRAWN, "true")
        node.GetImageData().GetPointData().GetScalars().Modified()
        node.GetImageData().Modified()
        side = None if limits.side == "all" else limits.side
        lines = (f"{HEATMAP_TITLES[kind]} %", side, limits.structure)
        set_legend_title(node, "\n".join(line for line in lines if line))

    def _whole(
        self, kind: Heatmap, structure: int | None, side: Side, stored: Case | None
    ) -> np.ndarray:
        comparison, region = self._comparison, self._comparison.evidence.region
        voxels, boxes = np.zeros(comparison.shape, np.uint8), sets.tiles(region)
        if structure is not None:
            extent = comparison.extent(structure)
            counted = extent and sets.common(extent, region)
            boxes = sets.tiles(sets.grown(counted, NEAR, region)) if counted else []
        elif stored:
            # Reading is quicker than counting, if the folder still holds this run.
            with contextlib.suppress(HolisticConsistencyError):
                levels = stored.read_heatmap(kind)
                is_this_run = Case.open(stored.folder).result.run == stored.result.run
                if is_this_run and levels.shape == voxels.shape:
                    voxels, boxes = to_percent(levels), self._edited_tiles()
        self._fill(voxels, boxes, kind, structure, side)
        return voxels

    def _fill(
        self, voxels: np.ndarray, boxes: list[Box], kind: Heatmap, structure: int | None, side: Side
    ) -> None:
        levels_in = doubt_in if kind == "doubt" else votes_in
        for box in boxes:
            levels = levels_in(self._comparison, box, structure, side)
            voxels[box] = to_percent(levels) if levels.any() else 0

    def _edited_tiles(self) -> list[Box]:
        comparison = self._comparison
        tiles = sets.tiles(comparison.evidence.region) if comparison.edit_count else []
        return [tile for tile in tiles if comparison.edits[tile].any()]
