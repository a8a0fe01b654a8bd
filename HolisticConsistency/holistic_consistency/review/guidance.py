"""What a reviewer is told about where to look, in terms that any front end can draw."""

from dataclasses import dataclass
from typing import Literal

from holistic_consistency.results.wording import counted
from holistic_consistency.scoring.live_heatmaps import Side

SIDE_TITLES: dict[Side, str] = {
    "all": "Any difference",
    "missing": "Missing from the mask",
    "surplus": "Surplus in the mask",
}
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
class StructureAgreement:
    """`agreement` is None for a structure that is absent."""

    name: str
    agreement: float | None
    volume_ml: float | None
    voxels: int


@dataclass(frozen=True)
class Agreement:
    """Of the mask as it is now. Until it is `edited`, `value` is the stored `hc`."""

    value: float | None
    edited: bool
    sentence: str
    structures: tuple[StructureAgreement, ...]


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


def format_ml(millilitres: float) -> str:
    """Such as "1,520 ml", "3.1 ml" or "0.042 ml"."""
    if 0 < millilitres < 0.001:
        return "under 0.001 ml"
    if millilitres >= 9.95 or not millilitres:
        return f"{millilitres:,.0f} ml"
    return f"{millilitres:#.2g} ml" if millilitres >= 0.01 else f"{millilitres:.3f} ml"


def format_size(voxels: int, millilitres: float | None) -> str:
    """In pixels where a picture has no spacing, and so no millilitres."""
    return counted(voxels, "pixel") if millilitres is None else format_ml(millilitres)


def format_voxels(voxels: int, voxel_ml: float | None) -> str:
    return format_size(voxels, voxel_ml and voxels * voxel_ml)
