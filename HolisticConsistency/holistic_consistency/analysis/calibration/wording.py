"""What `calibrate` found, in sentences."""

from collections.abc import Iterator

from holistic_consistency.analysis.calibration.calibrate import Fit
from holistic_consistency.results.estimates.calibration import COVERAGE, Guarantee, percent
from holistic_consistency.results.setup import listed
from holistic_consistency.results.wording import counted

_ROWS = 5


def summary(fit: Fit) -> Iterator[str]:
    """Lines for a terminal: the error, a table of estimates, the promise and what is left out."""
    calibration, curve = fit.calibration, fit.calibration.case
    yield (
        f"Fitted on {counted(curve.cases, 'case')} of {counted(curve.subjects, 'subject')}. With "
        f"each subject left out in turn, the estimate is off by {curve.mean_error:.3f} on average."
    )
    if not any(case.result.subject for case in fit.labels.cases):
        yield "No subjects were named, so each scan counts as another person's."
    yield f"\n  Combined score   Estimated Dice ({percent(COVERAGE)} interval)"
    lowest, highest = calibration.seen.scores[0], calibration.seen.scores[-1]
    for row in range(_ROWS):
        score = highest - (highest - lowest) * row / (_ROWS - 1)
        found = curve.estimate(score)
        yield f"  {score:<17.3f}{found.dice:.2f} ({found.low:.2f} to {found.high:.2f})"
    yield ""
    names = calibration.setup.structures
    if rare := [name for name in names if name not in calibration.structures]:
        yield f"Too few masks have these structures, so they get no estimate: {listed(rare)}."
    yield from _threshold(fit)
    if fit.objected:
        yield (
            f"{counted(fit.objected, 'case')} could not be likely fine at any score, for an empty "
            "mask, a lost or very weak structure, or an unusual warning."
        )
    for reason, cases in fit.labels.left_out.items():
        yield f"Left out. {reason} ({len(cases)}): {listed(cases)}"


def _threshold(fit: Fit) -> Iterator[str]:
    target, search, stored = fit.calibration.need, fit.search, fit.calibration.guarantee
    if not search.guarantee:
        asked = (
            f"No threshold guarantees that at most {percent(target.max_failures)} of the likely "
            f"fine cases have a Dice below {target.min_dice:g}, at "
            f"{percent(target.confidence)} confidence."
        )
        if search.subjects < search.needed:
            yield (
                f"{asked} That takes at least {counted(search.needed, 'subject')} above the "
                f"threshold without one failure, and there are {search.subjects} in all."
            )
        else:
            yield (
                f"{asked} The cases with the highest scores are too few, or too many of them fail. "
                "You may add cases and try again, as often as you like."
            )
    if stored:
        title = "Safe threshold" if search.guarantee else "Settled for a weaker guarantee"
        yield f"{title}: {_promise(stored, target.min_dice)}"
        yield f"It would spare {fit.spared:.0%} of these cases."
    elif search.promise:
        yield f"The data can promise less: {_promise(search.promise, target.min_dice)}"
        yield "No case will be called likely fine. To take that promise, add --settle."
    else:
        yield "The data support no useful promise, so no case will be called likely fine."


def _promise(guarantee: Guarantee, min_dice: float) -> str:
    return (
        f"with a combined score of {guarantee.threshold:.4f} or more, {guarantee.claim(min_dice)}. "
        f"Of the {counted(guarantee.subjects, 'subject')} with the highest scores, "
        f"{guarantee.failures} failed."
    )
