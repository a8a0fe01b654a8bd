"""Paint, erase and undo, through the logic of Slicer's Segment Editor."""

import contextlib
from collections.abc import Iterator

import numpy as np
import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.seg_nrrd import segment_id
from holistic_consistency.results.segments import NOTHING, Patch
from holistic_consistency.review.scene.geometry import blank_image, fill
from holistic_consistency.review.scene.volumes import volume_grid
from holistic_consistency.review.session import ReviewSession

_UNDO_STATES = 20


class Brush:
    """It edits the session's editing copy, and forgets its undo steps when that is replaced."""

    def __init__(self, session: ReviewSession) -> None:
        self._session, scene = session, session.scene
        self._node: slicer.vtkMRMLSegmentationNode | None = None
        self._options = scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        self._editor = slicer.vtkSlicerSegmentEditorLogic()
        self._editor.SetMRMLScene(scene)
        self._editor.SetSegmentEditorNode(self._options)
        self._editor.SetMaximumNumberOfUndoStates(_UNDO_STATES)
        session.on_change.append(self._follow)
        session.edits.undoable = self._undoable

    def stroke(
        self, structure: str, points: np.ndarray, normal: np.ndarray, diameter: float, erase: bool
    ) -> None:
        """One step of undo. Points (n, 3) and the unit normal are in RAS, the diameter in mm."""
        shown, edits, editor = self._session.shown, self._session.edits, self._editor
        structures = shown.result.structures if shown.result else ()
        chosen = next((item for item in structures if item.name == structure), None)
        if chosen is None:
            raise InputError("Choose a structure to edit from the list.")
        grid = volume_grid(shown.volume_node)
        patch = stroke_voxels(grid, points, normal, diameter)
        if patch is NOTHING:
            return
        node = edits.begin()
        stamp = blank_image(grid)
        fill(stamp, patch.inside.astype(np.uint8), tuple(part.start for part in patch.box))
        with self._undoable():
            key = segment_id(chosen)
            if not node.GetSegmentation().GetSegment(key):
                node.GetSegmentation().AddEmptySegment(key, chosen.name, list(chosen.rgb))
            edits.prepare_editor(self._options)
            editor.SetCurrentSegmentID(key)
            mode = editor.ModificationModeRemove if erase else editor.ModificationModeAdd
            editor.ModifySegmentByLabelmap(node, key, stamp, mode, stamp.GetExtent(), False, False)

    @contextlib.contextmanager
    def _undoable(self) -> Iterator[None]:
        self._follow()
        self._editor.SaveStateForUndo()
        yield

    @property
    def can_undo(self) -> bool:
        return bool(self._node and self._editor.CanUndo())

    @property
    def can_redo(self) -> bool:
        return bool(self._node and self._editor.CanRedo())

    def undo(self) -> None:
        """With no step left, it does nothing."""
        if self.can_undo:
            self._editor.Undo()

    def redo(self) -> None:
        """With no step left, it does nothing."""
        if self.can_redo:
            self._editor.Redo()

    def _follow(self) -> None:
        node = self._session.edits.node
        if node is not self._node:
            self._node = node
            self._editor.SetSegmentationNode(node)
            self._editor.SetSourceVolumeNode(self._session.shown.volume_node if node else None)
            self._editor.ClearUndoState()


def stroke_voxels(grid: Grid, points: np.ndarray, normal: np.ndarray, diameter: float) -> Patch:
    """The voxels that a disc covers, one slice deep, as it moves along RAS points (n, 3)."""
    radius, half_depth = diameter / 2, np.abs(normal @ grid.affine[:3, :3]).max() / 2
    to_index = np.linalg.inv(grid.affine[:3, :3])[::-1]
    reach = radius * np.linalg.norm(to_index - np.outer(to_index @ normal, normal), axis=1) + 1
    indices = grid.to_index(points)

    def bounds(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.floor(part.min(axis=0) - reach), np.ceil(part.max(axis=0) + reach) + 1
        return np.clip(low, 0, grid.shape).astype(int), np.clip(high, 0, grid.shape).astype(int)

    first, last = bounds(indices)
    inside = np.zeros(last - first, bool)
    for n in range(len(points)):
        ends = [max(n - 1, 0), n]
        (start, stop), (low, high) = points[ends], bounds(indices[ends])
        offsets = grid.to_ras(np.moveaxis(np.indices(high - low), 0, -1) + low) - start
        depth = offsets @ normal
        flat, path = offsets - depth[..., None] * normal, stop - start
        along = np.clip(flat @ path / max(path @ path, 1e-12), 0, 1)
        near = np.linalg.norm(flat - along[..., None] * path, axis=-1) <= radius
        # Off centre by a hair, so that a plane between two slices takes exactly one.
        near &= np.abs(depth + 1e-4 * half_depth) < half_depth
        inside[tuple(map(slice, low - first, high - first))] |= near
    # A brush thinner than a voxel still takes those under the pointer.
    under = np.rint(indices).astype(int)
    inside[tuple((under[((under >= first) & (under < last)).all(axis=1)] - first).T)] = True
    box = tuple(map(slice, first.tolist(), last.tolist()))
    return Patch(box, inside) if inside.any() else NOTHING
