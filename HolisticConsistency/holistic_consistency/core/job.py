"""What Slicer and its worker process say to each other. Neither side needs torch for it.

The worker is started as `python <WORKER_SCRIPT> <job file>`, with a pipe as its standard input,
and ends when that pipe closes. For each job it prints one JSON object a line, among whatever else
its libraries print:

    {"event": "started", "pid": 123}      the interpreter's own ID, not its launcher's
    {"event": "progress", "fraction": 0.4, "message": "Model 1 of 3"}
    {"event": "working"}                  every few seconds, but only while it uses the processor
    {"event": "done"}                     the case's folder is complete
    {"event": "failed", "message": "...", "engine": false}    true if a package didn't load
    {"event": "gpu lost", "cause": "..."}                     it ends: give the job to a new one

An exit with none of the last three means that the worker died. After "done" or "failed", it may be
sent the next job file's path, as a line that holds a JSON string. It may also have ended by then:
it does when it has been idle for long, and after a failure that was not the input's.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from holistic_consistency.core.files import read_json, write_json
from holistic_consistency.core.records import from_fields
from holistic_consistency.core.settings import ScanInput, Settings

WORKER_SCRIPT = Path(__file__).parents[1] / "engine" / "worker.py"


@dataclass(frozen=True)
class Job:
    """Score `case` with `model` (a folder, or "demo") into the result folder `out`."""

    case: ScanInput
    model: str
    out: Path
    settings: Settings
    # Whether to renew the folder's worklist and report afterwards.
    sum_up: bool = True
    # The cause of each fatal GPU error that has ended an attempt at this case.
    gpu_losses: tuple[str, ...] = ()
    # The orientation that was found for the case's cohort, and from what: a `Choice`.
    found_orientation: tuple[str | None, str | None] | None = None

    def write(self, path: Path) -> None:
        write_json(path, self.to_json())

    @classmethod
    def read(cls, path: Path) -> "Job":
        return cls.from_json(read_json(path))

    def to_json(self) -> dict[str, Any]:
        paths = {
            "images": [str(image) for image in self.case.images],
            "mask": self.case.mask and str(self.case.mask),
        }
        return asdict(self) | {"case": asdict(self.case) | paths, "out": str(self.out)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Job":
        case = content["case"]
        paths = {
            "images": [Path(image) for image in case["images"]],
            "mask": case["mask"] and Path(case["mask"]),
        }
        return cls(
            from_fields(ScanInput, case | paths),
            content["model"],
            Path(content["out"]),
            from_fields(Settings, content["settings"]),
            content["sum_up"],
            tuple(content["gpu_losses"]),
            tuple(found) if (found := content["found_orientation"]) else None,
        )
