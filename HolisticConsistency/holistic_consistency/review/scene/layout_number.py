"""The number of our layout, and what it stands for while no models are side by side."""

import slicer

# Extensions pick their own numbers above Slicer's 100.
LAYOUT_ID = 7243


def layout_node(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLLayoutNode | None:
    """None outside desktop Slicer."""
    return scene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def describe_layout(scene: slicer.vtkMRMLScene, description: str | None = None) -> None:
    """By default as Four-Up: a saved scene holds only the number, and would open with no views."""
    if (node := layout_node(scene)) is None:
        return
    description = description or node.GetLayoutDescription(node.SlicerLayoutFourUpView)
    if node.IsLayoutDescription(LAYOUT_ID):
        node.SetLayoutDescription(LAYOUT_ID, description)
    else:
        node.AddLayoutDescription(LAYOUT_ID, description)
