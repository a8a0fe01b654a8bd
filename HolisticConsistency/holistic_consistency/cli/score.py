"""The `score` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.calibrate import print_cohort_cautions
from holistic_consistency.cli.review import print_review_command
from holistic_consistency.cli.terminal import comma_list, console, progress_bar, switches

if TYPE_CHECKING:
    from holistic_consistency.core.settings import ScanInput, Settings


def score(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...",
            help="An image, a DICOM folder, a folder of either, or a CSV with the columns case "
            "and image.",
        ),
    ],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help=options.MODEL_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The result folder.")],
    masks: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Judge these masks, not the model's: a file, or a folder of files named like "
            "the cases.",
        ),
    ] = None,
    mask_source: options.MaskSource = None,
    calibration: options.Calibration = None,
    members: options.Members = None,
    device: options.Device = "auto",
    exact: options.Exact = False,
    mirror: Annotated[
        bool, typer.Option(help="Average over the flips that the model allows, as nnU-Net does.")
    ] = True,
    dropout_runs: options.DropoutRuns = 0,
    orientation: Annotated[
        str | None,
        typer.Option(
            metavar="RAS",
            help="How the model's training scans were stored. By default it is found.",
        ),
    ] = None,
    structures: Annotated[
        str | None, typer.Option(metavar="liver,spleen", help="Score only these structures.")
    ] = None,
    target: Annotated[
        str,
        typer.Option(
            metavar="ensemble|first", help="Score the ensemble's mask, or the first model's."
        ),
    ] = "ensemble",
    ensemble_kind: options.EnsembleKind = None,
    copy_scans: Annotated[
        bool, typer.Option("--copy-scans", help="Keep each scan in the result folder.")
    ] = False,
    save_confidence: Annotated[
        bool,
        typer.Option(
            "--save-confidence",
            help="For `evaluate`: save confidence and entropy maps, and score the flips too.",
        ),
    ] = False,
    allow_code: options.AllowCode = False,
    force: options.Force = False,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Score on this Dask scheduler's workers, as in tcp://host:8786."
        ),
    ] = None,
) -> None:
    """Segment and score scans, and rank the most doubtful first.

    Run it again to resume. A finished case is skipped unless its scan, the model or an option has
    changed.
    """
    from holistic_consistency.core.settings import Settings
    from holistic_consistency.engine.inputs.finding import find_cases

    settings = Settings(
        members=comma_list(members),
        device=device,
        exact=exact,
        mirror=mirror,
        dropout_runs=dropout_runs,
        orientation=orientation,
        structures=comma_list(structures),
        target=target,
        ensemble_kind=ensemble_kind,
        copy_scans=copy_scans,
        allow_code=allow_code,
        save_confidence=save_confidence,
        calibration=calibration,
        mask_source=mask_source,
    )
    cases = find_cases(inputs, masks)
    status = score_and_print(cases, model, out, settings, force, scheduler)
    print_review_command(out)
    raise typer.Exit(status)


def score_and_print(
    cases: Sequence["ScanInput"],
    model: str,
    out: Path,
    settings: "Settings",
    force: bool = False,
    scheduler: str | None = None,
) -> int:
    """Returns the exit status."""
    from holistic_consistency.cli.ranking import print_ranking
    from holistic_consistency.engine.cohort.scoring import score_cohort
    from holistic_consistency.models.reference import ModelReference
    from holistic_consistency.results.record import FAILED
    from holistic_consistency.results.report.cohort import REPORT

    with progress_bar() as progress:
        scored = score_cohort(
            cases,
            ModelReference.parse(model),
            out,
            settings,
            progress=progress,
            # A new console each time, which writes above the bar.
            tell=lambda line: console().print(line),
            force=force,
            scheduler=scheduler,
            debug=switches.debug,
        )
    print_ranking(scored.entries)
    for caution in scored.cautions:
        console(errors=True).print(f"Warning: {caution}")
    print_cohort_cautions(out)
    console().print(f"Report: {(out / REPORT).resolve()}")
    return int(any(entry.status == FAILED for entry in scored.entries))
