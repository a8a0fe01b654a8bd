"""The `evaluate` job."""

import math
from typing import Any

from holistic_consistency import arguments
from holistic_consistency.arguments import PathLike
from holistic_consistency.errors import InputError
from holistic_consistency.estimation.calibration import Need
from holistic_consistency.evaluation.accuracy import CONSENSUS
from holistic_consistency.evaluation.evaluate import EVALUATION, evaluate_folder
from holistic_consistency.inference.progress import Progress
from holistic_consistency.results.files import read_json


def evaluate(
    results: PathLike,
    *,
    truth: PathLike,
    tolerance: float = 2.0,
    consensus: str = "majority",
    min_dice: float = Need.min_dice,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure how well each score in the result folder finds bad masks.

    This writes evaluation.json and evaluation.html there, and returns the former's content,
    in which "warnings" and "left_out" also name the files that they are about.
    `tolerance` is NSD's, in millimetres. `consensus` joins several raters: "majority" or "staple".
    Where a calibration's suggestions are judged, a Dice below `min_dice` is a failure.

    A figure that is not defined, such as a correlation over one case, is None. Cases that can't be
    measured are named under "left_out". If none can be, this raises.
    """
    folder, tolerance = arguments.path("results", results), arguments.number("tolerance", tolerance)
    if not 0 <= tolerance < math.inf:
        raise InputError(f"The tolerance must be 0 millimetres or more, not {tolerance}.")
    in_full = evaluate_folder(
        folder,
        arguments.path("truth", truth),
        tolerance=tolerance,
        consensus=arguments.choice("consensus", consensus, CONSENSUS),
        need=Need(min_dice=arguments.number("min_dice", min_dice)),
        progress=arguments.progress(progress),
    )
    return read_json(folder / EVALUATION, "evaluate again") | in_full
