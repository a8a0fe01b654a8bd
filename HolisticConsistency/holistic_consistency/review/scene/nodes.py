"""Finding, showing and removing nodes, and their items in the tree of Slicer's Data module."""

import slicer
import vtk

# A node with this attribute is not listed.
NOT_IN_TREE = "SubjectHierarchy.ExcludeFromPotentialNodesList"
_PASSING = "HolisticConsistency.Passing"
# A folder's attribute: the run whose nodes it holds.
_RUN = "HolisticConsistency.Run"


def nodes_of_class(scene: slicer.vtkMRMLScene, name: str) -> list[slicer.vtkMRMLNode]:
    """Subclasses and hidden nodes too, in the scene's order."""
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
    _remove_item(scene, node)
    parts = [node]
    if node.IsA("vtkMRMLDisplayableNode"):
        parts += [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
    if node.IsA("vtkMRMLStorableNode"):
        parts.append(node.GetStorageNode())
    for part in parts:
        if is_in(scene, part):
            scene.RemoveNode(part)


def is_visible(node: slicer.vtkMRMLDisplayableNode | None) -> bool:
    """False for None, and for a node that has no display node."""
    display = node.GetDisplayNode() if node else None
    return bool(display and display.GetVisibility())


def set_visible(node: slicer.vtkMRMLDisplayableNode | None, visible: bool) -> None:
    """None is ignored. A node gets its display node when it is first shown."""
    if node and visible:
        node.CreateDefaultDisplayNodes()
    if node and node.GetDisplayNode():
        node.GetDisplayNode().SetVisibility(visible)


def put_in_folder(node: slicer.vtkMRMLNode, name: str, run: str) -> None:
    """The run's folder is made when it gets its first node."""
    if (tree := _tree(node.GetScene())) is None:
        return
    folder = next((item for item in _items(tree) if tree.GetItemAttribute(item, _RUN) == run), 0)
    if not folder:
        folder = tree.CreateFolderItem(tree.GetSceneItemID(), name)
        tree.SetItemAttribute(folder, _RUN, run)
    item = tree.GetItemByDataNode(node) or tree.CreateItem(folder, node)
    # A hundred segments of each mask would bury the rest.
    tree.SetItemExpanded(item, False)
    tree.SetItemParent(item, folder)


def take_out_of_folder(node: slicer.vtkMRMLNode) -> None:
    """The run's folder goes if that leaves it empty."""
    tree = _tree(node.GetScene())
    if tree and (item := tree.GetItemByDataNode(node)):
        parent = tree.GetItemParent(item)
        if tree.HasItemAttribute(parent, _RUN):
            tree.SetItemParent(item, tree.GetItemParent(parent))
            _remove_if_empty(tree, parent)


def remove_leftover_items(scene: slicer.vtkMRMLScene) -> None:
    """A scene of format 1 can have items of passing outlines, without their nodes."""
    if tree := _tree(scene):
        for item in [item for item in _items(tree) if tree.HasItemAttribute(item, _PASSING)]:
            tree.RemoveItem(item)


def _remove_item(scene: slicer.vtkMRMLScene, node: slicer.vtkMRMLNode) -> None:
    """With its folder, if that was the last. trame-slicer would leave both."""
    if (tree := _tree(scene)) and (item := tree.GetItemByDataNode(node)):
        parent = tree.GetItemParent(item)
        tree.RemoveItem(item, False, False)
        _remove_if_empty(tree, parent)


def _remove_if_empty(tree: slicer.vtkMRMLSubjectHierarchyNode, folder: int) -> None:
    if tree.HasItemAttribute(folder, _RUN) and not tree.GetNumberOfItemChildren(folder):
        tree.RemoveItem(folder)


def _items(tree: slicer.vtkMRMLSubjectHierarchyNode) -> list[int]:
    items = vtk.vtkIdList()
    tree.GetItemChildren(tree.GetSceneItemID(), items, True)
    return [items.GetId(n) for n in range(items.GetNumberOfIds())]


def _tree(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLSubjectHierarchyNode | None:
    return scene.GetFirstNodeByClass("vtkMRMLSubjectHierarchyNode")
