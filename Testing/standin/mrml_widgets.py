"""Look-alikes of Slicer's qMRML widgets, on a real scene."""

import slicer
from PySide6 import QtCore, QtWidgets

from standin.options import options


@options(
    nodeTypes=(),
    hideChildNodeTypes=(),
    noneEnabled=False,
    noneDisplay="None",
    addEnabled=True,
    removeEnabled=True,
)
class qMRMLNodeComboBox(QtWidgets.QWidget):
    currentNodeIDChanged = QtCore.Signal(str)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.box = QtWidgets.QComboBox()
        self.box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.box.currentIndexChanged.connect(self._announce)
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.box)
        self._scene = None
        self._observers = []
        self._announced = ""

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene = scene
        self._observers = []
        if scene is not None:
            events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
            self._observers = [scene.AddObserver(e, lambda *_: self._fill()) for e in events]
            self._fill()

    def currentNodeID(self):
        return self.box.currentData() or ""

    def currentNode(self):
        return self._scene.GetNodeByID(self.currentNodeID()) if self.currentNodeID() else None

    def setCurrentNode(self, node):
        self._fill()
        self.box.setCurrentIndex(self.box.findData(node.GetID() if node else ""))

    def _fill(self):
        chosen = self.currentNodeID()
        with QtCore.QSignalBlocker(self.box):
            self.box.clear()
            if self.noneEnabled():
                self.box.addItem(self.noneDisplay(), "")
            for node in filter(self._lists, self._scene.GetNodes()):
                self.box.addItem(node.GetName(), node.GetID())
            # When the chosen node goes, Qt moves to a neighbour, whatever that is.
            index = self.box.findData(chosen)
            self.box.setCurrentIndex(index if index >= 0 else self.box.count() - 1)
        self._announce()

    def _lists(self, node):
        return (
            not node.GetHideFromEditors()
            and any(node.IsA(kind) for kind in self.nodeTypes())
            and not any(node.IsA(kind) for kind in self.hideChildNodeTypes())
        )

    def _announce(self):
        if self._announced != self.currentNodeID():
            self._announced = self.currentNodeID()
            self.currentNodeIDChanged.emit(self._announced)


@options(
    segmentationNodeSelectorVisible=True,
    sourceVolumeNodeSelectorVisible=True,
    switchToSegmentationsButtonVisible=True,
    addRemoveSegmentButtonsVisible=True,
    specifyGeometryButtonVisible=True,
    autoShowSourceVolumeNode=True,
    maximumNumberOfUndoStates=0,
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
