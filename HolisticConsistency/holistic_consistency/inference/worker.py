"""The process that Slicer starts, by this file's path. job.py describes what the two say."""

import json
import os
import sys
import threading
import traceback
from pathlib import Path


def say(event: str, **content: object) -> None:
    # The leading newline parts it from anything that a library left unfinished.
    print("\n" + json.dumps({"event": event, **content}), flush=True)


def end_when_input_closes() -> None:
    """So that the worker never outlives Slicer, however Slicer ends."""
    # On Windows, a pending read of descriptor 0 itself would block the loading of libraries.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        while os.read(pipe, 1024):
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run(job_file: Path) -> None:
    from holistic_consistency.inference.cohort import write_summaries
    from holistic_consistency.inference.job import Job
    from holistic_consistency.inference.scorer import Scorer

    job = Job.read(job_file)
    say("progress", fraction=0.0, message="Loading the model")
    Scorer(job.model, job.settings).score(
        job.case, job.out, lambda done, message: say("progress", fraction=done, message=message)
    )
    write_summaries(job.out)


def main() -> int:
    say("started", pid=os.getpid())
    end_when_input_closes()
    # In place of this file's folder, whose module names could hide others'.
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(here.parents[1]), *(p for p in sys.path if Path(p).resolve() != here)]
    from holistic_consistency.errors import HolisticConsistencyError

    say("progress", fraction=0.0, message="Starting the engine")
    try:
        run(Path(sys.argv[1]))
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, HolisticConsistencyError):
            message = str(error)
        elif isinstance(error, ImportError):
            message = (
                f"The Python at {sys.executable} can't import {error.name or error}. Install it "
                "there, or choose a Python in which Holistic Consistency is installed."
            )
        else:
            message = f"The engine failed to start ({type(error).__name__}: {error})."
        say("failed", message=message)
        return 1
    say("done")
    return 0


if __name__ == "__main__":
    sys.exit(main())
