"""The parts of Slicer's Python modules that the module uses, with Slicer's signatures."""

import os
import unittest

import slicer
from PySide6.QtWidgets import QMessageBox

# One of the variables that Slicer's launcher adds.
OWN_VARIABLE = "SLICER_HOME"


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
        buttons = QMessageBox.Ok | QMessageBox.Cancel
        return _ask(self.desktop.window, text, windowTitle, buttons) == QMessageBox.Ok

    def messageBox(self, text, parent=None, **kwargs):
        return _ask(self.desktop.window, text, **kwargs)

    def getModuleWidget(self, module):
        return self.desktop.module_widget(module)

    def selectModule(self, module):
        self.desktop.select_module(module)

    def selectedModule(self):
        return self.desktop.selected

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
        if slicer.app.layoutManager() is not None:
            self.resetSliceViews()
        return volume

    def mainWindow(self):
        return self.desktop.main_window

    def resetSliceViews(self):
        slicer.app.layoutManager().resetSliceViews()

    def startupEnvironment(self):
        return {name: value for name, value in os.environ.items() if name != OWN_VARIABLE}


def _ask(window, text, windowTitle, standardButtons):
    return QMessageBox(QMessageBox.Question, windowTitle, text, standardButtons, window).exec()
