"""A list of the scene's nodes of one kind, without those that only draw a result."""

from collections.abc import Callable

import qt
import slicer
import vtk

from holistic_consistency.review.scene.nodes import nodes_of_class
from holistic_consistency.review.scene.state import COPY, MASK, ROLE_ATTRIBUTE
from HolisticConsistencyLib.widgets import choice_box, silenced

_OFFERED_ROLES = (None, MASK, COPY)


class NodeChoice:
    """qMRMLNodeComboBox can require an attribute, but can't leave out the nodes that have one.

    `none` names the choice of no node. Without it, the newest node stands in for a missing one.
    """

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        kind: str,
        *,
        none: str | None = None,
        except_kinds: tuple[str, ...] = (),
    ) -> None:
        self.widget: qt.QComboBox = choice_box()
        self.on_change: list[Callable[[], None]] = []
        self._scene = scene
        self._kind = kind
        self._except_kinds = except_kinds
        self._none = [] if none is None else [(none, "")]
        self._items: list[tuple[str, str]] = []
        self._announced = ""
        self._node_observers: dict[slicer.vtkMRMLNode, int] = {}
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        self._observers = [scene.AddObserver(event, lambda *_: self._fill()) for event in events]
        self.widget.connect("currentIndexChanged(int)", lambda: self._announce())
        self._fill()

    @property
    def node(self) -> slicer.vtkMRMLNode | None:
        node_id = self.widget.currentData
        return self._scene.GetNodeByID(node_id) if node_id else None

    def choose(self, node: slicer.vtkMRMLNode | None) -> None:
        self._fill()
        self.widget.setCurrentIndex(self.widget.findData(node.GetID() if node else ""))

    def close(self) -> None:
        self._follow([])
        while self._observers:
            self._scene.RemoveObserver(self._observers.pop())

    def _fill(self) -> None:
        nodes = nodes_of_class(self._scene, self._kind)
        self._follow(nodes)
        items = self._none + [(n.GetName() or "", n.GetID()) for n in nodes if self._offers(n)]
        if items == self._items:
            return
        self._items = items
        box, chosen = self.widget, self.widget.currentData
        with silenced(box):
            box.clear()
            for name, node_id in items:
                box.addItem(name, node_id)
            index = box.findData(chosen or "")
            box.setCurrentIndex(index if index >= 0 else 0 if self._none else len(items) - 1)
        self._announce()

    def _offers(self, node: slicer.vtkMRMLNode) -> bool:
        return (
            node.GetAttribute(ROLE_ATTRIBUTE) in _OFFERED_ROLES
            and not node.GetHideFromEditors()
            and not any(node.IsA(kind) for kind in self._except_kinds)
        )

    def _follow(self, nodes: list[slicer.vtkMRMLNode]) -> None:
        """A node can get its name or its role after it has joined the scene."""
        for node in set(self._node_observers) - set(nodes):
            node.RemoveObserver(self._node_observers.pop(node))
        for node in set(nodes) - set(self._node_observers):
            event = vtk.vtkCommand.ModifiedEvent
            self._node_observers[node] = node.AddObserver(event, lambda *_: self._fill())

    def _announce(self) -> None:
        node_id = self.widget.currentData or ""
        if node_id != self._announced:
            self._announced = node_id
            for listener in self.on_change:
                listener()
