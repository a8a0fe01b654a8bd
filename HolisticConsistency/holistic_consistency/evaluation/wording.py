"""An evaluation's titles and numbers, for the report and the terminal."""

from collections.abc import Mapping
from typing import Any

from holistic_consistency.evaluation.measured import COMBINED, ESTIMATED, HC, VOLUME
from holistic_consistency.evaluation.ranking import LOWER_IS_BETTER

Figures = Mapping[str, Any]

SCORE_TITLES = {
    COMBINED: "Combined score",
    ESTIMATED: "Estimated Dice",
    HC: "HC",
    "hc_core": "HC core",
    "hc_mc": "HC with dropout",
    "hc_sub_models": "HC, sub-models only",
    "hc_models": "HC, models only",
    "pairwise_dice": "Dice between models",
    "mc_dropout": "MC dropout",
    "layer_ensembles": "Layer Ensembles",
    "entropy": "Entropy (negated)",
    "soft_dice": "Soft Dice Confidence",
    "flip_dice": "Agreement under flips",
    VOLUME: "Predicted volume (control)",
}
METRIC_TITLES = {
    "spearman": "Spearman",
    "pearson": "Pearson",
    "bottom_20": "Worst 20% found",
    "bottom_50": "Worst 50% found",
    "aurc": "AURC",
    "e_aurc": "e-AURC",
}
MEAN_TITLES = {
    "ace": "ACE",
    "ece": "ECE",
    "boundary_ece": "Boundary-aware ECE",
    "ncc": "NCC",
    "ged": "GED",
}
LEFT_OUT_TITLES = {
    "failed": "Failed",
    "no_truth": "No true mask",
    "both_empty": "Rightly empty, so with no Dice",
    "no_result": "A true mask, but no result",
}
_ROUNDING = 1e-9
_DIGITS = {"spearman": 2, "pearson": 2, "auroc": 2, "aurc": 4, "e_aurc": 4, "ece": 4}


def dice_name(evaluation: Figures) -> str:
    """Overlap with automatic masks is no accuracy, and must not read like it."""
    return "agreement" if evaluation.get("own_masks") else "Dice"


def score_title(name: str) -> str:
    return SCORE_TITLES.get(name, name)


def score_name(name: str) -> str:
    """As it reads within a sentence."""
    return "the combined score" if name == COMBINED else score_title(name)


def number(value: float | None, metric: str = "") -> str:
    if value is None:
        return "n/a"
    if metric.startswith(("bottom", "share")):
        # Rounding must not turn "nearly none" into none, or "nearly all" into all.
        return f"{value:z.{1 if _ROUNDING < min(value, 1 - value) < 0.01 else 0}%}"
    return f"{value:{'+' * (metric == 'gap')}z.{_DIGITS.get(metric, 3)}f}"


def interval(figure: Figures, metric: str = "") -> str:
    if figure["low"] is None:
        return ""
    return f"{number(figure['low'], metric)} to {number(figure['high'], metric)}"


def with_interval(figure: Figures, metric: str = "") -> str:
    span = interval(figure, metric)
    return number(figure["value"], metric) + f" ({span})" * bool(span)


def shown_scores(evaluation: Figures) -> list[str]:
    """The worklist's score, HC, then the best by Spearman. HC core is left out where it is HC."""
    scores = evaluation["scores"]
    names = [name for name in scores if name != "hc_core" or scores[name] != scores[HC]]
    spearman = {name: scores[name]["spearman"]["value"] for name in names}
    lead = evaluation["lead"]
    return sorted(
        names, key=lambda n: (n != lead, n != HC, spearman[n] is None, -(spearman[n] or 0))
    )


def standing(group: Figures, name: str, metric: str, against: str = HC) -> str:
    """Says "better" or "worse" if the paired interval excludes 0, and else nothing."""
    gap = group["differences"].get(name, {}).get(against, {}).get(metric)
    if not gap or gap["value"] is None:
        return ""
    sign = -1 if metric in LOWER_IS_BETTER else 1
    ends = [sign * gap[end] for end in ("low", "high") if gap[end] is not None]
    if ends and (min(ends) > _ROUNDING or max(ends) < -_ROUNDING):
        return "better" if min(ends) > 0 else "worse"
    return ""
