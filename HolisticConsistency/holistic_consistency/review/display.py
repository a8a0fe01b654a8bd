"""What a reviewer is told about where to look, in terms that any front end can draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from holistic_consistency.results.decisions import Verdict
from holistic_consistency.results.row import Row
from holistic_consistency.scoring.heatmaps import Side

SIDE_TITLES: dict[Side, str] = {
    "all": "Any difference",
    "missing": "Missing from the mask",
    "surplus": "Surplus in the mask",
}
PAGE_ROWS = 100
AGREEMENT_TITLE = "Agreement with the models"
AGREEMENT_CAUTION = "A correct edit can lower it: the models can be wrong together."


@dataclass(frozen=True)
class ListedHotSpot:
    """`number` counts from 1, and stays with a hot spot for as long as the case is open.

    `status` is "new", "seen", or "settled" once edits have removed it or drawn over it.
    `structure` is empty for doubt about the background.
    """

    number: int
    structure: str
    sentence: str
    volume_ml: float | None
    status: Literal["new", "seen", "settled"]


@dataclass(frozen=True)
class Version:
    """One way to draw a hot spot. `change` says what adopting it would do to the mask."""

    id: str
    name: str
    color: str
    change: str


@dataclass(frozen=True)
class HeatmapFilter:
    """`structure` is a name, or None for all."""

    structure: str | None = None
    side: Side = "all"


@dataclass(frozen=True)
class WindowPreset:
    """In Hounsfield units. The automatic one has no width or level, and suits any scan."""

    name: str
    width: float | None = None
    level: float | None = None


WINDOW_PRESETS = (
    WindowPreset("Automatic"),
    WindowPreset("CT abdomen", 400, 40),
    WindowPreset("CT liver", 150, 60),
    WindowPreset("CT mediastinum", 350, 50),
    WindowPreset("CT lung", 1500, -600),
    WindowPreset("CT bone", 1800, 400),
    WindowPreset("CT brain", 80, 40),
)


@dataclass(frozen=True)
class ModelView:
    """`tag` is the slice node's singleton tag, and `color` that of the model's outline."""

    tag: str
    title: str
    color: str


@dataclass(frozen=True)
class SideBySide:
    """`description` is Slicer's layout XML, which trame-slicer reads too."""

    description: str
    views: tuple[ModelView, ...]


@dataclass(frozen=True)
class StructureRow:
    """`hc` is as scored; `agreement` and the sizes follow edits. A score is None if it is absent.

    `figure` is its cell in the column that `EstimateText.column` names, and can be empty.
    `volume_ml` is None for a picture. `verdict` is this reviewer's on this structure alone.
    """

    name: str
    color: str
    hc: float | None
    agreement: float | None
    voxels: int
    volume_ml: float | None
    figure: str
    verdict: Verdict | None


@dataclass(frozen=True)
class Page:
    """Up to PAGE_ROWS of the worklist's `total` rows. `number` and `start` count from 0."""

    rows: Sequence[Row]
    number: int
    start: int
    total: int

    @classmethod
    def of(cls, rows: Sequence[Row], number: int) -> "Page":
        """A number beyond the last page gives the last."""
        number = min(number, max(len(rows) - 1, 0) // PAGE_ROWS)
        start = number * PAGE_ROWS
        return cls(rows[start : start + PAGE_ROWS], number, start, len(rows))
