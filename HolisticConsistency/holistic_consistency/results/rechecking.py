"""Bringing the findings of a whole result folder up to date, with no model."""

from pathlib import Path

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.progress import Progress
from holistic_consistency.results.anatomy import load_anatomy
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.checking import update_findings
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.results.wording import counted
from holistic_consistency.results.worklist import read_worklist


def recheck_folder(
    folder: Path, *, scans: Path | None, anatomy: Path | None, progress: Progress
) -> tuple[dict[str, str], list[str]]:
    """Returns why each case that could not be checked failed, and warnings. Those stay as they are.

    The caller sums the folder up afterwards.
    """
    finder, known = ScanFinder(scans), load_anatomy(anatomy)
    names = sorted(row.case for row in read_worklist(folder) if row.run)
    failures, blind = {}, []
    for done, name in enumerate(names):
        progress(done / len(names), name)
        try:
            case = update_findings(Case.open(case_folder(folder, name)), finder, known)
        except HolisticConsistencyError as error:
            failures[name] = str(error)
        else:
            blind += [name] * (not (case.result.checked and case.result.checked.with_scan))
    progress(1.0, "Done")
    if not blind:
        return failures, []
    return failures, [
        f"No scan was found for {counted(len(blind), 'case')}, such as {blind[0]}, so no intensity "
        "was checked there. Give the folder that holds the scans (--scans)."
    ]
