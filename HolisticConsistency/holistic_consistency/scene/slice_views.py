"""What the slice views show, set through their nodes so that no widget is needed."""

from collections.abc import Sequence

import slicer

from holistic_consistency.scene.nodes import nodes_of_class

_ALPHA_BLENDING = 0


def show_background(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode) -> None:
    for view in nodes_of_class(scene, "vtkMRMLSliceCompositeNode"):
        view.SetBackgroundVolumeID(volume.GetID())


def show_foreground(
    scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode, opacity: float
) -> None:
    for view in nodes_of_class(scene, "vtkMRMLSliceCompositeNode"):
        view.SetForegroundVolumeID(volume.GetID())
        view.SetForegroundOpacity(opacity)
        view.SetCompositing(_ALPHA_BLENDING)


def hide_foreground(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode) -> None:
    for view in nodes_of_class(scene, "vtkMRMLSliceCompositeNode"):
        if view.GetForegroundVolumeID() == volume.GetID():
            view.SetForegroundVolumeID(None)


def jump(scene: slicer.vtkMRMLScene, world: Sequence[float], *, centred: bool) -> None:
    """Move every slice through a point. Unless `centred`, each keeps its pan."""
    for view in nodes_of_class(scene, "vtkMRMLSliceNode"):
        if centred:
            view.JumpSliceByCentering(*world)
        else:
            view.JumpSliceByOffsetting(*world)
