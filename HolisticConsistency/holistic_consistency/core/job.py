"""One case to score, as a worker or a machine of a cluster is given it. It needs no torch."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from holistic_consistency.core.files import read_json, write_json
from holistic_consistency.core.records import from_fields
from holistic_consistency.core.settings import ScanInput, Settings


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
        """Store it as JSON, for a worker to `read`."""
        write_json(path, self.to_json())

    @classmethod
    def read(cls, path: Path) -> "Job":
        """Raises StorageError if the file is missing or damaged."""
        return cls.from_json(read_json(path))

    def to_json(self) -> dict[str, Any]:
        """Only JSON's types, with paths as text."""
        paths = {
            "images": [str(image) for image in self.case.images],
            "mask": self.case.mask and str(self.case.mask),
        }
        return asdict(self) | {"case": asdict(self.case) | paths, "out": str(self.out)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Job":
        """The inverse of `to_json`."""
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
