"""The process that Slicer starts, by this file's path. job.py describes what the two say."""

import contextlib
import json
import os
import queue
import sys
import threading
import time
import traceback
from pathlib import Path

# Ending is the only way to give back all that torch and CUDA hold.
IDLE_SECONDS = 600.0
# Summing up a larger folder takes too long to do after each scan, so it waits for a pause.
FEW_CASES = 20
PAUSE_SECONDS = 30.0
BEAT_SECONDS = 5.0
# Of one core. The idle threads of a stuck process use less.
_BUSY_SHARE = 0.01


def say(event: str, **content: object) -> None:
    # In one write, after a newline that parts it from anything that a library left unfinished.
    print("\n" + json.dumps({"event": event, **content}) + "\n", end="", flush=True)


def further_jobs() -> "queue.SimpleQueue[Path]":
    """The process ends when its input closes, so it never outlives Slicer, however that ends."""
    # On Windows, a pending read of descriptor 0 itself would block the loading of libraries.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    jobs: queue.SimpleQueue[Path] = queue.SimpleQueue()

    def watch() -> None:
        try:
            for line in os.fdopen(pipe, "rb", buffering=0):
                jobs.put(Path(json.loads(line)))
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return jobs


def beat() -> None:
    """A thread goes on beside a deadlock, so it speaks only if there was work meanwhile."""
    used = time.process_time()
    while True:
        time.sleep(BEAT_SECONDS)
        before, used = used, time.process_time()
        if used - before > _BUSY_SHARE * BEAT_SECONDS:
            say("working")


def _check_python() -> None:
    """Otherwise an unfit torch would fail in the middle of the run, with its own words."""
    from holistic_consistency.core.errors import HolisticConsistencyError
    from holistic_consistency.core.user_folder import ENGINE_VARIABLE

    if sys.version_info < (3, 11):  # noqa: UP036
        raise HolisticConsistencyError(
            f"The Python at {sys.executable} is too old. Choose Python 3.11 or later."
        )
    import torch  # noqa: F401

    from holistic_consistency.engine.probe import basics
    from holistic_consistency.install.probing import problems_in
    from holistic_consistency.install.requirements import REQUIREMENTS

    needed = {name: REQUIREMENTS[name] for name in ("numpy", "torch")}
    found = basics(list(needed))
    for problem in problems_in(found, needed, is_engine=bool(os.environ.get(ENGINE_VARIABLE))):
        if problem.blocks:
            raise HolisticConsistencyError(
                f"The Python at {sys.executable} can't run models. {problem}"
            )


class Engine:
    def __init__(self) -> None:
        _check_python()
        from holistic_consistency.engine.scorer_cache import ScorerCache

        self._kept = ScorerCache()
        self._summaries: dict[Path, threading.Timer] = {}

    def run(self, job_file: Path) -> bool:
        """False if the GPU was lost, so that a new process must take the job."""
        from holistic_consistency.core.job import Job
        from holistic_consistency.engine.predict.fallbacks import GpuLostError
        from holistic_consistency.models.reference import ModelReference

        job = Job.read(job_file)
        # For each job, since a name can come to mean other files.
        model = ModelReference.parse(job.model)
        if not self._kept.holds(model, job.settings):
            say("progress", fraction=0.0, message="Loading the model")
            self._kept.load(model, job.settings)

        def report(done: float, message: str) -> None:
            say("progress", fraction=done, message=message)

        self._kept.scorer.take_orientation(job)
        try:
            self._kept.scorer.score_here(job.case, job.out, report, job.gpu_losses)
        except GpuLostError as error:
            say("gpu lost", cause=str(error))
            return False
        if job.sum_up:
            self._sum_up_soon(job.out)
        return True

    def _sum_up_soon(self, out: Path) -> None:
        from holistic_consistency.results.worklist import case_names

        if waiting := self._summaries.pop(out, None):
            waiting.cancel()
        if len(case_names(out)) <= FEW_CASES:
            _sum_up(out)
        else:
            self._summaries[out] = threading.Timer(PAUSE_SECONDS, _sum_up, [out])
            self._summaries[out].start()


def _sum_up(out: Path) -> None:
    from holistic_consistency.core.errors import StorageError
    from holistic_consistency.results.report.cohort import write_summaries

    # The case is whole even if, say, a spreadsheet program holds worklist.csv open.
    try:
        write_summaries(out)
    except StorageError as error:
        print(error)


def _arose_in_import(error: Exception) -> bool:
    """A library that has lost a file can raise anything as it loads."""
    steps = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ImportError) or "<module>" in steps


def _explained(error: Exception) -> tuple[str, bool]:
    """The message, and whether a package is at fault."""
    from holistic_consistency.core.errors import HolisticConsistencyError

    # Scoring words any error as its own, also that of a package which is imported late.
    if type(error) is HolisticConsistencyError and isinstance(error.__cause__, ImportError):
        error = error.__cause__
    if isinstance(error, HolisticConsistencyError):
        return str(error), False
    return _unforeseen(error), _arose_in_import(error)


def _unforeseen(error: Exception) -> str:
    from holistic_consistency.core.user_folder import ENGINE_VARIABLE
    from holistic_consistency.engine.probe import is_slicers

    said = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    if not _arose_in_import(error):
        return (
            f"The engine failed ({said}). Try again. If it fails again, please report it, with "
            "the diagnostics."
        )
    if os.environ.get(ENGINE_VARIABLE):
        return f"The engine is damaged ({said}). Repair the engine."
    if is_slicers():
        return f"Slicer's own Python can't run models ({said}). Set up the engine."
    return (
        f"The Python at {sys.executable} can't load a package ({said}). Install it there anew, "
        "or choose a Python in which Holistic Consistency is installed."
    )


def main() -> int:
    say("started", pid=os.getpid())
    jobs = further_jobs()
    threading.Thread(target=beat, daemon=True).start()
    # If memory runs out, Linux is to end this process, not Slicer with its unsaved edits.
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    # In place of this file's folder, whose module names could hide others'.
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(here.parents[1]), *(p for p in sys.path if Path(p).resolve() != here)]
    from holistic_consistency.core.errors import InputError
    from holistic_consistency.core.user_folder import use_engine

    use_engine()
    say("progress", fraction=0.0, message="Starting the engine")
    engine, job_file = None, Path(sys.argv[1])
    while True:
        try:
            engine = engine or Engine()
            if not engine.run(job_file):
                return 1
            say("done")
        except Exception as error:
            traceback.print_exc()
            message, is_packages = _explained(error)
            say("failed", message=message, engine=is_packages or engine is None)
            # After any other failure, a GPU or a half-made import may be unusable.
            if not isinstance(error, InputError):
                return 1
        from holistic_consistency.engine.scorer_cache import free_spare_memory

        free_spare_memory()
        try:
            job_file = jobs.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            return 0
        say("started", pid=os.getpid())


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # At once: the next job may be waiting for a new worker.
    os._exit(status)
