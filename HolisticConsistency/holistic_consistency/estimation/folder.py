"""Giving an already scored folder its estimates. No network runs."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from holistic_consistency.errors import InputError, StorageError
from holistic_consistency.estimation.calibration import NONE, read_calibration
from holistic_consistency.estimation.suggestion import with_estimates
from holistic_consistency.results.case import FAILURE, StoredCase, case_folder
from holistic_consistency.results.outdated_report import withdraw_report
from holistic_consistency.results.replacing import amend_run
from holistic_consistency.results.setup import Setup
from holistic_consistency.results.worklist import (
    WorklistEntry,
    case_names,
    read_worklist,
    write_worklist,
)
from holistic_consistency.results.writing import write_result_file


def apply_calibration(
    results_folder: Path,
    calibration_file: str | os.PathLike[str],
    *,
    mask_source: str | None = None,
) -> list[WorklistEntry]:
    """Replace each case's estimates, rebuild worklist.csv and return its rows.

    Run IDs, masks and decisions stay. If the calibration does not fit every case, nothing is
    changed. The text "none" removes the estimates. An outdated report.html is withdrawn,
    and the caller may write a new one.
    """
    path = Path(calibration_file)
    calibration = None if calibration_file == NONE else read_calibration(path)
    setups = {
        Setup.of(case.result, mask_source): case.folder for case in finished_cases(results_folder)
    }
    if not setups:
        raise InputError(f"{results_folder} holds no scored case. Score some scans into it first.")
    if calibration:
        for setup, folder in setups.items():
            calibration.require(setup, path, str(folder if len(setups) > 1 else results_folder))
    withdrawn = False
    for case in finished_cases(results_folder):
        # One that was scored otherwise meanwhile is left as it is.
        if Setup.of(case.result, mask_source) in setups:
            estimated = with_estimates(case.result, calibration)
            if estimated != case.result:
                if not withdrawn:
                    withdraw_report(results_folder)
                    withdrawn = True
                # So that `score` doesn't take these for the model's own, and replace them.
                chosen = estimated.settings | {"calibration": str(path) if calibration else None}
                estimated = replace(estimated, settings=chosen)
                amend_run(case.folder, estimated.run, partial(write_result_file, result=estimated))
    entries = read_worklist(results_folder)
    write_worklist(results_folder, entries)
    return entries


def finished_cases(results_folder: Path) -> Iterator[StoredCase]:
    """By name. The others are those that the worklist shows as failed."""
    for name in sorted(case_names(results_folder)):
        folder, case = case_folder(results_folder, name), None
        with contextlib.suppress(StorageError):
            case = None if (folder / FAILURE).exists() else StoredCase.open(folder)
        if case:
            yield case
