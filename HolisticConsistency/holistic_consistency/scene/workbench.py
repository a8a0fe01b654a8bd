"""All that a front end can do with one scene: run, look, edit and decide."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import slicer

from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.inference.settings import Settings
from holistic_consistency.results.case import Heatmap
from holistic_consistency.results.decisions import Decision, Verdict
from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.overlays import HeatmapView, Legend, MemberOutline
from holistic_consistency.review.worker_client import Progress


class UnsavedEditsError(HolisticConsistencyError):
    """Going on would lose edits. Ask the user, then call `discard_edits` or `decide`."""


class Workbench:
    """An action that can't be done raises a HolisticConsistencyError, to be shown as it is.

    What goes wrong later, during a run, appears in `error`. Every function in `on_change` is
    called, with no arguments, after any change of state. The workbench follows the scene by
    itself: closing, loading and deleted nodes.
    """

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.on_change: list[Callable[[], None]] = []
        # None unless a run is under way.
        self.progress: Progress | None = None
        # Why the last run gave no result, and the end of its worker's output.
        self.error: str | None = None
        self.log = ""

    def start(
        self,
        *,
        volume: slicer.vtkMRMLScalarVolumeNode | None,
        model: str,
        out: Path,
        settings: Settings | None = None,
        segmentation: slicer.vtkMRMLSegmentationNode | None = None,
        roi: slicer.vtkMRMLMarkupsROINode | None = None,
        python: str = sys.executable,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Clear the old result and start the worker. Call `poll` on a timer while `running`."""
        raise NotImplementedError

    def poll(self) -> None:
        raise NotImplementedError

    def cancel(self) -> None:
        """`running` is false at once, and the worker ends without further polling."""
        raise NotImplementedError

    @property
    def running(self) -> bool:
        raise NotImplementedError

    def open_case(self, folder: Path, volume: slicer.vtkMRMLScalarVolumeNode | None = None) -> None:
        """Show a stored case over `volume`, or over its own scan, which is then loaded."""
        raise NotImplementedError

    @property
    def result(self) -> CaseResult | None:
        raise NotImplementedError

    @property
    def folder(self) -> Path | None:
        """The case's folder."""
        raise NotImplementedError

    @property
    def notice(self) -> str | None:
        """What can't be done with the result on show, and why, such as a folder that has gone."""
        raise NotImplementedError

    @property
    def volume_node(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        raise NotImplementedError

    @property
    def mask_visible(self) -> bool:
        """Of the mask under review: the copy once editing has begun, else the scored mask."""
        raise NotImplementedError

    def set_mask_visible(self, visible: bool) -> None:
        raise NotImplementedError

    @property
    def members(self) -> list[MemberOutline]:
        raise NotImplementedError

    def set_member_visible(self, member_id: str, visible: bool) -> None:
        raise NotImplementedError

    def show_members(self, member_ids: Iterable[str]) -> None:
        """Show exactly these: one alone, all or none."""
        raise NotImplementedError

    @property
    def heatmap(self) -> HeatmapView:
        raise NotImplementedError

    def set_heatmap(self, kind: Heatmap | None) -> None:
        """The choices and their titles are `review.overlays.HEATMAP_TITLES`."""
        raise NotImplementedError

    def set_heatmap_opacity(self, opacity: float) -> None:
        raise NotImplementedError

    def set_heatmap_threshold(self, threshold: float) -> None:
        raise NotImplementedError

    @property
    def legend(self) -> Legend | None:
        raise NotImplementedError

    def jump_to(self, structure_name: str) -> bool:
        """Move the slice views into a structure. False if there is nothing of it to see."""
        raise NotImplementedError

    def begin_editing(self) -> slicer.vtkMRMLSegmentationNode:
        """The copy to hand to the Segment Editor, with `volume_node` as its source."""
        raise NotImplementedError

    @property
    def edit_node(self) -> slicer.vtkMRMLSegmentationNode | None:
        raise NotImplementedError

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether the copy differs from what is stored. It compares voxels: call it on a click."""
        raise NotImplementedError

    def discard_edits(self) -> None:
        raise NotImplementedError

    def decide(self, verdict: Verdict, *, reviewer: str = "", comment: str = "") -> Decision:
        """Store a decision, with the edited mask if there is one. It can be decided again."""
        raise NotImplementedError

    @property
    def decision(self) -> Decision | None:
        """The latest decision on this result. `describe_decision` puts it in words."""
        raise NotImplementedError

    def close(self) -> None:
        """Cancel any run and stop following the scene. The result's nodes stay."""
        raise NotImplementedError
