"""A real MRML scene, and real slice views drawn off screen by OSMesa."""

import ctypes.util
import os
import sys
import time

import numpy as np
import pytest

if sys.platform == "linux":
    os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")

import slicer
import vtk
from vtk.util import numpy_support

from holistic_consistency.review.scene.geometry import affine_of, grid_of, voxels_of, vtk_matrix

_MANAGERS = ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLColorLegendDisplayableManager")


class Stage:
    """`scene` with the logics that desktop Slicer would give it. They live as long as this."""

    def __init__(self):
        self.scene = slicer.vtkMRMLScene()
        self.app_logic = slicer.vtkSlicerApplicationLogic()
        self.app_logic.SetMRMLScene(self.scene)
        self.app_logic.SetSliceLogics(vtk.vtkCollection())
        self.app_logic.GetColorLogic().SetMRMLScene(self.scene)
        self.app_logic.GetColorLogic().AddDefaultColorNodes()
        # Slicer's own colour logic looks for files that the wheel lacks, so only its node is added.
        self.scene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        self.logics = {
            "Colors": slicer.vtkMRMLColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
        }
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.app_logic)
            logic.SetMRMLScene(self.scene)
            self.app_logic.SetModuleLogic(name, logic)
        self.views = []

    def add_view(self, name="Red", orientation="Axial", size=(320, 320)):
        logic = self.add_slice_logic()
        logic.AddSliceNode(name).SetOrientation(orientation)
        self.views.append(SliceView(self, logic, size))
        return self.views[-1]

    def add_slice_logic(self):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self.app_logic)
        logic.SetMRMLScene(self.scene)
        self.app_logic.GetSliceLogics().AddItem(logic)
        return logic

    def add_transform(self, affine):
        node = self.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        node.SetMatrixTransformToParent(vtk_matrix(np.asarray(affine, float)))
        return node

    def add_roi(self, centre, size):
        roi = self.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
        roi.SetCenter(*centre)
        roi.SetSize(*size)
        return roi

    def save(self, path):
        """Save as .mrb, or as .mrml with each node's file beside it, as the Save dialog does."""
        if path.suffix == ".mrb":
            assert self.scene.WriteToMRB(str(path))
            return
        self.scene.SetRootDirectory(str(path.parent))
        for node in list(self.scene.GetNodes()):
            if not node.IsA("vtkMRMLStorableNode") or node.GetHideFromEditors():
                continue
            if node.GetSaveWithScene() and node.AddDefaultStorageNode() and node.GetStorageNode():
                storage = node.GetStorageNode()
                name = f"{node.GetName()}.{storage.GetDefaultWriteFileExtension()}"
                storage.SetFileName(str(path.parent / name))
                assert storage.WriteData(node)
        assert self.scene.Commit(str(path))

    def load(self, path):
        """Add a saved scene to this one. True if every file was read."""
        if path.suffix == ".mrb":
            cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
            cache.SetRemoteCacheDirectory(str(path.parent / "unpacked"))
            files.SetCacheManager(cache)
            self.scene.SetDataIOManager(files)
            return bool(self.scene.ReadFromMRB(str(path), False))
        self.scene.SetURL(str(path))
        self.scene.SetRootDirectory(str(path.parent))
        return bool(self.scene.Import())

    def close(self):
        for view in self.views:
            view.close()
        for logic in self.app_logic.GetSliceLogics():
            logic.SetMRMLScene(None)
        self.scene.Clear(True)


class SliceView:
    """Slicer's slice pipeline and displayable managers, without the widget round them."""

    def __init__(self, stage, logic, size):
        require_renderer()
        self.logic, self.node = logic, logic.GetSliceNode()
        self.size = size
        self.logic.ResizeSliceNode(*size)

        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._actor = vtk.vtkActor2D()
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        renderer = vtk.vtkRenderer()
        renderer.AddViewProp(self._actor)
        self.window = vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetNumberOfLayers(2)
        self.window.SetSize(*size)
        self.window.AddRenderer(renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.window)

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(stage.app_logic)
        for manager in _MANAGERS:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        # The legend's manager finds its view's layers at the end of a batch, as in a new layout.
        stage.scene.StartState(stage.scene.BatchProcessState)
        self._managers.SetMRMLDisplayableNode(self.node)
        stage.scene.EndState(stage.scene.BatchProcessState)

    def fit(self):
        """Zoom to the background volume, and stay on the same slice."""
        offset = self.logic.GetSliceOffset()
        self.logic.ResizeSliceNode(*self.size)
        self.logic.FitSliceToAll()
        self.logic.SetSliceOffset(offset)

    def look_at(self, world, millimetres=60):
        self.logic.ResizeSliceNode(*self.size)
        self.node.SetFieldOfView(millimetres, millimetres * self.size[1] / self.size[0], 1)
        self.node.JumpSliceByCentering(*map(float, world))

    def render(self):
        """RGB pixels, indexed [row from the top, column]."""
        # After a batch, such as loading a scene, the managers wait for an event to catch up.
        self.node.Modified()
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._actor.SetVisibility(connection is not None)
        self.window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.window)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        pixels = numpy_support.vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(self.size[1], self.size[0], 3)[::-1].copy()

    def world_of_pixels(self):
        """The world position of each pixel that `render` returns, (rows, columns, 3)."""
        y, x = np.mgrid[self.size[1] - 1 : -1 : -1, : self.size[0]]
        xy = np.stack([x, y, np.zeros_like(x), np.ones_like(x)], axis=-1)
        return (xy @ affine_of(self.node.GetXYToRAS()).T)[..., :3]

    def close(self):
        self._managers.SetMRMLDisplayableNode(None)
        self.window.Finalize()


def require_renderer():
    if sys.platform == "linux" and not ctypes.util.find_library("OSMesa"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Slice views need OSMesa: install libosmesa6.")


def save_png(pixels, path):
    image = vtk.vtkImageData()
    image.SetDimensions(pixels.shape[1], pixels.shape[0], 1)
    scalars = numpy_support.numpy_to_vtk(pixels[::-1].reshape(-1, 3), deep=True)
    image.GetPointData().SetScalars(scalars)
    writer = vtk.vtkPNGWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(image)
    writer.Write()


def paint(node, segment_id, grid, box, *, erase=False, overwrite=False):
    """Change a box of voxels as a brush would, through the Segment Editor's own logic."""
    scene = node.GetScene()
    editor = scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
    editor.SetOverwriteMode(editor.OverwriteAllSegments if overwrite else editor.OverwriteNone)
    logic = slicer.vtkSlicerSegmentEditorLogic()
    logic.SetMRMLScene(scene)
    logic.SetSegmentEditorNode(editor)
    logic.SetSegmentationNode(node)
    logic.SetCurrentSegmentID(segment_id)
    # The editor chooses the brush's grid, so a node with a wrong one fails here.
    assert logic.ResetModifierLabelmapToDefault()
    brush = logic.GetModifierLabelmap()
    matrix = vtk.vtkMatrix4x4()
    brush.GetImageToWorldMatrix(matrix)
    assert grid_of(brush, matrix).matches(grid)
    voxels_of(brush)[box] = 1
    brush.Modified()
    mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
    logic.ModifySegmentByLabelmap(node, segment_id, brush, mode, False, False)
    logic.SetSegmentEditorNode(None)
    scene.RemoveNode(editor)


def finish(session, seconds=120):
    """Poll as a front end's timer would, until the run is over."""
    deadline = time.monotonic() + seconds
    while session.run.running:
        assert time.monotonic() < deadline, "the run did not end"
        session.poll()
        time.sleep(0.02)
