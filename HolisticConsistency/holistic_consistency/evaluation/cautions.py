"""What would make an evaluation's figures misleading."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from holistic_consistency.estimation.cohort import cautions_among
from holistic_consistency.evaluation.measured import ESTIMATED, VOLUME, MeasuredCase
from holistic_consistency.evaluation.wording import score_title
from holistic_consistency.results.record import CaseEstimate
from holistic_consistency.results.setup import listed

# Two structures with swapped numbers still touch, so their Dice is a little above 0.
_NO_OVERLAP = 0.2
_MIN_CASES_TOLD = 20
# Of a stored percentile.
_ROUNDING = 1e-3


def case_cautions(cases: Sequence[MeasuredCase]) -> Iterator[str]:
    if trained := [case.case for case in cases if case.trained_on]:
        yield (
            f"The model was trained on cases named like {len(trained)} of these: "
            f"{listed(trained)}. If they are the same, every figure flatters. Take their masks out "
            "of the truth folder."
        )
    if names := _never_right(cases):
        yield (
            f"The masks of {listed(names)} hardly overlap the truth in any case, which lowers "
            "the cases' Dice. If the truth doesn't label them, score the others alone, with "
            "--structures. If it numbers them otherwise, renumber it."
        )
    if names := _patchy_scores(cases):
        yield (
            f"Some masks lack these scores, and count as the worst by them: {listed(names)}. Score "
            "all cases alike for a fair comparison."
        )
    if len(raters := sorted({case.raters for case in cases})) > 1:
        yield (
            f"Cases have from {raters[0]} to {raters[-1]} raters. Dice is usually lower against "
            "one rater than against a consensus, and NCC and GED need two."
        )
    if damage := [case.damage for case in cases if case.damage]:
        yield (
            f"The figures on heatmaps and hot spots leave out {len(damage)} of the cases, whose "
            f"files can't be used. The first: {damage[0]}"
        )
    yield from cautions_among(
        [e if isinstance(e := c.estimate, CaseEstimate) else None for c in cases]
    )
    if _were_fitted_on(cases):
        yield (
            "These seem to be the very cases that the calibration was fitted on, so the figures on "
            "estimates and suggestions flatter it. Evaluate it on other cases."
        )


def _were_fitted_on(cases: Sequence[MeasuredCase]) -> bool:
    """A calibration names no case, but its own cases fill its tenths of scores exactly evenly.

    Thirty other cases hardly ever do.
    """
    estimates = [case.estimate for case in cases if not case.empty]
    places = np.sort([one.percentile for one in estimates if isinstance(one, CaseEstimate)])
    if len(places) < _MIN_CASES_TOLD:
        return False
    tenths = np.arange(1, 10)
    below = tenths * (len(places) - 1) // 10
    under, over = places[below] - _ROUNDING, places[below + 1] + _ROUNDING
    return bool(((under <= tenths / 10) & (tenths / 10 <= over)).all())


def _never_right(cases: Sequence[MeasuredCase]) -> list[str]:
    """Structures that most masks have, and that never meet the truth."""
    drawn = defaultdict(list)
    for case in cases:
        for name, measured in case.structures.items():
            if measured.scores.get(VOLUME):
                drawn[name].append(measured.dice)
    common = {name: dice for name, dice in drawn.items() if 2 * len(dice) >= len(cases)}
    return sorted(name for name, dice in common.items() if max(dice) < _NO_OVERLAP)


def _patchy_scores(cases: Sequence[MeasuredCase]) -> list[str]:
    """An empty mask has no scores anyway."""
    known = [
        {name for name, value in case.scores.items() if value is not None}
        for case in cases
        if not case.empty
    ]
    patchy = set.union(*known) - set.intersection(*known) if known else set()
    return sorted(map(score_title, patchy - {ESTIMATED}))
