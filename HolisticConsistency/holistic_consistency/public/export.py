"""The `export` job."""

from collections.abc import Iterable

from holistic_consistency import arguments
from holistic_consistency.arguments import PathLike, optional
from holistic_consistency.errors import InputError
from holistic_consistency.exporting.export import export_folder
from holistic_consistency.exporting.formats import FORMATS
from holistic_consistency.exporting.selection import OPTIONAL_GROUPS
from holistic_consistency.exporting.tables import ExportedCase
from holistic_consistency.inference.progress import Progress


def export(
    results: PathLike,
    *,
    out: PathLike,
    format: str = "nifti",
    include: Iterable[str] | None = None,
    scans: PathLike | None = None,
    progress: Progress | None = None,
) -> list[ExportedCase]:
    """Write the accepted masks and the decision log to `out`, and say what became of each case.

    `format` is "nifti", "seg.nrrd", "dicom-seg" or "nnunet". `include` adds "rejected",
    "unreviewed" or "disputed" cases. `scans` is where the scans are now, if they have moved and the
    format needs them. A case that can't be exported has an `error`, and stops no other.
    """
    groups = arguments.names("include", include) or ()
    if unknown := set(groups) - set(OPTIONAL_GROUPS):
        raise InputError(
            f"An export can include {', '.join(OPTIONAL_GROUPS)}, not {min(unknown)!r}."
        )
    return export_folder(
        arguments.path("results", results),
        arguments.path("out", out),
        format=arguments.choice("format", format, FORMATS),
        include=groups,
        scans=optional(arguments.path, "scans", scans),
        progress=arguments.progress(progress),
    )
