"""One of trame-slicer's slice views, drawn on demand for the page."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk
from PIL import Image
from trame_slicer.core import SlicerApp
from trame_slicer.views import ScheduledRenderStrategy, SliceView

from holistic_consistency.review.scene.geometry import affine_of, voxels_of
from holistic_consistency.review.scene.volumes import volume_grid

_SIDE_LIMITS = (16, 2400)
_FIELD_LIMITS_MM = (2.0, 5000.0)
_MARGIN = 1.04
_JPEG_QUALITY = 93


class _OnRequest(ScheduledRenderStrategy):
    def __init__(self, request: Callable[[], None]) -> None:
        super().__init__()
        self.schedule_render = request


class View(SliceView):
    """`stale` tells that the last picture no longer shows the scene."""

    def __init__(
        self, app: SlicerApp, tag: str, changed: Callable[[], None], *, linked: bool = False
    ) -> None:
        self.stale = True
        self.sized = False
        self._linked = linked
        self._fitted_field: tuple[float, ...] | None = None
        self._changed = changed
        super().__init__(
            app.scene, app.app_logic, tag, scheduled_render_strategy=_OnRequest(self.invalidate)
        )
        self.render_window().SetMultiSamples(0)
        self._draw_scan_first()
        self.node = self.get_view_node()
        self.node.SetMappedInLayout(True)
        self.modified.connect(lambda *_: self.invalidate())

    def invalidate(self) -> None:
        """Ask for a new picture."""
        self.stale = True
        self._changed()

    def resize(self, width: int, height: int) -> None:
        """As much of the scan stays in sight. Linked views share their width, so that is kept."""
        width, height = np.clip([width, height], *_SIDE_LIMITS).tolist()
        was_fitted, (across, down, depth) = self.is_fitted, self.node.GetFieldOfView()
        pixel = across / width if self._linked else min(across, down) / min(width, height)
        self.update_size(width, height)
        self._logic.ResizeSliceNode(width, height)
        self.node.SetFieldOfView(pixel * width, pixel * height, depth)
        if was_fitted:
            self.fit()
        self.sized = True
        self.invalidate()

    def align(self, orientation: str, point: list[float]) -> None:
        """Turn to the scan's nearest own plane, so that a stroke stays within one slice."""
        self.node.SetOrientation(orientation)
        if volume := self._logic.GetBackgroundLayer().GetVolumeNode():
            self.node.RotateToVolumePlane(volume, False)
        self.node.JumpSliceByCentering(*point)
        index, count = self.slice_index, self.slice_count
        self.go_to_slice(index if 0 <= index < count else count // 2)

    def fit(self) -> None:
        """Show the whole of the current slice."""
        if not self.get_background_volume_id():
            return
        offset = self.get_slice_value()
        self._logic.FitSliceToBackground()
        self._logic.SetSliceOffset(offset)
        self.magnify(1 / _MARGIN)
        self._fitted_field = self.node.GetFieldOfView()

    @property
    def is_fitted(self) -> bool:
        """Whether it has been neither zoomed nor panned since `fit`."""
        return bool(self._fitted_field == self.node.GetFieldOfView())

    def magnify(self, factor: float) -> None:
        """Above 1 it zooms in. The field's height stays between 2 mm and 5 m."""
        width, height, depth = self.node.GetFieldOfView()
        scale = float(np.clip(height / factor, *_FIELD_LIMITS_MM)) / height
        self.node.SetFieldOfView(width * scale, height * scale, depth)

    def pan(self, right: float, up: float) -> None:
        """By pixels."""
        shift = affine_of(self.node.GetXYToSlice())[:3, :2] @ [right, up]
        self.node.SetSliceOrigin(*(self.node.GetXYZOrigin() - shift).tolist())
        self._fitted_field = None

    def go_to_slice(self, index: int) -> None:
        """Counted from 0 along `normal`. Beyond either end it stops there."""
        first, step, count = self._slices
        self._logic.SetSliceOffset(first + step * min(max(index, 0), count - 1))

    @property
    def slice_index(self) -> int:
        """From 0. It can lie outside the scan."""
        first, step, _ = self._slices
        return round((self.get_slice_value() - first) / step)

    @property
    def slice_count(self) -> int:
        """1 with no scan."""
        return self._slices[2]

    @property
    def normal(self) -> np.ndarray:
        """Of the slice, as a unit vector in RAS."""
        return affine_of(self.node.GetSliceToRAS())[:3, 2]

    @property
    def centre(self) -> list[float]:
        """A point of the slice, in RAS."""
        return affine_of(self.node.GetSliceToRAS())[:3, 3].tolist()

    def pixel_of(self, point: np.ndarray) -> list[float]:
        """The (x, y) of an RAS point, counted from the bottom left."""
        return (np.linalg.solve(affine_of(self.node.GetXYToRAS()), [*point, 1])[:2] + 0.5).tolist()

    def follow(self, leader: "View") -> None:
        """Take the leader's slice, pan and scale."""
        self.node.GetSliceToRAS().DeepCopy(leader.node.GetSliceToRAS())
        self.node.SetXYZOrigin(*leader.node.GetXYZOrigin())
        self.node.UpdateMatrices()
        self.magnify(self.node.GetFieldOfView()[0] / min(leader.node.GetFieldOfView()[:2]))

    def picture(self) -> bytes:
        """A JPEG of the scene as it is now."""
        window, image = self.render_window(), vtk.vtkImageData()
        window.Render()
        slicer.vtkMRMLLayerDisplayableManager.RenderWindowBufferToImage(window, image)
        self.stale = False
        encoded = io.BytesIO()
        picture = Image.fromarray(voxels_of(image)[0, ::-1, :, :3])
        # Colour at full resolution, or thin outlines would smear.
        picture.save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
        return encoded.getvalue()

    def geometry(self) -> dict[str, Any]:
        """`to_world` takes a pixel (x, y, 0, 1), counted from the bottom left, to RAS."""
        to_world = affine_of(self.node.GetXYToRAS())
        right, up = to_world[:3, 0], to_world[:3, 1]
        return {
            "to_world": to_world[:3].tolist(),
            "slice": self.slice_index,
            "slices": self.slice_count,
            "sides": [_letter(direction) for direction in (-right, right, up, -up)],
        }

    def _draw_scan_first(self) -> None:
        """trame-slicer adds the scan's actor late, which blackens the fill of an earlier mask."""
        renderer, scan = self.first_renderer(), self._render_manager.image_actor
        others = [prop for prop in renderer.GetViewProps() if prop is not scan]
        renderer.RemoveAllViewProps()
        for prop in (scan, *others):
            renderer.AddViewProp(prop)
        scan.SetVisibility(bool(self._logic.GetImageDataConnection()))

    @property
    def _slices(self) -> tuple[float, float, int]:
        """The first slice's offset, the step and the count."""
        volume = self._logic.GetBackgroundLayer().GetVolumeNode()
        if not volume:
            return 0.0, 1.0, 1
        grid = volume_grid(volume)
        steps = np.abs(self.normal @ grid.affine[:3, :3])[::-1]
        axis = int((steps / grid.spacing).argmax())
        middle = self.normal @ grid.to_ras((np.array(grid.shape) - 1) / 2)
        step, count = float(steps[axis]), grid.shape[axis]
        return float(middle) - step * (count - 1) / 2, step, count


def _letter(direction: np.ndarray) -> str:
    axis = int(np.abs(direction).argmax())
    return ("LR", "PA", "IS")[axis][int(direction[axis] > 0)]
