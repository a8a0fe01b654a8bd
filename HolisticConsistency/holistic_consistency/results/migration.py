"""Format 1 let another scan take a reviewed case's place. This gives the first one a case again."""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.results.case import DECISIONS, HISTORY, Case, case_folder
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.results.replacing import INPUTS, new_stage
from holistic_consistency.results.runs import runs_of
from holistic_consistency.results.worklist import case_names
from holistic_consistency.results.writing import write_result_file


def restore_displaced(result_folder: Path) -> None:
    """As a copy, named after the case and the scan's hash. Nothing is moved or removed."""
    for name in case_names(result_folder):
        folder = case_folder(result_folder, name)
        if not (folder / HISTORY).is_dir():
            continue
        # A folder that takes no files can still be looked at.
        with contextlib.suppress(StorageError):
            runs = runs_of(folder)
            for scan in {run.result.scan.sha256 for run in runs[1:]}:
                if scan != runs[0].result.scan.sha256:
                    own = [run for run in runs if run.result.scan.sha256 == scan]
                    _restore(own, case_folder(result_folder, f"{name}_{scan[:8]}"))


def _restore(runs: list[Case], target: Path) -> None:
    """`runs` are of one scan, newest first."""
    home = runs[0].home
    decisions = [
        decision
        for decision in read_decisions(home)
        if any(decision.is_on(run.result.run, run.result.mask_key) for run in runs)
    ]
    if not decisions or target.exists():
        return
    stage = new_stage(target.parent)
    try:
        with explained_write_errors(target):
            shutil.copytree(runs[0].folder, stage, ignore=shutil.ignore_patterns(INPUTS))
            for run in runs[1:]:
                shutil.copytree(run.folder, stage / HISTORY / run.folder.name)
            (stage / DECISIONS).mkdir()
            for decision in decisions:
                for file in (home / DECISIONS).glob(f"{Path(decision.id).name}.*"):
                    shutil.copy2(file, stage / DECISIONS)
            write_result_file(stage, replace(runs[0].result, case=target.name))
            busy_files.rename(stage, target)
    finally:
        busy_files.discard(stage)
