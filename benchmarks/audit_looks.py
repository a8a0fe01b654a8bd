"""How often the safe threshold's promise breaks, if an audit is enlarged until one appears.

Simulated subjects, with the default target. Run: python benchmarks/audit_looks.py
"""

import numpy as np
from tables import print_table

from holistic_consistency.analysis.calibration.threshold import find_threshold
from holistic_consistency.core.settings import SafetyTarget

ROUNDS, SEED = 500, 0
LOOKS = range(30, 401, 10)
TARGET = SafetyTarget()
# Scores are uniform in this range.
SPAN = (0.5, 1)
# The chance of failure, from the lowest score (0) to the highest (1), as a line's corners.
COHORTS: dict[str, list[tuple[float, float]]] = {
    "5.1% at every score": [(0, 0.051), (1, 0.051)],
    "8% at the lowest score, 4% at the highest": [(0, 0.08), (1, 0.04)],
    "30% at the lowest score, none in the top two thirds": [(0, 0.3), (1 / 3, 0)],
    "1% at every score": [(0, 0.01), (1, 0.01)],
    "None": [(0, 0), (1, 0)],
}


def first_threshold(scores: np.ndarray, dice: np.ndarray) -> tuple[int, float] | None:
    """The sample's size and the threshold, at the first look that gives a guarantee."""
    for size in LOOKS:
        if found := find_threshold(scores[:size], dice[:size], None, TARGET).guarantee:
            return size, found.threshold
    return None


def row(corners: np.ndarray) -> list[str]:
    random, sizes, broken = np.random.default_rng(SEED), [], 0
    for _ in range(ROUNDS):
        places = random.random(LOOKS[-1])
        dice = np.where(random.random(LOOKS[-1]) < np.interp(places, *corners), 0.5, 0.9)
        if found := first_threshold(np.interp(places, (0, 1), SPAN), dice):
            above = np.linspace(np.interp(found[1], SPAN, (0, 1)), 1, 1001)
            broken += np.interp(above, *corners).mean() > TARGET.max_failures
            sizes.append(found[0])
    median = f"{np.median(sizes):.0f}" if sizes else ""
    return [f"{broken / ROUNDS:.1%}", f"{len(sizes) / ROUNDS:.1%}", median]


if __name__ == "__main__":
    print_table(
        f"{ROUNDS} audits, each looked at from {LOOKS[0]} to {LOOKS[-1]} cases",
        ["Chance of failure", "Promise broken", "Threshold found", "Median size then"],
        ([name, *row(np.transpose(risk))] for name, risk in COHORTS.items()),
    )
