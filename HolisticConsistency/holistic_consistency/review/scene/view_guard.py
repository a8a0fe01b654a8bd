"""Keeps a result's overlays off every other scan."""

from collections.abc import Callable, Sequence

import slicer
import vtk

from holistic_consistency.review.scene import overlays, slice_views
from holistic_consistency.review.scene.nodes import is_visible, nodes_of_class
from holistic_consistency.review.scene.outlines import Outlines
from holistic_consistency.review.scene.side_by_side import is_model_view
from holistic_consistency.review.scene.state import SCAN, ResultState

# No view has this ID. An empty list of views would mean all of them.
_NOWHERE = ["none"]
_CONFINED = "HolisticConsistency.Confined"
_SEGMENTATION = "vtkMRMLSegmentationNode"


class ViewGuard:
    """`layers_changed` is called at once when a view's volumes may have changed."""

    def __init__(self, scene: slicer.vtkMRMLScene, layers_changed: Callable[[], None]) -> None:
        self._scene = scene
        self._layers_changed = layers_changed
        self._observers: dict[slicer.vtkMRMLSliceCompositeNode, int] = {}
        self._elsewhere: set[slicer.vtkMRMLSliceCompositeNode] = set()

    def watch(self, state: ResultState | None) -> None:
        """Follow the views that have appeared, and give the scan to those that need it."""
        views = slice_views.composites(self._scene)
        for gone in set(self._observers) - set(views):
            gone.RemoveObserver(self._observers.pop(gone))
        scan = state.node(SCAN) if state else None
        for view in views:
            is_new = view not in self._observers
            if is_new:
                self._observers[view] = view.AddObserver(
                    vtk.vtkCommand.ModifiedEvent, lambda *_: self._layers_changed()
                )
            if state and scan and not overlays.is_put_away(state):
                is_blank = is_new and not view.GetBackgroundVolumeID()
                if is_blank or (view in self._elsewhere and slice_views.shows(view, scan)):
                    overlays.fill_view(state, view)
        self._elsewhere = {view for view in views if scan and not slice_views.shows(view, scan)}

    def confine(self, state: ResultState, outlines: Outlines | None) -> None:
        """Hide what would lie over another scan. A role that is a view's tag shows only there."""
        if (scan := state.node(SCAN)) is None:
            return
        views = slice_views.composites(self._scene)
        others = [view for view in views if not slice_views.shows(view, scan)]
        if views and not slice_views.any_shows(self._scene, scan):
            overlays.put_away(state)
        owned = state.owned_nodes()
        for view in others:
            if view.GetForegroundVolumeID() in {node.GetID() for node in owned.values()}:
                view.SetForegroundVolumeID(None)

        barred = {view.GetLayoutName() for view in others}
        slices = nodes_of_class(self._scene, "vtkMRMLSliceNode")
        allowed = [node for node in slices if node.GetLayoutName() not in barred]
        spaces = nodes_of_class(self._scene, "vtkMRMLViewNode")
        usual = ([node.GetID() for node in allowed + spaces] or _NOWHERE) if others else []
        for node in owned.values():
            _show_only_in(node, usual)
        if outlines is None:
            return
        for role in outlines.nodes:
            own = [view.GetID() for view in allowed if view.GetLayoutName() == role]
            view_ids = (own or _NOWHERE) if is_model_view(role) else usual
            outlines.place(role, view_ids, visible=not overlays.is_put_away(state))
            outlines.nodes[role].SetAndObserveTransformNodeID(scan.GetTransformNodeID())

    def is_wanted_back(self, state: ResultState) -> bool:
        """Whether the user has gone back to a result that was put away, or to its mask."""
        scan = state.node(SCAN)
        if scan is None or not overlays.is_put_away(state):
            return False
        masks = [node for node in state.owned_nodes().values() if node.IsA(_SEGMENTATION)]
        return slice_views.any_shows(self._scene, scan) or any(map(is_visible, masks))

    def close(self) -> None:
        while self._observers:
            view, observer = self._observers.popitem()
            view.RemoveObserver(observer)


def _show_only_in(node: slicer.vtkMRMLNode, view_ids: Sequence[str]) -> None:
    display = node.GetDisplayNode() if node.IsA(_SEGMENTATION) else None
    if display is None:
        return
    now = [display.GetNthViewNodeID(n) for n in range(display.GetNumberOfViewNodeIDs())]
    # Views that the user chose for a node are left alone while no other scan is on show.
    if now == view_ids or not (view_ids or display.GetAttribute(_CONFINED)):
        return
    was_modifying = display.StartModify()
    display.RemoveAllViewNodeIDs()
    for view_id in view_ids:
        display.AddViewNodeID(view_id)
    display.SetAttribute(_CONFINED, "true" if view_ids else None)
    display.EndModify(was_modifying)
