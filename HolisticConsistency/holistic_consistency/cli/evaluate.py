"""The `evaluate` and `compare` commands."""

from pathlib import Path
from typing import Annotated

import typer

from holistic_consistency.cli.terminal import comma_list, console, progress_bar

_NAMES_LISTED = 5


def evaluate(
    results: Annotated[Path, typer.Argument(metavar="DIR", help="The result folder.")],
    truth: Annotated[
        Path,
        typer.Option(
            metavar="FOLDER", help="A mask named like each case, or a subfolder for each rater."
        ),
    ],
    tolerance: Annotated[
        float, typer.Option(metavar="MM", help="Surface Dice (NSD) counts what is this near.")
    ] = 2.0,
    consensus: Annotated[
        str, typer.Option(metavar="majority|staple", help="How several raters give one truth.")
    ] = "majority",
    min_dice: Annotated[
        float, typer.Option(metavar="DICE", help="For suggestions: a lower Dice is a failure.")
    ] = 0.8,
) -> None:
    """Measure on true masks how well each score finds bad ones.

    This writes evaluation.html and evaluation.json into DIR. No network runs.
    """
    from holistic_consistency.analysis.evaluation import wording
    from holistic_consistency.analysis.evaluation.report import REPORT
    from holistic_consistency.analysis.evaluation.wording import summary
    from holistic_consistency.api import evaluate as run

    with progress_bar() as progress:
        evaluation = run(
            results,
            truth=truth,
            tolerance=tolerance,
            consensus=consensus,
            min_dice=min_dice,
            progress=progress,
        )
    output, errors = console(), console(errors=True)
    for sentence in summary(evaluation):
        output.print(f"{sentence}\n", soft_wrap=False)
    gaps = evaluation["differences"][evaluation["lead"]]
    lead = wording.score_title(evaluation["lead"])
    heading = f"Spearman with {wording.dice_name(evaluation)}"
    output.print(f"{'':27}{heading:22} {lead} minus this")
    for name in wording.shown_scores(evaluation):
        figure = wording.with_interval(evaluation["scores"][name]["spearman"], "spearman")
        gap = wording.with_interval(gaps[name]["spearman"], "gap") if name in gaps else ""
        output.print(f"{wording.score_title(name):26} {figure:22} {gap}".rstrip())
    output.print()
    for name, mean in (evaluation["calibration"] | evaluation["agreement"]).items():
        output.print(f"{wording.MEAN_TITLES[name]:26} {wording.with_interval(mean, name)}")
    for reason, names in evaluation["left_out"].items():
        if names:
            listed = ", ".join(list(names)[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED)
            output.print(f"Left out. {wording.LEFT_OUT_TITLES[reason]} ({len(names)}): {listed}")
    for warning in evaluation["warnings"]:
        errors.print(f"Warning: {warning}")
    if warned := [case for case in evaluation["cases"] if case["warnings"]]:
        first = f"{warned[0]['case']}: {warned[0]['warnings'][0]}"
        errors.print(f"Warning on the truth of {len(warned)} of the cases, such as {first}")
    for case, reason in evaluation["left_out"]["failed"].items():
        errors.print(f"Failed, {case}: {reason}")
    output.print(f"Report: {(results / REPORT).resolve()}")
    raise typer.Exit(int(bool(evaluation["left_out"]["failed"])))


def compare(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOLDER...",
            help="For each model, an evaluated result folder or a folder with dsc.csv or nsd.csv. "
            "Or one folder of those.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report and its tables go.")],
    metadata: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="A row for each case: age, sex, scanner, site and so on."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="age,sex", help="The columns to make subgroups of. By default, all."),
    ] = None,
    structures: Annotated[
        str | None, typer.Option(metavar="liver,spleen", help="Compare on these structures alone.")
    ] = None,
    min_group: Annotated[
        int, typer.Option(metavar="N", help="Groups with fewer subjects are not tested.")
    ] = 5,
    seed: Annotated[
        int, typer.Option(metavar="N", help="For the random test sets that measure stability.")
    ] = 0,
) -> None:
    """Rank several models on one test set.

    The report shows whether a lead could be chance, how each group of patients fares, and whether
    the test set is large enough. Run `evaluate` on each result folder first.
    """
    from holistic_consistency.analysis.comparison.compare import compare_folders
    from holistic_consistency.analysis.comparison.report import REPORT, headlines

    with progress_bar() as progress:
        found = compare_folders(
            folders,
            out=out,
            metadata=metadata,
            by=comma_list(by),
            structures=comma_list(structures),
            min_group=min_group,
            seed=seed,
            progress=progress,
        )
    for line in headlines(found):
        console().print(line, soft_wrap=False)
    for caution in found.cautions:
        console(errors=True).print(f"Warning: {caution}")
    console().print(f"Report: {(out / REPORT).resolve()}")
