"""The `export` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import holistic_consistency as hc
from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import comma_list, console, print_failures, progress_bar
from holistic_consistency.core.settings import EXPORT_FORMAT


def export(
    results: options.Results,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the masks go.")],
    format: Annotated[
        str,
        typer.Option(
            metavar="nifti|seg.nrrd|dicom-seg|nnunet",
            help="dicom-seg is for DICOM scans. nnunet is a training set, with the scans.",
        ),
    ] = EXPORT_FORMAT,
    include: Annotated[
        str | None,
        typer.Option(
            metavar="rejected,unreviewed,disputed", help="Export these besides the accepted."
        ),
    ] = None,
    scans: options.Scans = None,
) -> None:
    """Write the accepted masks and the decision log.

    Each mask has its reviewer's edits, and lies on its scan's grid.
    """
    from holistic_consistency.results.export.folder import CASES_TABLE, DECISION_LOG
    from holistic_consistency.results.export.selection import OPTIONAL_GROUPS
    from holistic_consistency.results.wording import counted

    groups = comma_list(include)
    with progress_bar() as progress:
        rows = hc.export(
            results, out=out, format=format, include=groups, scans=scans, progress=progress
        )
    output = console()
    masks, edited = sum(bool(row.file) for row in rows), sum(row.edited for row in rows)
    output.print(f"Exported {counted(masks, 'mask')} ({edited} with edits) to {out.resolve()}")
    if masks and format == "dicom-seg":
        output.print("These files carry each patient's identity, as the scans do.")
    if left_out := Counter(row.status for row in rows if not row.file and not row.error):
        counts = ", ".join(f"{count} {status}" for status, count in left_out.items())
        optional = ",".join(status for status in OPTIONAL_GROUPS if status in left_out)
        output.print(
            f"Left out: {counts}." + f" To add them: --include {optional}" * bool(optional)
        )
    output.print(f"{CASES_TABLE} lists every case, and {DECISION_LOG} every decision.")
    raise typer.Exit(print_failures({row.case: row.error for row in rows if row.error}))
