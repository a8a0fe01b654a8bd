"""A calibration and its file. docs/calibration.md describes each field."""

import functools
import hashlib
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.core.files import FORMAT, atomic_write, damaged, read_json
from holistic_consistency.core.records import typed
from holistic_consistency.core.settings import SafetyTarget
from holistic_consistency.results.estimates.coverage import CalibrationRange
from holistic_consistency.results.record import CalibrationRecord, Estimate
from holistic_consistency.results.setup import Setup

COVERAGE = 0.9

# A model's own calibration has this name, in the model's folder.
MODELS_OWN = "calibration.json"
# In place of a file: use none, not even the model's own.
NONE = "none"
_REMEDY = "run `calibrate` again"


@dataclass(frozen=True)
class Curve:
    """Two tables that run from score 0 to score 1, with straight lines between their rows."""

    cases: int
    subjects: int
    # The mean absolute error on its cases, each predicted without its own subject.
    mean_error: float
    # Rows of (score, Dice). Both rise strictly.
    dice: tuple[tuple[float, float], ...]
    # Rows of (score, low, high).
    interval: tuple[tuple[float, float, float], ...]

    def predict(self, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Dice, low and high. NaN stands for an empty mask, which gets 0, from 0 to 1."""
        scores = np.asarray(scores, float)
        (knots, values), (rows, lows, highs) = np.transpose(self.dice), np.transpose(self.interval)
        dice = np.interp(scores, knots, values)
        low = np.minimum(np.interp(scores, rows, lows), dice)
        high = np.maximum(np.interp(scores, rows, highs), dice)
        empty = np.isnan(scores)
        return np.where(empty, 0.0, dice), np.where(empty, 0.0, low), np.where(empty, 1.0, high)

    def estimate(self, score: float | None) -> Estimate:
        """None stands for an empty mask, as NaN does in `predict`."""
        return Estimate(*map(float, self.predict(np.nan if score is None else score)))


@dataclass(frozen=True)
class Guarantee:
    """It covers the cases whose combined score is `threshold` or more."""

    threshold: float
    max_failures: float
    confidence: float
    # The evidence, which counts one case of each subject.
    subjects: int
    failures: int

    def claim(self, min_dice: float) -> str:
        """The promise as a clause, to follow a description of the cases that it covers."""
        return (
            f"at most {percent(self.max_failures)} of such cases have a Dice below {min_dice:g} "
            f"({percent(self.confidence)} confidence)"
        )


def percent(share: float) -> str:
    """Never rounded to a claim that is stronger or weaker."""
    return f"{100 * share:g}%"


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The file's content. Each field's name is its key there."""

    name: str
    created: str
    version: str
    # "truth folder" or "audit".
    labels: str
    setup: Setup
    need: SafetyTarget
    # None if there is no safe threshold. It may be weaker than `need`, if the user settled.
    guarantee: Guarantee | None
    case: Curve
    # A structure that too few cases had is missing.
    structures: dict[str, Curve]
    seen: CalibrationRange

    @functools.cached_property
    def record(self) -> CalibrationRecord:
        """The hash is of the content, so a file that is only saved again or renamed keeps it.

        The date is left out too: some programs rewrite one when they save.
        """
        content = json.dumps(_content(replace(self, name="", created="")), sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        return CalibrationRecord(self.name, digest, self.case.subjects)

    def mismatch(self, setup: Setup) -> str | None:
        """A sentence on how `setup` differs from the calibrated one, or None if it fits."""
        differences = self.setup.differences(setup, "calibrated", "here")
        return f"The set-up differs in {differences}." if differences else None

    def require(self, setup: Setup, path: Path, what: str) -> None:
        """Raise InputError unless it fits. `path` and `what`, such as "this run", are for that."""
        if mismatch := self.mismatch(setup):
            raise InputError(
                f"The calibration {path} does not fit {what}. {mismatch} Score as its cases were "
                "scored, or calibrate for this set-up."
            )


def write_calibration(path: Path, calibration: Calibration) -> None:
    """With a checksum, by which `read_calibration` notices any edit but to the name."""
    content = _content(typed(Calibration, asdict(calibration)))
    checksum = typed(Calibration, content).record.sha256
    text = json.dumps({"format": FORMAT, "sha256": checksum, **content}, indent=1, allow_nan=False)
    # A table's row on one line. No text matches, since JSON escapes its line breaks.
    text = re.sub(r"\[\n([-\d.e,\s]+)\]", lambda row: f"[{' '.join(row[1].split())}]", text)
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def read_calibration(path: Path) -> Calibration:
    """Raises InputError for another kind of file, and StorageError for a damaged or edited one."""
    content = read_json(path, _REMEDY)
    if "setup" not in content and "guarantee" not in content:
        raise InputError(f"{path} is not a calibration. Give a file that `calibrate` wrote.")
    try:
        calibration = typed(Calibration, content)
        for curve in (calibration.case, *calibration.structures.values()):
            _check(curve)
    except (ValueError, InputError) as error:
        raise damaged(path, str(error).rstrip("."), _REMEDY) from error
    if content.get("sha256") != calibration.record.sha256:
        raise StorageError(
            f"{path} was changed after it was fitted, so its interval and guarantee can't be "
            f"trusted. Only its name may be edited. Restore it, or {_REMEDY}."
        )
    return calibration


def _content(calibration: Calibration) -> dict[str, Any]:
    content = asdict(calibration)
    del content["setup"]["paths_sha256"]
    return content


def _check(curve: Curve) -> None:
    scores, dice = [row[0] for row in curve.dice], [row[1] for row in curve.dice]
    if not (curve.dice and curve.interval and _rises(scores) and _rises(dice)):
        raise ValueError("a table is empty or does not rise")


def _rises(values: Sequence[float]) -> bool:
    return all(first < second for first, second in itertools.pairwise(values))
