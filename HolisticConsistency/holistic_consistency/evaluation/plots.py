"""The report's plots, as data URIs."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from holistic_consistency.evaluation.ranking import risk_coverage
from holistic_consistency.evaluation.wording import score_title
from holistic_consistency.reporting.figures import (
    ACCENT,
    CAUTION,
    INK,
    SOFT,
    figure_uri,
    plot_style,
)

_SIZE = (5.4, 4.0)
_COLUMNS = 5


@plot_style()
def scatter(hc: np.ndarray, dice: np.ndarray, missed: Collection[int]) -> str:
    figure = Figure(figsize=_SIZE)
    axes = figure.subplots()
    marked = np.isin(np.arange(len(dice)), list(missed))
    axes.scatter(hc[~marked], dice[~marked], 20, ACCENT, alpha=0.6, linewidths=0, label="A case")
    if marked.any():
        axes.scatter(hc[marked], dice[marked], 26, CAUTION, marker="D", label="Missed by HC")
    axes.set(xlabel="HC", ylabel="True Dice")
    axes.grid()
    figure.legend(loc="outside upper center", ncols=2)
    return figure_uri(figure)


@plot_style()
def small_scatters(columns: Mapping[str, np.ndarray], dice: np.ndarray) -> str:
    rows = -(-len(columns) // _COLUMNS)
    figure = Figure(figsize=(11, 2.1 * rows))
    for place, (name, scores) in enumerate(columns.items()):
        axes = figure.add_subplot(rows, _COLUMNS, place + 1)
        axes.scatter(scores, dice, 9, ACCENT, alpha=0.5, linewidths=0)
        axes.set_xlabel(score_title(name), fontsize=9)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=4)
        if place % _COLUMNS == 0:
            axes.set_ylabel("True Dice", fontsize=9)
    return figure_uri(figure)


@plot_style()
def risk_curves(columns: Mapping[str, np.ndarray], dice: np.ndarray) -> str:
    figure = Figure(figsize=_SIZE)
    axes = figure.subplots()
    kept = np.arange(1, len(dice) + 1) / len(dice)
    for name, scores in columns.items():
        axes.plot(kept, risk_coverage(scores, dice), label=score_title(name))
    axes.plot(kept, risk_coverage(dice, dice), color=INK, linestyle="--", label="Ideal order")
    axes.axhline(1 - dice.mean(), color=SOFT, linestyle=":", label="Random order")
    axes.set(xlabel="Cases kept, highest score first", ylabel="Their mean error (1 - Dice)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3, fontsize=9)
    return figure_uri(figure)


@plot_style()
def reliability(bins: Sequence[Mapping[str, float]]) -> str:
    figure = Figure(figsize=_SIZE)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    sure, right, voxels = ([b[key] for b in bins] for key in ("confidence", "accuracy", "voxels"))
    top.plot([0, 1], [0, 1], color=SOFT, linestyle=":", label="Perfect calibration")
    top.plot(sure, right, marker="o", markersize=4, label="Measured")
    top.set(ylabel="Share of voxels that are right")
    top.grid()
    top.legend()
    bottom.bar(sure, np.maximum(voxels, 1), 0.025, log=True, color=SOFT)
    # The default labels of a log scale are formulas, which the style turns off.
    bottom.yaxis.set(major_formatter=EngFormatter(), minor_locator=NullLocator())
    bottom.set(xlabel="The models' confidence", ylabel="Voxels")
    return figure_uri(figure)
