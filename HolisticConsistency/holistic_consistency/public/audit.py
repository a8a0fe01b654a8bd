"""The `audit` job."""

from dataclasses import dataclass

from holistic_consistency import arguments
from holistic_consistency.arguments import PathLike, optional
from holistic_consistency.calibration.calibrate import audit_sample
from holistic_consistency.results.audit import read_corrections


@dataclass(frozen=True, kw_only=True)
class AuditCase:
    """A case of the audit sample. `notes` says why it doesn't yet count as corrected in full."""

    case: str
    corrected: bool
    notes: str


def audit(
    results: PathLike, *, size: int | None = None, seed: int | None = None
) -> list[AuditCase]:
    """Draw a random sample of `size` cases to correct in full, or enlarge the folder's to that.

    With no `size` this only returns the sample, and raises if there is none. A sample is never
    redrawn or made smaller. `seed` is for the first draw, and by default 0.
    """
    folder = arguments.path("results", results)
    audit_sample(
        folder,
        optional(arguments.whole_number, "size", size),
        optional(arguments.whole_number, "seed", seed),
    )
    return [
        AuditCase(case=item.name, corrected=item.why_not is None, notes=item.why_not or "")
        for item in read_corrections(folder)
    ]
