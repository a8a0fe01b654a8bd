"""The `evaluate` and `compare` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

import holistic_consistency as hc
from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import (
    comma_list,
    console,
    print_failures,
    print_warnings,
    progress_bar,
)
from holistic_consistency.core.settings import (
    CONSENSUS_METHOD,
    MIN_GROUP,
    NSD_TOLERANCE_MM,
    STABILITY_SEED,
    SafetyTarget,
)

_NAMES_LISTED = 5


def evaluate(
    results: options.Results,
    truth: Annotated[Path, typer.Option(metavar="FOLDER", help=options.TRUTH_HELP)],
    tolerance: Annotated[
        float, typer.Option(metavar="MM", help="Surface Dice (NSD) counts what is this near.")
    ] = NSD_TOLERANCE_MM,
    consensus: Annotated[
        str, typer.Option(metavar="majority|staple", help="How several raters give one truth.")
    ] = CONSENSUS_METHOD,
    min_dice: Annotated[
        float, typer.Option(metavar="DICE", help="For suggestions: a lower Dice is a failure.")
    ] = SafetyTarget.min_dice,
) -> None:
    """Measure on true masks how well each score finds bad ones.

    This writes evaluation.html and evaluation.json into DIR. No network runs.
    """
    from holistic_consistency.analysis.evaluation.report import REPORT

    with progress_bar() as progress:
        evaluation = hc.evaluate(
            results,
            truth=truth,
            tolerance=tolerance,
            consensus=consensus,
            min_dice=min_dice,
            progress=progress,
        )
    _print_figures(evaluation)
    print_warnings(evaluation["warnings"])
    if warned := [case for case in evaluation["cases"] if case["warnings"]]:
        first = f"{warned[0]['case']}: {warned[0]['warnings'][0]}"
        errors = console(errors=True)
        errors.print(f"Warning on the truth of {len(warned)} of the cases, such as {first}")
    status = print_failures(evaluation["left_out"]["failed"])
    console().print(f"Report: {(results / REPORT).resolve()}")
    raise typer.Exit(status)


def _print_figures(evaluation: dict[str, Any]) -> None:
    from holistic_consistency.analysis.evaluation import wording

    output = console()
    for sentence in wording.summary(evaluation):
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
    ] = MIN_GROUP,
    seed: Annotated[
        int, typer.Option(metavar="N", help="For the random test sets that measure stability.")
    ] = STABILITY_SEED,
) -> None:
    """Rank several models on one test set.

    The report shows whether a lead could be chance, how each subgroup fares, and whether
    the test set is large enough. Run `evaluate` on each result folder first.
    """
    from holistic_consistency.analysis.comparison.report import REPORT

    with progress_bar() as progress:
        compared = hc.compare(
            folders,
            out=out,
            metadata=metadata,
            by=comma_list(by),
            structures=comma_list(structures),
            min_group=min_group,
            seed=seed,
            progress=progress,
        )
    for line in compared.summary:
        console().print(line, soft_wrap=False)
    print_warnings(compared.warnings)
    console().print(f"Report: {(out / REPORT).resolve()}")
