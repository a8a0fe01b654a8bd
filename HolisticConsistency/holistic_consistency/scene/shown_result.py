"""A result's life in the scene: coming in, staying on its scan, and leaving."""

import contextlib
import time
from collections.abc import Callable

import slicer
import vtk

from holistic_consistency.errors import HolisticConsistencyError, InputError, StorageError
from holistic_consistency.results.case import StoredCase
from holistic_consistency.results.decisions import latest_decision
from holistic_consistency.review.overlays import HeatmapView
from holistic_consistency.scene import editing, overlays, slice_views
from holistic_consistency.scene.geometry import vtk_matrix
from holistic_consistency.scene.nodes import is_in, remove_node, set_visible
from holistic_consistency.scene.segmentations import move_segmentation
from holistic_consistency.scene.state import MASK, SCAN, ResultState
from holistic_consistency.scene.volumes import checksum, has_voxels, volume_grid

_SCAN_EVENTS = (
    vtk.vtkCommand.ModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
)


def add_result(
    scene: slicer.vtkMRMLScene,
    case: StoredCase,
    scan: slicer.vtkMRMLScalarVolumeNode,
    heatmap: HeatmapView,
) -> ResultState:
    """Show a case over its scan, at its weakest structure. On an error nothing is left behind."""
    mask, grid = case.read_mask()
    if not has_voxels(scan) or not grid.matches(volume_grid(scan)):
        raise InputError(
            f"The volume is not on the grid of the mask in {case.folder}. "
            "Choose the scan that was scored."
        )
    state = ResultState.create(scene, case)
    try:
        state.parameter_node.SetNodeReferenceID(SCAN, scan.GetID())
        state.grid = volume_grid(scan)
        state.set("scan_checksum", checksum(scan))
        state.decision = latest_decision(case)
        overlays.add_mask(state, MASK, mask)
        editing.remember_scored_mask(state)
        editing.restore_decided_edits(state)
        slice_views.show_background(scene, scan)
        overlays.show_heatmap(state, heatmap)
        for weakest in case.result.weakest_first[:1]:
            overlays.jump_to(state, weakest.name, centred=False)
    except BaseException:
        _remove_all(state)
        raise
    return state


def remove_result(state: ResultState) -> None:
    """Unsaved edits stay in the scene, hidden, as the user's own segmentation."""
    for role in editing.unsaved_roles(state):
        set_visible(state.node(role), False)
        state.release(role)
    _remove_all(state)


def refill(state: ResultState) -> None:
    """Read from the folder whatever a scene was saved without, or has lost since."""
    heatmap = state.heatmap
    for role, node in state.owned_nodes().items():
        if _is_hollow(node):
            state.remove(role)
    # If the folder or the scan has gone too, the notice says so.
    with contextlib.suppress(HolisticConsistencyError):
        overlays.scan_of(state)
        editing.restore_decided_edits(state)
        if not overlays.reviewed_node(state):
            overlays.show_mask(state, True)
        if heatmap.kind and not state.node(heatmap.kind):
            overlays.show_heatmap(state, heatmap)


class ShownResult:
    """Keeps a result's nodes on their scan, and calls `changed` if the scan's voxels change."""

    def __init__(self, state: ResultState, changed: Callable[[], None]) -> None:
        self.state = state
        self.since = time.monotonic()
        self._changed = changed
        self._scan = state.node(SCAN)
        self._checked_at: object = None
        self._scan_is_intact = True
        events = _SCAN_EVENTS if self._scan else ()
        self._observers = [(self._scan, self._observe(event)) for event in events]
        self._follow_scan()

    @property
    def notice(self) -> str | None:
        notices = []
        if not self.state.node(SCAN):
            notices.append(
                "The scan is no longer in the scene, so its overlays are hidden. "
                "Load it and score it again."
            )
        elif not self._scan_is_intact:
            notices.append(
                "The scan has changed since it was scored, so this result may not fit it. "
                "Score it again."
            )
        try:
            self.state.case()
        except StorageError as error:
            notices.append(
                f"{error} Until then no decision can be stored, and no further outline or heatmap "
                "can be loaded. Save the scene to keep your edits."
            )
        return " ".join(notices) or None

    def stop_following(self) -> None:
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers.clear()

    def _observe(self, event: int) -> int:
        assert self._scan is not None
        return self._scan.AddObserver(event, lambda *_: self._follow_scan())

    def _follow_scan(self) -> None:
        state, scan = self.state, self.state.node(SCAN)
        if scan is None:
            return
        was_intact = self._scan_is_intact
        image = scan.GetImageData()
        if (modified := image.GetMTime() if image else 0) != self._checked_at:
            self._checked_at = modified
            self._scan_is_intact = checksum(scan) == state.get("scan_checksum")

        old = state.grid
        new = volume_grid(scan) if self._scan_is_intact else old
        moved = not old.matches(new)
        for node in state.owned_nodes().values():
            if moved and node.IsA("vtkMRMLSegmentationNode"):
                move_segmentation(node, old, new)
            elif moved and node.IsA("vtkMRMLVolumeNode"):
                node.SetIJKToRASMatrix(vtk_matrix(new.affine))
            if node.IsA("vtkMRMLTransformableNode"):
                node.SetAndObserveTransformNodeID(scan.GetTransformNodeID())
        if moved:
            state.grid = new
        if was_intact != self._scan_is_intact:
            self._changed()


def _is_hollow(node: slicer.vtkMRMLNode) -> bool:
    if node.IsA("vtkMRMLSegmentationNode"):
        return not node.GetSegmentation().GetNumberOfSegments()
    if node.IsA("vtkMRMLVolumeNode"):
        return not has_voxels(node)
    return False


def _remove_all(state: ResultState) -> None:
    overlays.hide_all(state)
    for role in state.owned_nodes():
        state.remove(role)
    if is_in(state.scene, state.parameter_node):
        remove_node(state.scene, state.parameter_node)
