"""What a Dask worker does for a cohort. Requests and replies are plain data.

A reply holds "refused" if this worker can't take part, and "failed" if the case failed.
"""

import threading
import traceback
from pathlib import Path
from typing import Any

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.cohort.resuming import UNREADABLE, score_resumably
from holistic_consistency.engine.inputs.fingerprints import digest
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.engine.scorer_cache import free_spare_memory

Message = dict[str, Any]
SHARE = "Put the scans, the model and the results where all machines see them under the same paths."

# One case at a time, however many threads the worker has and however many cohorts it serves.
_turn = threading.Lock()
_loaded: dict[str, Scorer] = {}


def join(request: Message) -> Message:
    """Load the model, and leave a mark by which the caller knows that the folder is shared."""
    job = Job.from_json(request["job"])
    with _turn:
        try:
            Path(request["mark"]).mkdir()
        except OSError as error:
            return {"refused": f"It can't write to {job.out} ({error.strerror}). {SHARE}"}
        try:
            device = _scorer(job, request).ensemble.device
        except HolisticConsistencyError as error:
            return {"refused": str(error)}
    return {"device": f"{device.name}, {device.precision} ({device.reason})"}


def score(request: Message) -> Message:
    """Score one case into the result folder, unless its files differ from the caller's."""
    job = Job.from_json(request["job"])
    with _turn:
        try:
            scorer = _scorer(job, request)
        except HolisticConsistencyError as error:
            return {"refused": str(error)}
        if request["files"] not in (None, files_seen(scorer, job.case)):
            return {
                "refused": f"It does not see the same files of {job.case.name}, such as "
                f"{job.case.images[0]}. {SHARE}"
            }
        try:
            score_resumably(scorer, job.case, job.out)
        except HolisticConsistencyError as error:
            return {"failed": str(error), "traceback": traceback.format_exc()}
    return {}


def leave(request: Message) -> Message:
    """Free the cohort's model."""
    with _turn:
        _loaded.pop(request["cohort"], None)
        free_spare_memory()
    return {}


def files_seen(scorer: Scorer, case: ScanInput) -> str | None:
    """A hash of the sizes of a case's files on this machine. None if they can't be read."""
    try:
        return digest(scorer.files_of(case).sizes())
    except UNREADABLE:
        return None


def identity(scorer: Scorer, case: ScanInput) -> dict[str, str | None]:
    """What must be the same on every machine."""
    calibration = None if case.problem else scorer.calibration_for(case)[0]
    return {
        "weights": scorer.ensemble.record.sha256,
        "calibration": calibration.record.sha256 if calibration else None,
    }


def _scorer(job: Job, request: Message) -> Scorer:
    if request["cohort"] not in _loaded:
        _loaded.clear()
        _loaded[request["cohort"]] = Scorer(job.model, job.settings)
    scorer = _loaded[request["cohort"]]
    scorer.take_orientation(job)
    for what, own in identity(scorer, job.case).items():
        if own != (wanted := request["identity"][what]):
            raise HolisticConsistencyError(
                f"Its copy of the {what} for {job.model} differs from this machine's (hash "
                f"{own or 'none':.8}, not {wanted or 'none':.8}). Give all machines the same files."
            )
    return scorer
