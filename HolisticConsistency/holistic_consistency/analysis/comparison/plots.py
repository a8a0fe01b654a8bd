"""The comparison's pictures, as data URIs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from holistic_consistency.analysis.comparison.ranking import Ranking, Stability
from holistic_consistency.results.report.figures import (
    ACCENT,
    CAUTION,
    LINE,
    figure_uri,
    plot_style,
)

_LONGEST_LABEL = 36
_OUTCOMES = {"row is worse": CAUTION, "no difference shown": LINE, "row is better": ACCENT}


@plot_style()
def significance_map(ranking: Ranking) -> str:
    """A square for each pair of models, in order of rank: is the row's better or worse?"""
    places = {entry.model: place for place, entry in enumerate(ranking.standings)}
    outcomes = np.where(np.eye(len(places)), np.nan, 0)
    for pair in ranking.pairs:
        if pair.significant:
            outcomes[places[pair.model], places[pair.other]] = 1
            outcomes[places[pair.other], places[pair.model]] = -1
    side = 0.26 * max(len(places), 6)
    labels = 0.09 * max(map(len, map(_short, places))) + 0.5
    figure = Figure(figsize=(max(side + labels, 5.2), side + 0.9), layout="compressed")
    axes = figure.subplots()
    colors = ListedColormap(list(_OUTCOMES.values()))
    axes.pcolormesh(outcomes, cmap=colors, vmin=-1, vmax=1, edgecolors="white", linewidth=1)
    middles = np.arange(len(places)) + 0.5
    axes.set_xticks(middles, [str(place + 1) for place in places.values()])
    axes.set_yticks(middles, [f"{_short(name)}  {place + 1}" for name, place in places.items()])
    axes.set(ylim=(len(places), 0), aspect="equal")
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=10)
    axes.spines[:].set_visible(False)
    keys = [Patch(color=color, label=label) for label, color in reversed(_OUTCOMES.items())]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, fontsize=9)
    return figure_uri(figure)


@plot_style()
def stability_curves(sizes: Sequence[Stability]) -> str:
    """How often the ranking holds, against the size of the test set."""
    figure = Figure(figsize=(6.4, 2.8))
    axes = figure.subplots()
    counts = [size.subjects for size in sizes]
    axes.plot(counts, [size.same_first for size in sizes], "o-", label="Same model in first place")
    # With two models, the lines are one.
    if len(sizes[0].ranks) > 2:
        orders = [size.same_order for size in sizes]
        axes.plot(counts, orders, "s--", label="Pairs in the same order")
    axes.set(xscale="log", ylim=(0, 1.04), xlabel="Subjects in the test set")
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=2)
    return figure_uri(figure)


def _short(name: str) -> str:
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"
