"""One slice view for each model, all moving together."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import slicer
import vtk

from holistic_consistency.results.overlays import member_color, rgb_of
from holistic_consistency.review.display import ModelView, SideBySide
from holistic_consistency.review.scene.geometry import affine_of
from holistic_consistency.review.scene.layout_number import LAYOUT_ID, describe_layout, layout_node
from holistic_consistency.review.scene.nodes import nodes_of_class
from holistic_consistency.scoring.consistency import Member

_TAG = "HCModel"
_SLICE = "vtkMRMLSliceNode"


def layout_for(members: Sequence[Member]) -> SideBySide:
    """One view for each whole model: two to a row, or a square of them if there are over six."""
    views = tuple(
        ModelView(f"{_TAG}{member.model}", member.name, member_color(member, members))
        for member in members
        if member.kind == "model"
    )
    # Three views' toolbars in a row would make Slicer's window wider than a laptop's screen.
    across = 2 if len(views) <= 6 else math.ceil(math.sqrt(len(views)))
    rows = (
        _layout("horizontal", [_view(view) for view in views[first : first + across]])
        for first in range(0, len(views), across)
    )
    return SideBySide(_layout("vertical", list(rows)), views)


class ModelViews:
    """Desktop Slicer's layout node is switched here. trame-slicer has none, and must add the view
    nodes itself as it places the layout: it would not draw nodes that were there before.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, placed: Callable[[SideBySide], None]) -> None:
        self.layout: SideBySide | None = None
        self._placed = placed
        self._scene = scene
        self._earlier_arrangement: int | None = None
        self._linked: dict[slicer.vtkMRMLSliceNode, int] = {}
        self._copying = False
        # The width and height in millimetres that every view must show, and each view's pixels.
        self._field = (1.0, 1.0)
        self._pixels: dict[slicer.vtkMRMLSliceNode, tuple[int, ...]] = {}
        self._start: slicer.vtkMRMLSliceNode | None = None

    def show(self, layout: SideBySide | None) -> None:
        """None goes back to the layout that there was before."""
        if layout == self.layout:
            return
        # Taken now: a view that leaves the layout changes its size, and with it its field.
        if leader := next(iter(self._linked), None) or _first_usual_view(self._scene):
            self._start = slicer.vtkMRMLSliceNode()
            self._start.CopyContent(leader)
            self._field = self._field if self._linked else leader.GetFieldOfView()[:2]
        self.layout = layout
        while self._linked:
            view, observer = self._linked.popitem()
            view.RemoveObserver(observer)
        if (node := layout_node(self._scene)) is None:
            return
        if layout is None:
            if node.GetViewArrangement() == LAYOUT_ID and self._earlier_arrangement is not None:
                node.SetViewArrangement(self._earlier_arrangement)
            describe_layout(self._scene)
            return
        for view in layout.views:
            self._add_view(view)
        describe_layout(self._scene, layout.description)
        if node.GetViewArrangement() != LAYOUT_ID:
            self._earlier_arrangement = node.GetViewArrangement()
        node.SetViewArrangement(LAYOUT_ID)
        self._placed(layout)

    @property
    def was_left(self) -> bool:
        """Whether the user has chosen another layout in Slicer's own menu."""
        node = layout_node(self._scene) if self.layout else None
        return node is not None and node.GetViewArrangement() != LAYOUT_ID

    def link(self) -> None:
        """Take in the views that have appeared. They begin where the usual first view was."""
        for view in self.layout.views if self.layout else ():
            node = self._scene.GetSingletonNode(view.tag, _SLICE)
            if node is None or node in self._linked:
                continue
            if leader := next(iter(self._linked), self._start):
                self._follow(leader, node)
            # Slicer's own linking misses moves that don't come from the mouse, such as a slider's.
            self._linked[node] = node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._lead)

    def _lead(self, leader: slicer.vtkMRMLSliceNode, _event: str) -> None:
        if self._copying:
            return
        self._copying = True
        try:
            # A new size is no zoom, although it changes the field of view too.
            is_resized = leader.GetDimensions() != self._pixels.get(leader)
            if not is_resized and not np.allclose(leader.GetFieldOfView()[:2], self._fit(leader)):
                self._field = leader.GetFieldOfView()[:2]
            for node in self._linked:
                self._follow(leader, node)
        finally:
            self._copying = False

    def _follow(self, leader: slicer.vtkMRMLSliceNode, node: slicer.vtkMRMLSliceNode) -> None:
        self._pixels[node] = node.GetDimensions()
        field, (*own_field, depth) = self._fit(node), node.GetFieldOfView()
        if _position(leader) == _position(node) and np.allclose(field, own_field):
            return
        was_modifying = node.StartModify()
        node.GetSliceToRAS().DeepCopy(leader.GetSliceToRAS())
        node.SetXYZOrigin(*leader.GetXYZOrigin())
        node.SetFieldOfView(*field, depth)
        node.UpdateMatrices()
        node.EndModify(was_modifying)

    def _fit(self, node: slicer.vtkMRMLSliceNode) -> tuple[float, float]:
        """The smallest field of the view's own shape that holds the shared one."""
        across, down = (max(1, count) for count in node.GetDimensions()[:2])
        scale = max(self._field[0] / across, self._field[1] / down)
        return scale * across, scale * down

    def _add_view(self, view: ModelView) -> None:
        if self._scene.GetSingletonNode(view.tag, _SLICE) is None:
            node = slicer.vtkMRMLSliceNode()
            if default := self._scene.GetDefaultNodeByClass(_SLICE):
                node.Reset(default)
            # The layout gives this only to nodes that it makes. Without it, a view that an oblique
            # scan has tilted stays so in every later scene.
            node.SetDefaultOrientation("Axial")
            node.SetName(view.tag)
            node.SetLayoutName(view.tag)
            node.SetLayoutLabel(view.title)
            node.SetLayoutColor(*rgb_of(view.color))
            self._scene.AddNode(node)


def is_model_view(tag: str | None) -> bool:
    """Whether a slice node's tag is one that `layout_for` gives."""
    return (tag or "").startswith(_TAG)


def _first_usual_view(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLSliceNode | None:
    """Red, unless the layout lacks it."""
    usual = [one for one in nodes_of_class(scene, _SLICE) if not is_model_view(one.GetLayoutName())]
    usual.sort(key=lambda one: (not one.IsMappedInLayout(), one.GetLayoutName() != "Red"))
    return next(iter(usual), None)


def _position(node: slicer.vtkMRMLSliceNode) -> object:
    return affine_of(node.GetSliceToRAS()).tolist(), node.GetXYZOrigin()


def _layout(direction: str, items: Sequence[str]) -> str:
    return f'<layout type="{direction}"><item>{"</item><item>".join(items)}</item></layout>'


def _view(view: ModelView) -> str:
    properties = {"orientation": "Axial", "viewlabel": view.title, "viewcolor": view.color}
    inner = "".join(
        f'<property name="{name}" action="default">{value}</property>'
        for name, value in properties.items()
    )
    return f'<view class="{_SLICE}" singletontag="{view.tag}">{inner}</view>'
