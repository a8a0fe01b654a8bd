"""Where to look in the result on show, and how to fix it."""

import contextlib
from collections.abc import Callable

import slicer

from holistic_consistency.errors import InputError
from holistic_consistency.review.guidance import (
    Agreement,
    HeatmapFilter,
    ListedHotSpot,
    Side,
    SideBySide,
    Version,
)
from holistic_consistency.review.overlays import Legend
from holistic_consistency.scene.workbench import Workbench

Undoable = Callable[[], contextlib.AbstractContextManager[object]]


class Guide:
    """It follows the workbench's result by itself. Call `tick` on a timer, about every 50 ms.

    An action that can't be done raises a HolisticConsistencyError, to be shown as it is. Every
    function in `on_change` is called, with no arguments, after any change of state. All
    properties are cheap, and are empty or None with no result.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, workbench: Workbench) -> None:
        self.on_change: list[Callable[[], None]] = []
        # Entered round each change that `adopt` makes, once `workbench.edit_node` exists. A front
        # end hands that node to its editor if it has not yet, and records one step of undo:
        # `saveStateForUndo()` before yielding, or `SegmentationLabelMapUndoCommand
        # .push_state_change(segmentation)`.
        self.undoable: Undoable = contextlib.nullcontext
        self._workbench = workbench

    def tick(self) -> None:
        """Load a little more of a new case, or catch up with edits. It raises nothing."""

    @property
    def loading(self) -> bool:
        """Whether hot spots and agreement are yet to come. An action waits for them itself."""
        return False

    @property
    def notice(self) -> str | None:
        """Why the overlays are hidden, or why there are no hot spots."""
        return None

    @property
    def out_of_view(self) -> bool:
        """Whether no view shows the scored scan. Offer `show_again` then."""
        return False

    def show_again(self) -> None:
        """Put the scored scan, its heatmap and its overlays back in the views."""

    @property
    def hot_spots(self) -> list[ListedHotSpot]:
        """Costliest first. Edits never reorder them: those that an edit causes come last."""
        return []

    @property
    def hot_spot(self) -> ListedHotSpot | None:
        """The one that the reviewer is in."""
        return None

    @property
    def hot_spot_line(self) -> str:
        """One line for any state: "Hot spot 2 of 5: 4 of 6 sub-models see more liver here, ..."."""
        return ""

    def next_hot_spot(self) -> bool:
        """Jump all views to the next that is not settled, round and round. False if none is."""
        return False

    def previous_hot_spot(self) -> bool:
        return False

    def go_to_hot_spot(self, number: int) -> None:
        pass

    @property
    def versions(self) -> list[Version]:
        """Of the current hot spot: the majority's, then each member's."""
        return []

    @property
    def version(self) -> Version | None:
        """The one that is previewed as an outline."""
        return None

    def preview(self, version_id: str | None) -> None:
        """None ends the preview."""

    def next_version(self) -> None:
        pass

    def previous_version(self) -> None:
        pass

    def adopt(self, version_id: str | None = None) -> bool:
        """Draw a version into the editing copy, within the hot spot. False if nothing changed.

        By default it is the previewed version, or else `review.guidance.MAJORITY`.
        """
        return False

    @property
    def agreement(self) -> Agreement | None:
        """With each structure's volume. None while loading."""
        return None

    @property
    def heatmap_filter(self) -> HeatmapFilter:
        return HeatmapFilter()

    def set_heatmap_structure(self, name: str | None) -> None:
        """Limit the workbench's heatmap to one structure. None lifts the limit."""

    def set_heatmap_side(self, side: Side) -> None:
        """The choices and their titles are `review.guidance.SIDE_TITLES`."""

    @property
    def legend(self) -> Legend | None:
        """Use it in place of the workbench's: its words cover the filter and edited voxels."""
        return self._workbench.legend

    @property
    def side_by_side(self) -> SideBySide | None:
        """The layout to place, or None for the usual one. It can change with the result."""
        return None

    def set_side_by_side(self, shown: bool) -> None:
        """Make one linked view for each model, with the mask and that model's outline.

        In desktop Slicer this also switches the scene's layout node, there and back.
        """
        raise InputError("There is no result yet. Score a scan first.")

    @property
    def window(self) -> str | None:
        """The name of the preset in force, or None if the user set another window."""
        return None

    def set_window(self, name: str) -> None:
        """One of `review.guidance.WINDOW_PRESETS`. It carries over to the next result."""

    def close(self) -> None:
        """Stop following the workbench and the scene."""
        self.on_change.clear()
