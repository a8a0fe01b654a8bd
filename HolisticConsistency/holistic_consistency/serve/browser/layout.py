"""Which slice views the page shows, and how they move together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from trame_slicer.core import SlicerApp

from holistic_consistency.review.display import SideBySide
from holistic_consistency.serve.browser.view import View

PLANES = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


class Layout:
    """Three planes, the first of them alone, or that plane once for each model."""

    def __init__(self, app: SlicerApp, changed: Callable[[], None]) -> None:
        self.single = False
        self._app = app
        self._changed = changed
        self._planes = {tag: View(app, tag, changed) for tag in PLANES}
        for tag, view in self._planes.items():
            view.node.SetOrientation(PLANES[tag])
        self._models: dict[str, View] = {}
        self._side_by_side: SideBySide | None = None
        self._first = "Red"
        self._flat = False

    @property
    def views(self) -> dict[str, View]:
        """Those on show, the largest first."""
        if self._side_by_side:
            return {item.tag: self._models[item.tag] for item in self._side_by_side.views}
        tags = sorted(PLANES, key=lambda tag: tag != self._first)
        return {tag: self._planes[tag] for tag in tags[: 1 if self.single or self._flat else 3]}

    def describe(self, *, is_picture: bool) -> dict[str, Any]:
        """The layout's name, and each view's tag and title, for the page."""
        if self._side_by_side:
            return {"name": "models", "views": [vars(view) for view in self._side_by_side.views]}
        views = [{"tag": t, "title": "Picture" if is_picture else PLANES[t]} for t in self.views]
        return {"name": "three" if views[1:] else "one", "views": views}

    def enlarge(self, tag: str) -> None:
        """Make that plane the first. A model's view is ignored."""
        if tag in PLANES:
            self._first = tag

    def meet_new_scan(self) -> None:
        """Turn the planes to the scan's own, and fit them. Where they meet stays."""
        point = self._meeting_point.tolist()
        for tag, view in self._planes.items():
            view.align(PLANES[tag], point)
            view.fit()
        # A 2D image has one plane worth seeing.
        flat = [tag for tag, view in self._planes.items() if view.slice_count == 1]
        self._flat = bool(flat)
        self._first = flat[0] if flat else self._first
        self._join_first_plane()

    def place(self, side_by_side: SideBySide | None) -> None:
        """The session links the models' views, and gives each its outline."""
        if side_by_side == self._side_by_side:
            return
        self._side_by_side = side_by_side
        for item in side_by_side.views if side_by_side else ():
            if item.tag not in self._models:
                self._models[item.tag] = View(self._app, item.tag, self._changed, linked=True)
        self._join_first_plane()

    def fit(self) -> None:
        """Each view on show takes in its whole slice."""
        for view in self.views.values():
            view.fit()

    def jumped(self) -> None:
        """A view that shows its whole slice goes on doing so. The cross marks the place."""
        for view in self._planes.values():
            if view.is_fitted:
                view.fit()

    def moved(self, leader: View) -> None:
        """The first plane follows the models' views, so that leaving them keeps the place."""
        if self._side_by_side:
            self._planes[self._first].node.JumpSliceByOffsetting(*leader.centre)

    def redraw(self) -> None:
        """Ask for a new picture of each view on show."""
        for view in self.views.values():
            view.invalidate()

    def point_at(self, point: Sequence[float], but: View) -> None:
        """Move the other planes through an RAS point."""
        for view in self._planes.values():
            if view is not but:
                view.node.JumpSliceByOffsetting(*point)
        self.moved(but)

    def crossing(self, view: View) -> list[float] | None:
        """The pixel of `view` at which the three planes meet."""
        return None if self._flat else view.pixel_of(self._meeting_point)

    @property
    def _meeting_point(self) -> np.ndarray:
        planes = self._planes.values()
        offsets = [plane.normal @ plane.centre for plane in planes]
        return np.linalg.pinv([plane.normal for plane in planes]) @ offsets

    def _join_first_plane(self) -> None:
        for view in self.views.values() if self._side_by_side else ():
            view.follow(self._planes[self._first])
