"""Plots for the reports, in one style. None goes through pyplot, so none needs a display."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

INK, SOFT, LINE, ACCENT, CAUTION = "#1b2430", "#566172", "#dde2e9", "#24628f", "#c77700"
# Told apart by most people with a colour vision deficiency.
COLORS = (ACCENT, CAUTION, "#009e73", "#cc79a7", "#56b4e9", "#7a4fa3", "#8c6d31", SOFT)


@contextlib.contextmanager
def plot_style() -> Iterator[None]:
    """Build a figure and call `figure_uri` inside this. It also decorates: `@plot_style()`."""
    style = {
        "font.size": 10,
        # Names come from users' files, where a dollar sign is no formula.
        "text.parse_math": False,
        "text.color": INK,
        "axes.labelcolor": INK,
        "axes.edgecolor": SOFT,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.prop_cycle": f"cycler(color={list(COLORS)})",
        "xtick.color": SOFT,
        "ytick.color": SOFT,
        "grid.color": LINE,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
    with matplotlib.style.context(["default", style]):
        yield


def figure_uri(figure: Figure) -> str:
    """The figure as a PNG, for the `src` of an image."""
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
