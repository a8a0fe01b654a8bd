"""Which calibration a run of `score` uses: the one named, or else the model's own."""

from pathlib import Path

from holistic_consistency.arguments import PathLike
from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.estimation.calibration import (
    MODELS_OWN,
    NONE,
    Calibration,
    read_calibration,
)
from holistic_consistency.results.setup import Setup


class CalibrationChoice:
    """A named calibration must fit. The model's own is passed over, with a note, if it doesn't."""

    def __init__(self, named: PathLike | None, model_path: Path) -> None:
        self._is_named = named is not None
        folder = model_path.parent if model_path.is_file() else model_path
        self._path = folder / MODELS_OWN if named is None else Path(named).expanduser()
        self._calibration, self._fault = None, None
        if named == NONE or not (self._is_named or self._path.is_file()):
            return
        try:
            self._calibration = read_calibration(self._path)
        except HolisticConsistencyError as error:
            if self._is_named:
                raise
            self._fault = str(error)

    def for_run(self, setup: Setup) -> tuple[Calibration | None, str | None]:
        """The calibration to apply, or why the model's own is passed over."""
        fault = self._fault
        if self._calibration:
            if self._is_named:
                self._calibration.require(setup, self._path, "this run")
            fault = self._calibration.mismatch(setup)
        if fault:
            return None, f"The model's own calibration is not used. {fault}"
        return self._calibration, None
