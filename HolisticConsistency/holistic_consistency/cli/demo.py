"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.score import score_and_print
from holistic_consistency.demo.files import MODEL_NAME


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The result folder.")] = Path(
        "demo-results"
    ),
    device: options.Device = "auto",
    exact: options.Exact = False,
    dropout_runs: options.DropoutRuns = 0,
) -> None:
    """Score two bundled MRI crops, and simulated bad copies of them, with the bundled model."""
    from holistic_consistency.demo.cohort import write_demo_scans
    from holistic_consistency.inference.inputs import find_cases
    from holistic_consistency.inference.settings import Settings
    from holistic_consistency.results.files import explained_write_errors

    settings = Settings(device=device, exact=exact, dropout_runs=dropout_runs)
    with explained_write_errors(out):
        (out / "scans").mkdir(parents=True, exist_ok=True)
        scans = write_demo_scans(out / "scans")
    raise typer.Exit(score_and_print(find_cases(scans), MODEL_NAME, out, settings))
