"""Following the reviewer's edits and their time through events, without reading a voxel."""

import contextlib
from collections.abc import Callable, Iterator
from time import monotonic

import slicer
import vtk

from holistic_consistency.review.scene.nodes import nodes_of_class
from holistic_consistency.review.scene.state import COPY, MASK, ResultState

# Of a longer stretch without scrolling, painting or clicking, only this much counts.
IDLE_SECONDS = 60.0
_EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
)
_REFERENCE_EVENTS = (
    slicer.vtkMRMLNode.ReferenceAddedEvent,
    slicer.vtkMRMLNode.ReferenceModifiedEvent,
    slicer.vtkMRMLNode.ReferenceRemovedEvent,
)
_Observers = list[tuple[vtk.vtkObject, int]]


class Stopwatch:
    """The time spent on a case, without the long pauses."""

    def __init__(self) -> None:
        self._counted = 0.0
        self._last_activity = monotonic()

    @property
    def seconds(self) -> float:
        """A pause counts for at most IDLE_SECONDS."""
        return self._counted + min(monotonic() - self._last_activity, IDLE_SECONDS)

    def note_activity(self) -> None:
        """It ends the present pause."""
        self.set(self.seconds)

    def set(self, seconds: float) -> None:
        """It runs on from there."""
        self._counted, self._last_activity = seconds, monotonic()


class EditObserver:
    """`changed` is called at the first edit after `mark_stored`."""

    def __init__(self, state: ResultState, changed: Callable[[], None]) -> None:
        self.stopwatch = Stopwatch()
        self.edit_count = 0
        self.last_edit = 0.0
        # The nodes that were edited since their voxels were last known to be stored.
        self.touched: list[slicer.vtkMRMLSegmentationNode] = []
        self._undone: slicer.vtkMRMLSegmentationNode | None = None
        self._state = state
        self._changed = changed
        self._on_masks: _Observers = []
        self._on_others: _Observers = []
        node = state.parameter_node
        for event in _REFERENCE_EVENTS:
            self._on_others.append((node, node.AddObserver(event, lambda *_: self._follow_masks())))
        for view in nodes_of_class(state.scene, "vtkMRMLSliceNode"):
            tag = view.AddObserver("ModifiedEvent", lambda *_: self.stopwatch.note_activity())
            self._on_others.append((view, tag))
        self._follow_masks()

    @property
    def touched_roles(self) -> list[str]:
        """Of the touched nodes that the result still has."""
        return [role for role in (COPY, MASK) if self._state.node(role) in self.touched]

    @property
    def is_undone(self) -> bool:
        """Whether the node on show has been found to be taken back, to the very mask as scored."""
        on_show = self._state.node(COPY) or self._state.node(MASK)
        return on_show is not None and on_show is self._undone

    def note_edit(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        """Count the node as touched, whether or not a voxel changed."""
        self.stopwatch.note_activity()
        self.edit_count += 1
        self._undone = None
        self.last_edit = monotonic()
        if node not in self.touched:
            self.touched.append(node)
            self._changed()

    def note_undone(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        """Against a decision that has edits, the scored mask is still an unsaved change."""
        self._undone = node
        if node in self.touched and not self._state.has_decided_edits:
            self.touched.remove(node)
        self._changed()

    def mark_stored(self) -> None:
        """No node counts as touched any more. Listeners are not told."""
        self.touched.clear()

    @contextlib.contextmanager
    def unheeded(self) -> Iterator[None]:
        """What happens to the masks in here is no edit."""
        _remove(self._on_masks)
        try:
            yield
        finally:
            self._follow_masks()

    def stop(self) -> None:
        """Remove every observer, for good."""
        _remove(self._on_masks)
        _remove(self._on_others)

    def _follow_masks(self) -> None:
        _remove(self._on_masks)
        for node in filter(None, map(self._state.node, (COPY, MASK))):
            for event in _EDIT_EVENTS:
                tag = node.AddObserver(event, lambda edited, *_: self.note_edit(edited))
                self._on_masks.append((node, tag))


def _remove(observers: _Observers) -> None:
    while observers:
        subject, tag = observers.pop()
        subject.RemoveObserver(tag)
