"""Reading a case's files, in threads, into a form that the scene can take at once."""

import contextlib
import importlib
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer
import vtk

from holistic_consistency.core.errors import HolisticConsistencyError, StorageError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import Mask
from holistic_consistency.results.case import Case, Heatmap, heatmap_path
from holistic_consistency.results.hot_spots import Place, first_places, read_first_places
from holistic_consistency.results.overlays import to_percent
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.results.segments import digest, segments_of
from holistic_consistency.review import background
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.review.scene.channels import LoadedScan, load_scan
from holistic_consistency.review.scene.segmentations import layer_images
from holistic_consistency.review.scene.volumes import image_of

# A result that has no stored hot spots is shown without them if the search takes longer.
_SEARCH_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class LoadedMask:
    """A mask that is ready to become a node, with the digest of its voxels."""

    mask: Mask
    grid: Grid
    # For one node only, whose edits go into them.
    images: list[slicer.vtkOrientedImageData]
    digest: str

    @classmethod
    def of(cls, mask: Mask, grid: Grid) -> "LoadedMask":
        """It is slow for a large mask, and needs no scene."""
        return cls(mask, grid, layer_images(mask), digest(segments_of(mask)))


def load_heatmap(case: Case, kind: Heatmap, shape: tuple[int, ...]) -> vtk.vtkImageData:
    """In percent."""
    levels = case.read_heatmap(kind)
    if levels.shape != shape or levels.dtype != "uint8":
        path = heatmap_path(case.folder, kind)
        raise StorageError(f"{path} is not this scan's heatmap. Score the case again.")
    return image_of(to_percent(levels))


class CaseReader:
    """Reading starts at once. Without `scans` the scan is left out. Each serves one opening.

    It holds no decision: those are read when the case is shown, so a colleague's is never missed.
    """

    def __init__(self, case: Case, scans: ScanFinder | None, kind: Heatmap | None) -> None:
        self.case, self.kind = case, kind
        self._scans = scans
        self._scan_stamp: object = None
        self._is_wanted = True
        self.scan = background.start(self._load_scan, scans) if scans else None
        self.mask = background.start(lambda: LoadedMask.of(*case.read_mask()))
        self.heatmap = background.start(self._load_heatmap)
        self.live = background.start(self._load_live)

    def still_serves(self, case: Case, scans: ScanFinder | None) -> bool:
        """Whether reading them again would give the same. What failed is worth another try."""
        ours, parts = self.case.result, (self.scan, self.mask, self.heatmap, self.live)
        return (
            (self.case.folder, ours.run, ours.mask_key, self._scans)
            == (case.folder, case.result.run, case.result.mask_key, scans)
            and not any(part and part.done() and part.exception() for part in parts)
            and not (self.scan and self.scan.done() and self._scan_has_changed(self.scan))
        )

    def first_place(self) -> Place | None:
        """That of the first hot spot."""
        places = read_first_places(self.case)
        if places is None and background.wait(self.live, _SEARCH_SECONDS):
            # Why there are none is told once the case is on show.
            with contextlib.suppress(HolisticConsistencyError, MemoryError):
                live = self.live.result()
                places = first_places(live.hot_spots, live.comparison.shape)
        return places[0] if places else None

    def drop(self) -> None:
        """What has not begun will not."""
        self._is_wanted = False

    def _scan_has_changed(self, scan: Future[LoadedScan]) -> bool:
        return _stamp(scan.result().paths) != self._scan_stamp

    def _load_scan(self, scans: ScanFinder) -> LoadedScan:
        scan = load_scan(self.case, scans)
        self._scan_stamp = _stamp(scan.paths)
        return scan

    def _load_heatmap(self) -> vtk.vtkImageData | None:
        shape = self.mask.result().grid.shape
        return load_heatmap(self.case, self.kind, shape) if self.kind else None

    def _load_live(self) -> LiveComparison:
        # What the views need comes first.
        self.heatmap.exception()
        if not self._is_wanted:
            raise background.InterruptedActionError("The case was left.")
        return load_live(self.case, self.mask.result())


def load_live(case: Case, scored: LoadedMask | None = None) -> LiveComparison:
    """Read and compare the members. `scored` saves reading the mask again."""
    live = LiveComparison.open(case, (scored.mask, scored.grid) if scored else None)
    # Otherwise the first jump and the first stroke would wait for these.
    for name in ("scipy.ndimage", "scipy.sparse.csgraph"):
        importlib.import_module(name)
    return live


def _stamp(paths: Sequence[Path]) -> list[Any] | None:
    try:
        found = [path.stat() for path in paths]
    except OSError:
        # That counts as a change, so opening reads it again and tells what is wrong.
        return None
    return [(one.st_size, one.st_mtime_ns, one.st_ino) for one in found]
