"""Scoring many cases into one result folder."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import HolisticConsistencyError, InputError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.progress import Progress, part_of, silent
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.engine.cohort import cluster
from holistic_consistency.engine.cohort.case_names import with_distinct_names
from holistic_consistency.engine.cohort.dispatch import Dispatch
from holistic_consistency.engine.cohort.resuming import State, files_of, resume, score_resumably
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.models.reference import ModelReference
from holistic_consistency.results.case import CASES, case_folder
from holistic_consistency.results.migration import restore_displaced
from holistic_consistency.results.replacing import tidy
from holistic_consistency.results.report.cohort import (
    folder_warnings,
    tidy_summaries,
    write_summaries,
)
from holistic_consistency.results.report.placeholder import REPORT
from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import counted
from holistic_consistency.results.worklist import WORKLIST, read_row
from holistic_consistency.results.writing import NAME_TAKEN

Tell = Callable[[str], None]


@dataclass(frozen=True)
class ScoredCohort:
    """What a run leaves to be said. The results themselves are in the folder."""

    # The cases that were asked for, most doubtful first.
    rows: list[Row]
    # What makes the whole folder's ranking or estimates misleading.
    warnings: list[str]


def score_cohort(
    cases: Sequence[ScanInput],
    model: ModelReference,
    out: Path,
    settings: Settings,
    *,
    progress: Progress = silent,
    tell: Tell = lambda line: None,
    force: bool = False,
    scheduler: str | None = None,
    debug: bool = False,
) -> ScoredCohort:
    """Score the unfinished cases, or with `force` all, here or on a Dask `scheduler`'s workers.

    Several GPUs get a worker each. One bad case stops no other, unless `debug` is set. `tell` gets
    lines for the user. However the scoring ends, worklist.csv and report.html are written again.
    """
    with contextlib.ExitStack() as stack:
        client, gpus = None, []
        if scheduler is not None:
            client = stack.enter_context(cluster.connected(scheduler, debug=debug))
        elif len(cases) > 1 and model.kind != "masks":
            gpus = cluster.gpus_to_share(settings.device, tell)
        # With workers, this copy only checks the model and the stored results.
        scorer = Scorer(model, replace(settings, device="cpu") if client or gpus else settings)
        for line in _introduction(scorer, cases, runs_here=not (client or gpus)):
            tell(line)
        _find_orientation(scorer, cases, progress, tell)
        with explained_write_errors(out):
            (out / CASES).mkdir(parents=True, exist_ok=True)
        tidy(out)
        tidy_summaries(out)
        restore_displaced(out)
        given, channels = cases, scorer.ensemble.channels
        cases = [_with_members(scorer, case) for case in with_distinct_names(given, out, channels)]
        failures: dict[str, str] = {}
        earlier: dict[str, str] = {}
        try:
            waiting = cases if force else _unfinished(scorer, cases, out, progress, tell)
            if earlier := _stored_runs(out, (case.name for case in waiting)):
                _remove_summaries(out)
            if gpus and waiting:
                client = stack.enter_context(cluster.on_gpus(gpus[: len(waiting)], debug=debug))
            while waiting:
                if client:
                    dispatch = Dispatch(client, scorer, settings, out, tell, debug=debug)
                    failures |= dispatch.score(waiting, progress)
                else:
                    failures |= _score_here(scorer, waiting, out, progress, debug=debug)
                waiting = []
                # Another run into this folder has taken these names since they were chosen.
                if ousted := {name for name, why in failures.items() if why == NAME_TAKEN}:
                    for index, case in enumerate(with_distinct_names(given, out, channels)):
                        if (old := cases[index].name) in ousted and case.name != old:
                            del failures[old]
                            cases[index] = _with_members(scorer, case)
                            waiting.append(cases[index])
        except (KeyboardInterrupt, Exception) as error:
            if left := earlier.items() & _stored_runs(out, earlier).items():
                tell(
                    f"Warning: An earlier run's result is still listed for "
                    f"{counted(len(left), 'case')} that this run was to score again, such as "
                    f"{min(left)[0]}."
                )
            if isinstance(error, KeyboardInterrupt):
                tell("Stopped. The finished cases are kept, and the next run goes on from there.")
            raise
        finally:
            rows = write_summaries(out)
    # A failure counts even where the disk refused to record it.
    failed = [Row.failed(name, reason) for name, reason in failures.items()]
    scored = {case.name for case in cases} - set(failures)
    asked_for = [*failed, *(row for row in rows if row.case in scored)]
    return ScoredCohort(asked_for, folder_warnings(out, rows))


def _introduction(scorer: Scorer, cases: Sequence[ScanInput], *, runs_here: bool) -> Iterator[str]:
    ensemble = scorer.ensemble
    model, device = ensemble.record, ensemble.device
    models = counted(ensemble.size, "model")
    yield f"Model:  {model.name}, {models} (kind of ensemble: {model.ensemble})"
    if runs_here:
        yield f"Device: {device.name}, {device.precision} ({device.reason})"
    yield from scorer.check_calibration(cases)


def _find_orientation(
    scorer: Scorer, cases: Sequence[ScanInput], progress: Progress, tell: Tell
) -> None:
    if finder := scorer.finder:
        finder.fix_for(cases, scorer.ensemble.first_device, progress)
        if finder.fixed and finder.fixed.code:
            tell(f"Orientation: {finder.fixed.code}, found from {finder.fixed.evidence}")
        elif finder.fixed:
            tell(
                "The model records no orientation, and these scans don't show it, so they are "
                "taken as stored. If its training scans were stored otherwise, give --orientation."
            )


def _with_members(scorer: Scorer, case: ScanInput) -> ScanInput:
    """Masks for a single scan go to the first case, whichever cases are skipped or sent away."""
    try:
        if not case.problem:
            files_of(scorer, case)
    except InputError as error:
        return replace(case, problem=str(error))
    return case


def _unfinished(
    scorer: Scorer, cases: Sequence[ScanInput], out: Path, progress: Progress, tell: Tell
) -> list[ScanInput]:
    states = []
    for number, case in enumerate(cases, start=1):
        progress(0.0, f"Looking for finished cases: {number:,} of {len(cases):,}")
        states.append(resume(scorer, case, out))
        if states[-1] is State.UPDATED:
            _remove_summaries(out)
    counts = Counter(states)
    if skipped := len(cases) - counts[State.TO_SCORE]:
        tell(
            f"Skipped {counted(skipped, 'finished case')}, with {counts[State.TO_SCORE]:,} left to "
            "score. --force scores all again."
        )
    if updated := counts[State.UPDATED]:
        tell(f"Updated the calibration, paths, subject or source of {counted(updated, 'case')}.")
    return [case for case, state in zip(cases, states, strict=True) if state is State.TO_SCORE]


def _stored_runs(out: Path, names: Iterable[str]) -> dict[str, str]:
    """For those of these cases that have a result."""
    runs = {name: read_row(str(case_folder(out, name)), name)[0].run for name in names}
    return {name: run for name, run in runs.items() if run}


def _remove_summaries(out: Path) -> None:
    """If the run were killed, they would go on showing results that it had replaced."""
    for name in (WORKLIST, REPORT):
        # One that can't be removed can't be replaced either, and the run's end says so.
        with contextlib.suppress(OSError):
            busy_files.remove(out / name)


def _score_here(
    scorer: Scorer, cases: Sequence[ScanInput], out: Path, progress: Progress, *, debug: bool
) -> dict[str, str]:
    """Returns why each failed case did."""
    failures = {}
    for index, case in enumerate(cases):
        share = part_of(progress, index / len(cases), (index + 1) / len(cases), f"{case.name}: ")
        try:
            score_resumably(scorer, case, out, share)
        except HolisticConsistencyError as error:
            if debug and str(error) != NAME_TAKEN:
                raise
            failures[case.name] = str(error)
    return failures
