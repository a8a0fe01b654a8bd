"""Small steps that every kind of node needs."""

import slicer

from holistic_consistency.review.scene.hierarchy import remove_item


def nodes_of_class(scene: slicer.vtkMRMLScene, name: str) -> list[slicer.vtkMRMLNode]:
    return [scene.GetNthNodeByClass(n, name) for n in range(scene.GetNumberOfNodesByClass(name))]


def is_in(scene: slicer.vtkMRMLScene, node: slicer.vtkMRMLNode | None) -> bool:
    """Whether this very node is in the scene. Its ID may have passed to another."""
    return node is not None and bool(node.GetID()) and scene.GetNodeByID(node.GetID()) is node


def remove_node(scene: slicer.vtkMRMLScene, node: slicer.vtkMRMLNode) -> None:
    """Remove a node with its display and storage nodes. Its files stay."""
    if node.IsA("vtkMRMLSegmentationNode"):
        # Its segments are erased one by one, which takes half a minute on a whole-body CT.
        # Desktop Slicer does that as the node leaves the scene, so the voxels must go first.
        segmentation = node.GetSegmentation()
        for layer in range(segmentation.GetNumberOfLayers()):
            if image := segmentation.GetLayerDataObject(layer):
                image.Initialize()
    remove_item(scene, node)
    parts = [node]
    if node.IsA("vtkMRMLDisplayableNode"):
        parts += [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
    if node.IsA("vtkMRMLStorableNode"):
        parts.append(node.GetStorageNode())
    for part in parts:
        if is_in(scene, part):
            scene.RemoveNode(part)


def is_visible(node: slicer.vtkMRMLDisplayableNode | None) -> bool:
    display = node.GetDisplayNode() if node else None
    return bool(display and display.GetVisibility())


def set_visible(node: slicer.vtkMRMLDisplayableNode | None, visible: bool) -> None:
    if node and visible:
        node.CreateDefaultDisplayNodes()
    if node and node.GetDisplayNode():
        node.GetDisplayNode().SetVisibility(visible)
