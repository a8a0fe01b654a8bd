"""Slicer's Segment Editor, inside the panel, so that Accept stays in reach."""

import qt
import slicer

_EDITOR_NODE = "vtkMRMLSegmentEditorNode"
# Not the Segment Editor module's node, whose choices belong to the user.
_TAG = "HolisticConsistency"
_UNDO_STATES = 10


class Editor:
    """The editor is slow to build, so that waits for the first edit."""

    def __init__(self) -> None:
        self.widget = qt.QWidget()
        self._layout = qt.QVBoxLayout(self.widget)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.widget.setVisible(False)
        self.segment_editor: slicer.qMRMLSegmentEditorWidget | None = None
        self.is_open = False

    def open(
        self,
        segmentation: slicer.vtkMRMLSegmentationNode,
        volume: slicer.vtkMRMLScalarVolumeNode,
        *,
        overlapping: bool,
    ) -> None:
        """With `overlapping`, painting one structure leaves the others as they are."""
        if self.segment_editor is None:
            self.segment_editor = _new_segment_editor()
            self._layout.addWidget(self.segment_editor)
        editor = self.segment_editor
        scene = segmentation.GetScene()
        node = _editor_node(scene)
        # Each of these four calls needs the ones before it.
        editor.setMRMLSegmentEditorNode(node)
        editor.setMRMLScene(scene)
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        node.SetOverwriteMode(node.OverwriteNone if overlapping else node.OverwriteAllSegments)
        if slicer.util.mainWindow() is not None:
            editor.installKeyboardShortcuts()
        self.widget.setVisible(True)
        self.is_open = True

    def close(self) -> None:
        """Give the mouse and the keys back to Slicer. The edits stay in the segmentation."""
        if self.segment_editor is None or not self.is_open:
            return
        self.is_open = False
        self.widget.setVisible(False)
        self.segment_editor.setActiveEffect(None)
        self.segment_editor.uninstallKeyboardShortcuts()
        self.segment_editor.removeViewObservations()
        self.segment_editor.setSegmentationNode(None)


def _new_segment_editor() -> slicer.qMRMLSegmentEditorWidget:
    editor = slicer.qMRMLSegmentEditorWidget()
    editor.maximumNumberOfUndoStates = _UNDO_STATES
    # These would lead away from the copy, its grid or the model's structures.
    editor.segmentationNodeSelectorVisible = False
    editor.sourceVolumeNodeSelectorVisible = False
    editor.switchToSegmentationsButtonVisible = False
    editor.specifyGeometryButtonVisible = False
    editor.addRemoveSegmentButtonsVisible = False
    # Showing the source volume can take the heatmap out of the views.
    editor.autoShowSourceVolumeNode = False
    return editor


def _editor_node(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLSegmentEditorNode:
    node = scene.GetSingletonNode(_TAG, _EDITOR_NODE)
    if node is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(_TAG)
        node.SetSaveWithScene(False)
        node = scene.AddNode(node)
    return node
