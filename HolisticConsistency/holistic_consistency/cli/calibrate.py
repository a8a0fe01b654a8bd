"""The `audit`, `calibrate` and `estimate` commands."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

import holistic_consistency as hc
from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import console, print_failures, print_warnings, progress_bar
from holistic_consistency.core.settings import SafetyTarget


def audit(
    results: options.Results,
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
    from holistic_consistency.results.wording import counted

    notes: list[str] = []
    by_reason = defaultdict(list)
    for case in hc.audit(results, size=size, seed=seed, on_note=notes.append):
        by_reason[case.notes or "It is corrected in full."].append(case.case)
    output, (heading, *next_steps) = console(), notes
    output.print(f"{heading}\n")
    for reason, names in by_reason.items():
        output.print(f"{reason} ({counted(len(names), 'case')})")
        output.print(f"{', '.join(names)}\n", soft_wrap=False)
    for line in next_steps:
        output.print(line)


def calibrate(
    results: options.Results,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The calibration to write, as JSON.")],
    truth: Annotated[Path | None, typer.Option(metavar="FOLDER", help=options.TRUTH_HELP)] = None,
    audit: Annotated[
        bool, typer.Option("--audit", help="In place of --truth: the corrected audit sample.")
    ] = False,
    min_dice: Annotated[
        float, typer.Option(metavar="DICE", help="A case with a lower Dice is a failure.")
    ] = SafetyTarget.min_dice,
    max_failures: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of likely fine cases that may fail.")
    ] = SafetyTarget.max_failures,
    confidence: Annotated[
        float, typer.Option(metavar="LEVEL", help="How sure that guarantee must be.")
    ] = SafetyTarget.confidence,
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
    with progress_bar() as progress:
        calibrated = hc.calibrate(
            results,
            out=out,
            truth=truth,
            audit=audit,
            min_dice=min_dice,
            max_failures=max_failures,
            confidence=confidence,
            settle=settle,
            mask_source=mask_source,
            name=name,
            progress=progress,
        )
    output = console()
    for line in calibrated.summary:
        output.print(line)
    print_warnings(calibrated.warnings)
    status = print_failures(calibrated.failed)
    output.print(f"Calibration: {out.resolve()}")
    output.print("Give it as --calibration to `score`, or to `estimate` for a result folder.")
    raise typer.Exit(status)


def estimate(
    results: options.Results,
    calibration: Annotated[
        str, typer.Option(metavar="FILE", help="From `calibrate`. 'none' removes the estimates.")
    ],
    mask_source: options.MaskSource = None,
) -> None:
    """Add an estimated Dice to each case of a result folder.

    No network runs, and masks and decisions stay.
    """
    from holistic_consistency.cli.ranking import print_scored

    warnings: list[str] = []
    cases = hc.estimate(
        results, calibration=calibration, mask_source=mask_source, on_warning=warnings.append
    )
    print_scored(cases, warnings, results)
