"""The `calibrate` job."""

from dataclasses import dataclass

from holistic_consistency import arguments
from holistic_consistency.arguments import PathLike, optional
from holistic_consistency.calibration.calibrate import fit_calibration
from holistic_consistency.estimation.calibration import Need
from holistic_consistency.inference.progress import Progress


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    """How good the written calibration is, and what it promises."""

    cases: int
    # Of the estimated Dice, with each subject left out in turn.
    mean_error: float
    # The lowest combined score that can be likely fine, and the promise that holds from there on,
    # which `settle` can make weaker than was asked. All None if no case will be likely fine.
    threshold: float | None
    max_failures: float | None
    confidence: float | None
    # The share of the labelled cases that it calls likely fine.
    spared: float
    # Each a case -> why. `failed` has those whose truth could not be read.
    left_out: dict[str, str]
    failed: dict[str, str]
    warnings: list[str]


def calibrate(
    results: PathLike,
    *,
    out: PathLike,
    truth: PathLike | None = None,
    audit: bool = False,
    min_dice: float = Need.min_dice,
    max_failures: float = Need.max_failures,
    confidence: float = Need.confidence,
    settle: bool = False,
    mask_source: str | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> Calibrated:
    """Fit a calibration to a result folder, and write it to the file `out`.

    The labels are the masks in `truth`, or with `audit` the folder's corrected audit sample. Too
    few labelled cases are an error.

    With this `confidence`, at most `max_failures` of the likely fine cases will have a Dice below
    `min_dice`. If the data can't promise that, no case is called likely fine, unless `settle`
    takes what they can promise.
    """
    fit = fit_calibration(
        arguments.path("results", results),
        arguments.path("out", out),
        truth=optional(arguments.path, "truth", truth),
        audit=arguments.flag("audit", audit),
        need=Need(
            arguments.number("min_dice", min_dice),
            arguments.number("max_failures", max_failures),
            arguments.number("confidence", confidence),
        ),
        settle=arguments.flag("settle", settle),
        mask_source=optional(arguments.text, "mask_source", mask_source),
        name=optional(arguments.text, "name", name),
        progress=arguments.progress(progress),
    )
    curve, promise, labels = fit.calibration.case, fit.calibration.guarantee, fit.labels
    return Calibrated(
        cases=curve.cases,
        mean_error=float(curve.mean_error),
        threshold=float(promise.threshold) if promise else None,
        max_failures=float(promise.max_failures) if promise else None,
        confidence=float(promise.confidence) if promise else None,
        spared=fit.spared,
        left_out={case: why for why, cases in labels.left_out.items() for case in cases},
        failed=labels.failed,
        warnings=labels.notes,
    )
