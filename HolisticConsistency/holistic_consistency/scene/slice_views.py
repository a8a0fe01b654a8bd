"""What the slice views show, set through their nodes so that no widget is needed."""

from collections.abc import Sequence

import slicer

from holistic_consistency.scene.nodes import nodes_of_class

_ALPHA_BLENDING = 0


def composites(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLSliceCompositeNode]:
    return nodes_of_class(scene, "vtkMRMLSliceCompositeNode")


def shows(view: slicer.vtkMRMLSliceCompositeNode, volume: slicer.vtkMRMLVolumeNode) -> bool:
    in_front = view.GetForegroundVolumeID() == volume.GetID() and view.GetForegroundOpacity() > 0
    return bool(in_front or view.GetBackgroundVolumeID() == volume.GetID())


def any_shows(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode) -> bool:
    """Views that the layout leaves out don't count, where a layout says which those are."""
    slices = nodes_of_class(scene, "vtkMRMLSliceNode")
    placed = {node.GetLayoutName() for node in slices if node.IsMappedInLayout()}
    views = [view for view in composites(scene) if view.GetLayoutName() in placed]
    return any(shows(view, volume) for view in views or composites(scene))


def show_background(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode) -> None:
    for view in composites(scene):
        view.SetBackgroundVolumeID(volume.GetID())


def show_foreground(
    scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode, opacity: float
) -> None:
    for view in composites(scene):
        set_foreground(view, volume, opacity)


def set_foreground(
    view: slicer.vtkMRMLSliceCompositeNode, volume: slicer.vtkMRMLVolumeNode, opacity: float
) -> None:
    view.SetForegroundVolumeID(volume.GetID())
    view.SetForegroundOpacity(opacity)
    view.SetCompositing(_ALPHA_BLENDING)


def hide_foreground(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLVolumeNode) -> None:
    for view in composites(scene):
        if view.GetForegroundVolumeID() == volume.GetID():
            view.SetForegroundVolumeID(None)


def jump(scene: slicer.vtkMRMLScene, world: Sequence[float], *, centred: bool) -> None:
    """Move every slice through a point. Unless `centred`, each keeps its pan."""
    for view in nodes_of_class(scene, "vtkMRMLSliceNode"):
        if centred:
            view.JumpSliceByCentering(*world)
        else:
            view.JumpSliceByOffsetting(*world)
