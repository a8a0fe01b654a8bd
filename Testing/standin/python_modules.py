"""The parts of Slicer's Python modules that the module uses, with Slicer's signatures."""

import os
import unittest

import slicer


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        """Slicer adds its Reload and Test buttons here, in developer mode."""


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        category="Custom",
        sampleName=None,
        uris=None,
        fileNames=None,
        nodeNames=None,
        customDownloader=None,
        thumbnailFileName=None,
        *,
        checksums=None,
    ):
        slicer.util.desktop.sample_data.append(dict(locals()))


class Util:
    """`slicer.util`, answering from a Desktop."""

    def __init__(self, desktop):
        self.desktop = desktop

    def confirmOkCancelDisplay(self, text, windowTitle=None):
        self.desktop.questions.append(text)
        assert self.desktop.answers, f"The test expected no question: {text}"
        return self.desktop.answers.pop(0)

    def getModuleWidget(self, module):
        assert module == self.desktop.NAME
        return self.desktop.open_module()

    def loadVolume(self, filename, properties):
        scene = slicer.mrmlScene
        volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", properties["name"])
        storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
        storage.SetFileName(filename)
        storage.SetSingleFile(properties.get("singleFile", False))
        volume.SetAndObserveStorageNodeID(storage.GetID())
        if not storage.ReadData(volume):
            raise RuntimeError(f"Failed to load node from file: {filename}")
        volume.CreateDefaultDisplayNodes()
        for view in scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
            view.SetBackgroundVolumeID(volume.GetID())
        return volume

    def mainWindow(self):
        return self.desktop.main_window

    def resetSliceViews(self):
        self.desktop.on_reset_views()

    def startupEnvironment(self):
        return os.environ | {"STARTED_BEFORE_SLICER": "yes"}
