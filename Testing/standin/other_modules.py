"""The modules of Slicer's own that tests go to."""

import slicer

from standin.python_modules import ScriptedLoadableModuleWidget

_EDITOR_NODE = "vtkMRMLSegmentEditorNode"


class DataWidget(ScriptedLoadableModuleWidget):
    def enter(self):
        pass

    exit = cleanup = enter


class SegmentEditorWidget(ScriptedLoadableModuleWidget):
    """It chooses its segmentation and its scan by the rules of Slicer's module."""

    def setup(self):
        scene = slicer.mrmlScene
        self.editor = slicer.qMRMLSegmentEditorWidget()
        self.editor.maximumNumberOfUndoStates = 10
        self._select_node()
        self.editor.setMRMLScene(scene)
        self.layout.addWidget(self.editor)
        self._observer = scene.AddObserver(
            scene.StartCloseEvent, lambda *_: self.editor.setSegmentationNode(None)
        )

    def enter(self):
        scene, editor, kind = slicer.mrmlScene, self.editor, "vtkMRMLSegmentationNode"
        editor.installKeyboardShortcuts()
        self._select_node()
        if editor.segmentationNode() is None:
            first = scene.GetFirstNode(None, kind)
            editor.setSegmentationNode(first or scene.AddNewNodeByClass(kind))
            if editor.sourceVolumeNode() is None:
                red = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
                editor.setSourceVolumeNode(scene.GetNodeByID(red.GetBackgroundVolumeID()))

    def exit(self):
        self.editor.setActiveEffect(None)
        self.editor.uninstallKeyboardShortcuts()

    def cleanup(self):
        slicer.mrmlScene.RemoveObserver(self._observer)
        self.editor.setMRMLSegmentEditorNode(None)

    def _select_node(self):
        node = slicer.mrmlScene.GetSingletonNode("SegmentEditor", _EDITOR_NODE)
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag("SegmentEditor")
            node = slicer.mrmlScene.AddNode(node)
        self.editor.setMRMLSegmentEditorNode(node)
