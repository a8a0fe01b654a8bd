"""Passing outlines: a hot spot, a version of it, or one model in its own view."""

from collections.abc import Sequence

import numpy as np
import slicer

from holistic_consistency.images.grid import Box
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.review.scene.nodes import is_in, remove_node
from holistic_consistency.review.scene.segmentations import add_segments
from holistic_consistency.review.scene.state import ROLE_ATTRIBUTE, ResultState
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.comparison import Comparison
from holistic_consistency.scoring.live_mask import Change

HOT_SPOT, VERSION, NEW_RUN = "hot spot", "version", "new run"
_EVERYWHERE: tuple[tuple[str, ...], bool] = ((), True)


class Outlines:
    """They are not saved with the scene, and no list of nodes offers them."""

    def __init__(self, state: ResultState) -> None:
        self._state = state
        self._nodes: dict[str, slicer.vtkMRMLSegmentationNode] = {}
        self._places: dict[str, tuple[tuple[str, ...], bool]] = {}

    @property
    def nodes(self) -> dict[str, slicer.vtkMRMLSegmentationNode]:
        """By role, without those that have left the scene."""
        return {role: node for role, node in self._nodes.items() if is_in(self._state.scene, node)}

    def show(
        self,
        role: str,
        mask: Mask,
        box: Box,
        color: str,
        thickness: int,
        images: Sequence[slicer.vtkOrientedImageData] = (),
    ) -> None:
        """`mask` fills `box` of the scan's grid. `images` are as in `add_segments`."""
        node = slicer.vtkMRMLSegmentationNode()
        add_segments(node, mask, self._state.grid.cropped(box), color=color, images=images)
        self._add(role, node, thickness)

    def place(self, role: str, view_ids: Sequence[str], *, visible: bool) -> None:
        """With no IDs, it shows in every view."""
        if self._places.get(role, _EVERYWHERE) != (place := (tuple(view_ids), visible)):
            self._places[role] = place
            old, node = self._nodes[role], slicer.vtkMRMLSegmentationNode()
            node.SetAndObserveSegmentation(old.GetSegmentation())
            # It would be emptied with its node.
            old.SetAndObserveSegmentation(slicer.vtkSegmentation())
            self._add(role, node, old.GetDisplayNode().GetSliceIntersectionThickness())

    def show_hot_spot(self, voxels: np.ndarray) -> None:
        """`voxels` are flat indices into the scan's grid."""
        shape = self._state.grid.shape
        box = sets.box_of(voxels, shape)
        inside = sets.filled(voxels, box, shape).view(np.uint8)
        mask = Mask((Structure.of_label("Hot spot", 1),), inside[None], (0,))
        self.show(HOT_SPOT, mask, box, "#ffffff", 3)

    def show_version(
        self, comparison: Comparison, structure: int | None, changes: Sequence[Change], color: str
    ) -> None:
        """Whole structures as they would be, since a cut-out would show edges that aren't there."""
        changed = {change.structure: change for change in changes}
        indices = sorted({*changed, *([] if structure is None else [structure])})
        boxes = [comparison.mask.box_of(index) for index in indices]
        boxes += [sets.box_of(change.voxels, comparison.shape) for change in changes]
        if not any(boxes):
            self.remove(VERSION)
            return
        box = sets.enclosing(filter(None, boxes))

        def drawn(index: int) -> np.ndarray:
            inside = comparison.mask.inside(index, box)
            if change := changed.get(index):
                inside[sets.places_in(change.voxels, box, comparison.shape)] = change.added
            return inside

        mask = Mask.from_binaries(map(drawn, indices), [comparison.structures[n] for n in indices])
        self.show(VERSION, mask, box, color, 3)

    def remove(self, role: str) -> None:
        """A role that has no outline is ignored."""
        node = self._nodes.pop(role, None)
        if is_in(self._state.scene, node):
            remove_node(self._state.scene, node)

    def clear(self) -> None:
        for role in list(self._nodes):
            self.remove(role)

    def _add(self, role: str, node: slicer.vtkMRMLSegmentationNode, thickness: int) -> None:
        """An outline is complete before it joins the scene, and is replaced rather than changed.

        Slicer's Data module has no item for a hidden node, and logs an error at each change. Given
        an item, it would save that with the scene, and log errors on loading it without its node.
        """
        self.remove(role)
        scene, display = self._state.scene, slicer.vtkMRMLSegmentationDisplayNode()
        view_ids, visible = self._places.get(role, _EVERYWHERE)
        for view_id in view_ids:
            display.AddViewNodeID(view_id)
        display.SetVisibility(visible)
        display.SetVisibility2DFill(False)
        display.SetVisibility3D(False)
        display.SetSliceIntersectionThickness(thickness)
        display.SetSaveWithScene(False)
        scene.AddNode(display)
        display.DisableModifiedEventOn()
        node.SetName(self._state.node_name(role))
        node.SetAttribute(ROLE_ATTRIBUTE, role)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        node.SetScene(scene)
        node.SetAndObserveDisplayNodeID(display.GetID())
        self._nodes[role] = scene.AddNode(node)
