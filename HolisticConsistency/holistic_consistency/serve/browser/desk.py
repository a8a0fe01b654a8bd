"""The one scene that a server has, with the facades, views and brush that work on it."""

import secrets
from collections.abc import Callable
from pathlib import Path

from trame_slicer.core import SlicerApp

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.results.decisions import reviewer_key
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.workbench import Workbench
from holistic_consistency.serve.browser.brush import Brush
from holistic_consistency.serve.browser.layout import Layout

PAGE_ROWS = 100


class Desk:
    """`showing` names one opening of one case. An action on a case must quote it."""

    def __init__(self, folder: Path, scans: Path | None, changed: Callable[[], None]) -> None:
        self.showing = secrets.token_hex(8)
        # Why no case is open, if something went wrong.
        self.problem: str | None = None
        self.page = 0
        self.described = False
        self._folder, self._scans = folder, scans
        self._changed = changed
        self._shown: object = None
        self._hot_spot: int | None = None
        self._app = SlicerApp()
        self.layout = Layout(self._app, changed)
        self.bench = Workbench(self._app.scene)
        self.review = CohortReview(self.bench)
        self.guide = Guide(self._app.scene, self.bench)
        self.brush = Brush(self._app.scene, self.bench)
        self.guide.undoable = self.brush.undoable
        self.review.on_change.append(self.touch)
        # Voxels that change in place, as a live heatmap's do, don't ask for a new picture.
        self.guide.on_change += [self.touch, self.layout.redraw]
        # A wrong folder is reported at the terminal, before anyone opens the page.
        self.review.open_folder(folder, scans=scans)
        self.review.close_folder()

    def touch(self) -> None:
        """The page's description is out of date."""
        self.described = False
        self._changed()

    def welcome(self, name: str) -> None:
        """Nobody inherits another's edits: they become their author's draft, or this raises."""
        review = self.review
        if not name.strip():
            raise InputError("Give your name first.")
        if review.case and reviewer_key(name) == reviewer_key(review.reviewer):
            return
        self.leave()
        review.set_reviewer(name)
        review.open_folder(self._folder, scans=self._scans)
        self.page, self.problem = 0, None
        try:
            review.resume()
        except HolisticConsistencyError as error:
            self.problem = str(error)

    def leave(self) -> None:
        """Keep unsaved edits as a draft, and release the claim."""
        self.review.close_folder(unsaved="keep")

    def catch_up(self) -> None:
        """Follow the facades. Called between actions, when the scene is at rest."""
        self.layout.place(self.guide.side_by_side)
        # A jump that waited for the hot spots comes with no action.
        hot_spot = spot.number if (spot := self.guide.hot_spot) else None
        if hot_spot and not self._hot_spot:
            self.layout.jumped()
        self._hot_spot = hot_spot
        if self.bench.state is not self._shown:
            self._shown, self.showing = self.bench.state, secrets.token_hex(8)
            if self._shown:
                self.problem = None
                self.layout.meet_new_scan()
                cases = [row.case for row in self.review.rows]
                if self.review.case in cases:
                    self.page = cases.index(self.review.case) // PAGE_ROWS
            self.touch()

    def close(self) -> None:
        try:
            self.leave()
        finally:
            self.guide.close()
            self.review.close()
            self.bench.close()
