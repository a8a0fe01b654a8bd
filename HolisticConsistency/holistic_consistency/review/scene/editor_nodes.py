"""Pointing Segment Editors at the editable copy, through the nodes that hold their choices."""

import slicer

from holistic_consistency.images.seg_nrrd import segment_id
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.review.scene.nodes import is_visible, nodes_of_class
from holistic_consistency.review.scene.overlays import is_put_away
from holistic_consistency.review.scene.state import COPY, HIDDEN, ROLE_ATTRIBUTE, ResultState
from holistic_consistency.review.scene.workbench import Workbench

EDITOR_NODE = "vtkMRMLSegmentEditorNode"
# An editor's attribute: the ID of the copy that it was last prepared for.
_PREPARED = "HolisticConsistency.Prepared"


def prepare(editor: slicer.vtkMRMLSegmentEditorNode, state: ResultState) -> None:
    """For an editor that has just been given the copy."""
    overlapping = any(len(structure.labels) > 1 for structure in state.result.structures)
    editor.SetOverwriteMode(editor.OverwriteNone if overlapping else editor.OverwriteAllSegments)
    select_structure(editor, state)
    editor.SetAttribute(_PREPARED, editor.GetSegmentationNode().GetID())


def select_structure(editor: slicer.vtkMRMLSegmentEditorNode, state: ResultState) -> None:
    """The one under review. A segment is the structure whose name it bears, as in a decision."""
    segmentation = editor.GetSegmentationNode().GetSegmentation()
    for structure in (one for one in state.result.structures if one.name == state.structure):
        namesakes = [
            key
            for key in segmentation.GetSegmentIDs()
            if comparable_name(segmentation.GetSegment(key).GetName() or "")
            == comparable_name(structure.name)
        ]
        if namesakes:
            own = segment_id(structure)
            editor.SetSelectedSegmentID(own if own in namesakes else namesakes[0])


def redirect_editors(workbench: Workbench) -> None:
    """Slicer's editor takes the scene's first segmentation, even a hidden one or an outline.

    No decision would hold what was painted there.
    """
    state, scan = workbench.state, workbench.volume_node
    # Showing the copy would take the views from the scan that the user has turned to.
    if state is None or scan is None or is_put_away(state):
        return
    for editor in nodes_of_class(state.scene, EDITOR_NODE):
        if _is_astray(editor.GetSegmentationNode(), state) or _is_unprepared(editor, state):
            copy = workbench.begin_editing()
            was_modifying = editor.StartModify()
            editor.SetAndObserveSegmentationNode(copy)
            editor.SetAndObserveSourceVolumeNode(scan)
            editor.EndModify(was_modifying)
            prepare(editor, state)


def _is_unprepared(editor: slicer.vtkMRMLSegmentEditorNode, state: ResultState) -> bool:
    """One that found the copy by itself would let a stroke erase the regions round it."""
    node = editor.GetSegmentationNode()
    is_on_copy = node is not None and node is state.node(COPY)
    return is_on_copy and editor.GetAttribute(_PREPARED) != node.GetID()


def _is_astray(node: slicer.vtkMRMLSegmentationNode | None, state: ResultState) -> bool:
    if node is None:
        return False
    # The user's own mask is theirs to edit again once they have made it visible.
    is_stood_in_for = node is state.node(HIDDEN) and not is_visible(node)
    return is_stood_in_for or node.GetAttribute(ROLE_ATTRIBUTE) not in (None, COPY)
