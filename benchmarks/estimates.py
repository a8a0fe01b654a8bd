"""The estimated Dice's error and coverage, over repeated splits of a run's subjects."""

from collections.abc import Mapping

import numpy as np
from tables import Evaluation, cases_of, print_table, scores_of, values_of

from holistic_consistency.analysis.calibration.fitting import fit_curve, too_few
from holistic_consistency.analysis.evaluation.measured import COMBINED

SPLITS = 500
CALIBRATING_SHARE = 0.7
SEED = 0


def over_splits(run: Evaluation) -> np.ndarray:
    """For each split: cases fitted on, error, a constant estimate's error, coverage and width."""
    scores, dice = scores_of(run, COMBINED), values_of(run, "dice")
    names = [case["subject"] or case["case"] for case in cases_of(run)]
    subjects = np.unique(names, return_inverse=True)[1]
    count, random, rows = subjects.max() + 1, np.random.default_rng(SEED), []
    # An empty mask gets 0 (0 to 1), which would flatter both error and coverage.
    scored = ~np.isnan(scores)
    for _ in range(SPLITS):
        chosen = random.permutation(count)[subjects] < round(CALIBRATING_SHARE * count)
        fitted, tested = chosen & scored, ~chosen & scored
        if too_few(fitted.sum(), len(set(subjects[fitted]))):
            continue
        curve = fit_curve(scores[fitted], dice[fitted], subjects[fitted])
        (estimate, low, high), truth = curve.predict(scores[tested]), dice[tested]
        constant = np.median(dice[fitted])
        covered = (low <= truth) & (truth <= high)
        figures = (abs(estimate - truth), abs(constant - truth), covered, high - low)
        rows.append([fitted.sum(), *(figure.mean() for figure in figures)])
    return np.array(rows)


def print_estimates(runs: Mapping[str, Evaluation]) -> None:
    """A set is left out if any of its splits has too few cases to calibrate on."""
    rows = []
    for name, run in runs.items():
        if len(splits := over_splits(run)) == SPLITS:
            cases, error, constant, coverage, width = splits.mean(axis=0)
            low, high = np.percentile(splits, [5, 95], axis=0)
            rows.append(
                [
                    *(name, f"{cases:.0f}", f"{error:.3f} ({low[1]:.3f} to {high[1]:.3f})"),
                    f"{constant:.3f}",
                    *(f"{coverage:.1%} ({low[3]:.0%} to {high[3]:.0%})", f"{width:.2f}"),
                ]
            )
    header = ["Set", "Fitted on", "Mean error", "Error of a constant", "Coverage", "Width"]
    print_table(f"The estimate over {SPLITS} splits", header, rows)
