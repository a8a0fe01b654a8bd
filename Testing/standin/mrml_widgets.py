"""A look-alike of Slicer's Segment Editor, on a real scene."""

import slicer
from PySide6 import QtCore, QtWidgets

from standin.options import options


@options(
    segmentationNodeSelectorVisible=True,
    sourceVolumeNodeSelectorVisible=True,
    switchToSegmentationsButtonVisible=True,
    addRemoveSegmentButtonsVisible=True,
    specifyGeometryButtonVisible=True,
    autoShowSourceVolumeNode=True,
)
class qMRMLSegmentEditorWidget(QtWidgets.QLabel):
    """No effects, but the real editor's logic, and an exception where Slicer logs an error."""

    def __init__(self, parent=None):
        super().__init__("Slicer's Segment Editor appears here.", parent)
        self.setAlignment(QtCore.Qt.AlignCenter)
        self.setFrameShape(QtWidgets.QFrame.StyledPanel)
        self.setMinimumHeight(120)
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.node = None
        self.has_shortcuts = False
        self.observes_views = False

    def setMRMLSegmentEditorNode(self, node):
        self.node = node
        self.logic.SetSegmentEditorNode(node)

    def setMRMLScene(self, scene):
        self.logic.SetMRMLScene(scene)

    def setSegmentationNode(self, node):
        if node is not None and (self.node is None or self.logic.GetMRMLScene() is None):
            raise RuntimeError("need to set segment editor node and scene first")
        self.logic.SetSegmentationNode(node)

    def segmentationNode(self):
        return self.logic.GetSegmentationNode()

    def setSourceVolumeNode(self, node):
        if node is not None and self.segmentationNode() is None:
            raise RuntimeError("need to set segment editor and segmentation nodes first")
        self.logic.SetSourceVolumeNode(node)

    def setMaximumNumberOfUndoStates(self, number):
        self.logic.SetMaximumNumberOfUndoStates(number)

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def undo(self):
        self.logic.Undo()

    def setActiveEffect(self, effect):
        if self.node is not None and effect is None:
            self.node.SetActiveEffectName("")

    def installKeyboardShortcuts(self):
        self.has_shortcuts = True

    def uninstallKeyboardShortcuts(self):
        self.has_shortcuts = False

    def removeViewObservations(self):
        self.observes_views = False

    def paint(self, segment_id, box):
        """What a brush stroke over `box`, (start, stop) along k, j and i, does to a segment."""
        self.observes_views = True
        self.node.SetSelectedSegmentID(segment_id)
        self.node.SetActiveEffectName("Paint")
        self.saveStateForUndo()
        self.logic.ResetModifierLabelmapToDefault()
        stroke = self.logic.GetModifierLabelmap()
        extent = [bound for start, stop in reversed(box) for bound in (start, stop - 1)]
        slicer.vtkOrientedImageDataResample.FillImage(stroke, 1, extent)
        self.logic.ModifySegmentByLabelmap(
            self.segmentationNode(),
            segment_id,
            stroke,
            self.logic.ModificationModeAdd,
            False,
            False,
        )
