"""The result on show while it is edited: its hot spots, versions, heatmap and outlines."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np

from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.images.grid import Box
from holistic_consistency.results.estimates.text import Agreement
from holistic_consistency.results.hot_spots import Place
from holistic_consistency.review import background
from holistic_consistency.review.display import HeatmapFilter, SideBySide, Version
from holistic_consistency.review.hot_spot_list import HotSpotList, HotSpotVersions, TrackedHotSpot
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.review.scene import live_segments, overlays
from holistic_consistency.review.scene.case_reader import load_live
from holistic_consistency.review.scene.heatmaps import LiveHeatmap
from holistic_consistency.review.scene.outlines import NEW_RUN, VERSION, Outlines
from holistic_consistency.review.scene.segmentations import layer_images
from holistic_consistency.review.scene.shown_result import PendingHotSpots
from holistic_consistency.review.scene.side_by_side import is_model_view
from holistic_consistency.review.scene.state import SCAN, ResultState
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.live_mask import layers_of


class HotSpotLoader:
    """Waits for a case to be read in a thread. In the end there is a `result`, or an `error`."""

    def __init__(self, state: ResultState, pending: PendingHotSpots | None) -> None:
        self.state = state
        self.result: LiveResult | None = None
        self.error: str | None = None
        self._place = pending.place if pending else None
        self._first_structure = state.structure
        self._reading: Future[LiveComparison] | None = pending.live if pending else None
        if pending is None:
            self._start()

    @property
    def loading(self) -> bool:
        return self._reading is not None

    def collect(self) -> None:
        """If the thread has finished, take what it gave. It never waits."""
        if self._reading is None or not self._reading.done():
            return
        reading, self._reading = self._reading, None
        with self._noting_errors():
            if reading.exception():
                # A folder that has gone, or holds another run, is the plainer reason.
                self.state.case()
            self.result = LiveResult(self.state, reading.result())
            # Unless the reviewer has gone elsewhere by now.
            if self._place and self.state.structure == self._first_structure:
                self.result.arrive_at(self._place)

    def wait_for_user(self, seconds: float) -> "LiveResult | None":
        """None while loading. After an error it tries again, since the folder may be back."""
        if self.error:
            self._start()
        if self._reading:
            background.wait(self._reading, seconds)
        self.collect()
        if self.error:
            raise InputError(self.error)
        return self.result

    def _start(self) -> None:
        self.error = None
        with self._noting_errors():
            self._reading = background.start(load_live, self.state.case())

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (HolisticConsistencyError, MemoryError) as error:
            self.error = f"There are no hot spots. {str(error) or 'Memory ran out.'}"


class LiveResult:
    """Joins a `LiveComparison` to its nodes. `version_id` is that of the previewed version."""

    def __init__(self, state: ResultState, case: LiveComparison) -> None:
        self.state = state
        self.case = case
        self.outlines = Outlines(state)
        self.version_id: str | None = None
        self._heatmap = LiveHeatmap(state, case.comparison)
        self._versions: HotSpotVersions | None = None
        self._fingerprint: object = None
        self._placement: object = state.get("grid")
        # Edits that were restored with the case count from the start.
        self._read_mask()
        self.hot_spots = HotSpotList(case)
        self.agreement: Agreement = case.agreement()

    def follow(self, limits: HeatmapFilter) -> bool:
        """Catch up with the scene. True if the mask has changed."""
        before = self.case.comparison.revision
        changed = self._read_mask()
        edited = self.case.comparison.revision != before
        if edited:
            self.hot_spots.follow()
            self.agreement = self.case.agreement()
            # A preview shows the structure as it was before this edit.
            self._versions = self.version_id = None
            self.outlines.remove(VERSION)
        self._heatmap.follow(limits, changed)
        if (placement := self.state.get("grid")) != self._placement:
            self._placement = placement
            self.outlines.clear()
            self.preview(None)
        return edited

    def follow_heatmap(self, limits: HeatmapFilter) -> None:
        """As `follow`, without reading the mask."""
        self._heatmap.follow(limits)

    @property
    def versions(self) -> HotSpotVersions:
        """Of the current hot spot. Raises InputError if there is none."""
        if self.hot_spots.current is None:
            raise InputError("No hot spot is chosen. Go to one first.")
        self._versions = self._versions or HotSpotVersions(self.case, self.hot_spots.current)
        return self._versions

    @property
    def version(self) -> Version | None:
        """The one that is previewed, if any."""
        versions = self.versions.listed if self.version_id else []
        return next((version for version in versions if version.id == self.version_id), None)

    def step(self, direction: int) -> bool:
        """Enter the next open hot spot (1), or the one before (-1). False if all are settled."""
        if tracked := self.hot_spots.step(direction):
            self.enter(tracked)
        return tracked is not None

    def arrive_at(self, place: Place) -> None:
        """The views were put there on opening. Edits may have made another hot spot the first."""
        for tracked in self.hot_spots.all_tracked[:1]:
            voxel = np.ravel_multi_index(place.voxel, self.case.comparison.shape, mode="clip")
            if voxel in tracked.first.voxels:
                self._mark(tracked)

    def enter(self, tracked: TrackedHotSpot) -> None:
        """Make it the current one, outline it, and move the views into it."""
        self._mark(tracked)
        spot = next(iter(tracked.open_pieces), tracked.first)
        overlays.jump_to_voxel(self.state, spot.inner_point(self.case.comparison.shape))

    def _mark(self, tracked: TrackedHotSpot) -> None:
        self.hot_spots.enter(tracked)
        if tracked.first.structure is not None:
            self.state.structure = self.case.comparison.structures[tracked.first.structure].name
        self._versions = None
        self.preview(None)
        self.outlines.show_hot_spot(tracked.voxels)

    def preview(self, version_id: str | None) -> None:
        """Outline one version of the current hot spot. None ends the preview."""
        changes = self.versions.changes(version_id) if version_id else []
        self.version_id = version_id
        if (version := self.version) and (tracked := self.hot_spots.current):
            comparison = self.case.comparison
            self.outlines.show_version(comparison, tracked.first.structure, changes, version.color)
        else:
            self.outlines.remove(VERSION)

    def outline_models(self, layout: SideBySide | None) -> None:
        """Give each of the layout's views its model's outline. None removes them."""
        shown = set(filter(is_model_view, self.outlines.nodes))
        evidence = self.case.comparison.evidence
        rows = [n for n, member in enumerate(evidence.members) if member.kind == "model"]
        if layout is None:
            for tag in shown:
                self.outlines.remove(tag)
            return
        for view, row in zip(layout.views, rows, strict=True):
            if view.tag not in shown:
                images = background.run(lambda n: layer_images(evidence.votes.mask_of(n)), row)
                whole = sets.whole(evidence.mask.shape)
                self.outlines.show(view.tag, evidence.mask, whole, view.color, 3, images)

    def outline_new_run(self) -> None:
        """Outline the scored mask for as long as an earlier run's decision stands over it."""
        if not self.state.is_from_earlier_run:
            self.outlines.remove(NEW_RUN)
        elif NEW_RUN not in self.outlines.nodes:
            mask = self.case.comparison.evidence.mask
            images = background.run(layer_images, mask)
            self.outlines.show(NEW_RUN, mask, sets.whole(mask.shape), "#ffff00", 1, images)

    def _read_mask(self) -> list[Box]:
        state, comparison = self.state, self.case.comparison
        node = overlays.reviewed_node(state)
        fingerprint = live_segments.fingerprint(node) if node else "as scored"
        if fingerprint == self._fingerprint:
            return []
        if node:
            parent = (state.node(SCAN) or node).GetParentTransformNode()
            layers = live_segments.read_layers(node, comparison.structures, state.grid, parent)
        else:
            layers = layers_of(comparison.evidence.mask)
        self._fingerprint = fingerprint
        return self.case.update(layers)
