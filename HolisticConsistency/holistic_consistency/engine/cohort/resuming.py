"""Knowing which stored results still hold. inputs.json, beside a result, says what it came from."""

import contextlib
from dataclasses import asdict, replace
from enum import Enum, auto
from pathlib import Path

from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.core.files import names_in, read_json, write_json
from holistic_consistency.core.progress import Progress, silent
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.inputs.fingerprints import InputFiles, digest
from holistic_consistency.engine.inputs.scans import scan_places
from holistic_consistency.engine.predict.mask_ensemble import MaskEnsemble
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.results.case import SCAN_COPY, Case, case_folder
from holistic_consistency.results.estimates.applying import with_estimates
from holistic_consistency.results.record import CaseResult
from holistic_consistency.results.replacing import INPUTS, RUN_FILES, amend_run
from holistic_consistency.results.writing import write_result_file
from holistic_consistency.scoring import other_scores

# Settings that a stored result takes on with no network run.
_LABELS = ("calibration", "mask_source")
# A cohort that was begun on one device may be finished on another.
_WITHOUT_EFFECT = ("device", "allow_code")
UNREADABLE = (OSError, ValueError, InputError, StorageError)


class State(Enum):
    """What `resume` found of a case."""

    TO_SCORE = auto()
    FINISHED = auto()
    # Finished, and now with the present calibration, paths, subject and source.
    UPDATED = auto()


def files_of(scorer: Scorer, case: ScanInput) -> InputFiles:
    """All that the case's result is computed from, apart from a model's weights."""
    ensemble, name = scorer.ensemble, case.known_as or case.name
    return InputFiles(case, ensemble.masks_of(name) if isinstance(ensemble, MaskEnsemble) else ())


def score_resumably(
    scorer: Scorer, case: ScanInput, out: Path, progress: Progress = silent
) -> None:
    """`Scorer.score`, with a note of what the result came from."""
    # Taken first: a file that changes during the run then differs from the note.
    try:
        files = files_of(scorer, case)
        note = {"stamp": files.stamp(), "content": files.content()}
    except UNREADABLE:
        # Scoring the case says what is wrong with its files.
        note = {}
    result, folder = scorer.score(case, out, progress), case_folder(out, case.name)
    # Without the note, the case is only scored once more than it need be.
    with contextlib.suppress(*UNREADABLE):
        if note:
            note |= {"run": result.run, "method": _method(scorer, case), "stored": _stored(folder)}
            amend_run(folder, result.run, lambda stage: write_json(stage / INPUTS, note))


def resume(scorer: Scorer, case: ScanInput, out: Path) -> State:
    """Bring the case's result up to date, if that takes no network."""
    folder = case_folder(out, case.name)
    try:
        note, files = read_json(folder / INPUTS), files_of(scorer, case)
        if case.problem or note["method"] != _method(scorer, case):
            return State.TO_SCORE
        result, stamp = Case.open(folder).result, files.stamp()
        if note["run"] != result.run or note["stored"] != _stored(folder):
            return State.TO_SCORE
        if scorer.finder and scorer.finder.outdates(result):
            return State.TO_SCORE
        if (stamp is None or stamp != note["stamp"]) and files.content() != note["content"]:
            return State.TO_SCORE
    except (*UNREADABLE, KeyError):
        # A result that can't be shown to hold is made again.
        return State.TO_SCORE

    present = _as_if_scored_now(scorer, case, folder, result)

    def write(stage: Path) -> None:
        write_json(stage / INPUTS, note | {"stamp": stamp})
        if present != result:
            write_result_file(stage, present)

    if present != result or stamp != note["stamp"]:
        try:
            amend_run(folder, result.run, write)
        except StorageError:
            # A new stamp only saves time. A stale result is scored, which reports the error.
            return State.FINISHED if present == result else State.TO_SCORE
    return State.FINISHED if present == result else State.UPDATED


def _method(scorer: Scorer, case: ScanInput) -> str:
    """All that decides a result, apart from the case's files."""
    settings = asdict(scorer.settings)
    deciding = {
        name: settings[name] for name in sorted(settings.keys() - {*_LABELS, *_WITHOUT_EFFECT})
    }
    structures = [(item.name, item.labels) for item in scorer.structures]
    # Masks that stand in for networks are among the case's files, wherever they lie.
    model = None if isinstance(scorer.ensemble, MaskEnsemble) else scorer.ensemble.record.sha256
    return digest([model, deciding, structures, case.region, other_scores.RECIPE])


def _stored(folder: Path) -> str:
    """The names and sizes of the run's files, so that a lost or cut one is made again."""
    paths = [folder / name for name in RUN_FILES]
    paths += [path / name for path in paths if path.is_dir() for name in sorted(names_in(path))]
    return digest([(path.name, path.stat().st_size) for path in paths if path.is_file()])


def _as_if_scored_now(scorer: Scorer, case: ScanInput, folder: Path, old: CaseResult) -> CaseResult:
    copied = (folder / SCAN_COPY).exists()
    result = replace(
        old,
        case=case.name,
        subject=case.subject,
        source=case.source,
        given_mask=str(case.mask) if case.mask else None,
        scan=replace(old.scan, **scan_places(case, folder, copied=copied)),
        model=scorer.ensemble.record,
        settings=old.settings | {name: getattr(scorer.settings, name) for name in _LABELS},
    )
    calibration, note = scorer.calibration_for(case)
    asked, source = scorer.settings.calibration, scorer.settings.mask_source
    # Estimates that the user had chosen stay, unless this run asks for others.
    was_chosen = old.estimate and (old.settings.get("calibration") or not (calibration or note))
    if was_chosen and asked is None and source in (None, old.settings.get("mask_source")):
        return replace(result, settings=old.settings)
    return replace(with_estimates(result, calibration), estimate_note=note)
