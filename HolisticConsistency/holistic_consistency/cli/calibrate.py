"""The `audit`, `calibrate` and `estimate` commands."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import console, progress_bar

Results = Annotated[Path, typer.Argument(metavar="DIR", help="The result folder.")]


def calibrate(
    results: Results,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The calibration to write, as JSON.")],
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="A mask named like each case, or a subfolder for each rater."
        ),
    ] = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="In place of --truth: the corrected audit sample.")
    ] = False,
    min_dice: Annotated[
        float, typer.Option(metavar="DICE", help="A case with a lower Dice is a failure.")
    ] = 0.8,
    max_failures: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of likely fine cases that may fail.")
    ] = 0.05,
    confidence: Annotated[
        float, typer.Option(metavar="LEVEL", help="How sure that guarantee must be.")
    ] = 0.95,
    settle: Annotated[
        bool,
        typer.Option("--settle", help="If the cases can't guarantee that, take what they can."),
    ] = False,
    mask_source: options.MaskSource = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The name that reviewers see.")
    ] = None,
) -> None:
    """Learn from labelled cases to estimate Dice.

    It takes 30 or more cases, with --truth or --audit. It also looks for a threshold above which
    few enough cases fail, and only those above it are called likely fine.
    """
    from holistic_consistency.analysis.calibration.calibrate import fit_calibration
    from holistic_consistency.analysis.calibration.wording import summary
    from holistic_consistency.results.estimates.calibration import SafetyTarget

    with progress_bar() as progress:
        done = fit_calibration(
            results,
            out,
            truth=truth,
            audit=audit,
            need=SafetyTarget(min_dice, max_failures, confidence),
            settle=settle,
            mask_source=mask_source,
            name=name,
            progress=progress,
        )
    output, errors = console(), console(errors=True)
    for line in summary(done):
        output.print(line)
    for note in done.labels.notes:
        errors.print(f"Warning: {note}")
    for case, reason in done.labels.failed.items():
        errors.print(f"Failed, {case}: {reason}")
    output.print(f"Calibration: {out.resolve()}")
    output.print("Give it as --calibration to `score`, or to `estimate` for a scored folder.")
    raise typer.Exit(int(bool(done.labels.failed)))


def estimate(
    results: Results,
    calibration: Annotated[
        str, typer.Option(metavar="FILE", help="From `calibrate`. 'none' removes the estimates.")
    ],
    mask_source: options.MaskSource = None,
) -> None:
    """Add an estimated Dice to each case of a result folder.

    No network runs, and masks and decisions stay.
    """
    from holistic_consistency.analysis.calibration.calibrate import estimate_folder
    from holistic_consistency.cli.ranking import print_ranking
    from holistic_consistency.results.report.cohort import REPORT

    print_ranking(estimate_folder(results, calibration, mask_source))
    print_cohort_cautions(results)
    console().print(f"Report: {(results / REPORT).resolve()}")


def print_cohort_cautions(results: Path) -> None:
    from holistic_consistency.results.estimates.coverage import cohort_cautions

    for caution in cohort_cautions(results):
        console(errors=True).print(f"Warning: {caution}")


def audit(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")],
    size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Draw N cases, or enlarge the sample to N. A calibration needs 30."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="For the first draw. By default 0.")
    ] = None,
) -> None:
    """Draw a random sample of cases to correct and calibrate on.

    Correct the sample in `review`, then run `calibrate --audit`. Without --size, this shows what is
    left to do.
    """
    from holistic_consistency.analysis.calibration.calibrate import audit_sample
    from holistic_consistency.results.audit import read_corrections
    from holistic_consistency.results.wording import counted
    from holistic_consistency.review.audit_progress import AuditProgress
    from holistic_consistency.review.listing import Listing

    drawn, rows = audit_sample(folder, size, seed), Listing(folder, "").rows
    output, progress = console(), AuditProgress.of(folder, drawn, rows)
    output.print(f"Audit sample, drawn with seed {drawn.seed}: {progress.text}.\n")
    by_reason = defaultdict(list)
    for correction in read_corrections(folder):
        by_reason[correction.why_not or "It is corrected in full."].append(correction.name)
    for reason, names in by_reason.items():
        output.print(f"{reason} ({counted(len(names), 'case')})")
        output.print(f"{', '.join(names)}\n", soft_wrap=False)
    if not progress.is_complete:
        output.print("Open the folder with `review`, or in Slicer.")
    output.print(progress.next_step)
