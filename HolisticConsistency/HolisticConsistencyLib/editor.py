"""Slicer's Segment Editor, inside the panel, so that Accept stays in reach."""

from collections.abc import Iterator
from contextlib import contextmanager

import qt
import slicer

from holistic_consistency.scene.workbench import Workbench

_EDITOR_NODE = "vtkMRMLSegmentEditorNode"
# Not the Segment Editor module's node, whose choices belong to the user.
_TAG = "HolisticConsistency"
_UNDO_STATES = 10


class Editor:
    """It is slow to build, so that waits for the first edit.

    Open or closed, it stays attached to the editing copy, because it holds the steps to undo.
    """

    def __init__(self, workbench: Workbench) -> None:
        self.widget = qt.QWidget()
        self._layout = qt.QVBoxLayout(self.widget)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.widget.setVisible(False)
        self.segment_editor: slicer.qMRMLSegmentEditorWidget | None = None
        self.is_open = False
        self._workbench = workbench
        self._copy: slicer.vtkMRMLSegmentationNode | None = None

    @property
    def is_attached(self) -> bool:
        workbench = self._workbench
        has_scan = workbench.volume_node is not None
        return self._copy is not None and self._copy is workbench.edit_node and has_scan

    def open(self) -> None:
        self._workbench.begin_editing()
        editor = self._attach()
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

    def detach(self) -> None:
        self.close()
        if self.segment_editor is not None and self._copy is not None:
            self._copy = None
            self.segment_editor.setSegmentationNode(None)

    @contextmanager
    def one_step(self) -> Iterator[None]:
        """What is done to the editing copy in here can be undone like a stroke."""
        self._attach().saveStateForUndo()
        yield

    def undo(self) -> None:
        if self.segment_editor is not None and self.is_attached:
            self.segment_editor.undo()

    def _attach(self) -> slicer.qMRMLSegmentEditorWidget:
        if self.segment_editor is None:
            self.segment_editor = _new_segment_editor()
            self._layout.addWidget(self.segment_editor)
        editor, copy = self.segment_editor, self._workbench.edit_node
        result = self._workbench.result
        if self.is_attached or copy is None or result is None:
            return editor
        self._copy = copy
        node = _editor_node(copy.GetScene())
        # Each of these four calls needs the ones before it.
        editor.setMRMLSegmentEditorNode(node)
        editor.setMRMLScene(copy.GetScene())
        editor.setSegmentationNode(copy)
        editor.setSourceVolumeNode(self._workbench.volume_node)
        overlapping = any(len(structure.labels) > 1 for structure in result.structures)
        node.SetOverwriteMode(node.OverwriteNone if overlapping else node.OverwriteAllSegments)
        return editor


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
