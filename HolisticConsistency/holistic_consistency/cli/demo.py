"""The `demo` command."""

import signal
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.review import Open, Port, print_review_command
from holistic_consistency.cli.score import score_and_print
from holistic_consistency.cli.terminal import console
from holistic_consistency.core.child_process import ChildProcess
from holistic_consistency.demo.files import MODEL_NAME


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The result folder.")] = Path(
        "demo-results"
    ),
    device: options.Device = "auto",
    exact: options.Exact = False,
    dropout_runs: options.DropoutRuns = 0,
    calibration: options.Calibration = None,
    force: options.Force = False,
    review: Annotated[bool, typer.Option(help="At a terminal, end by opening the review.")] = True,
    port: Port = 0,
    open_browser: Open = True,
) -> None:
    """Try it on bundled scans, with the bundled model.

    This scores two MRI crops and four copies with simulated faults, then opens the review.
    Where the review can't run, it opens the report.
    """
    from holistic_consistency.core.files import explained_write_errors
    from holistic_consistency.core.settings import Settings
    from holistic_consistency.demo.cohort import write_demo_scans

    settings = Settings(
        device=device, exact=exact, dropout_runs=dropout_runs, calibration=calibration
    )
    with explained_write_errors(out):
        (out / "scans").mkdir(parents=True, exist_ok=True)
        scans = write_demo_scans(out / "scans")
    status = score_and_print(scans, MODEL_NAME, out, settings, force)
    if review and sys.stdin.isatty() and sys.stdout.isatty():
        _show(out, port, open_browser)
    else:
        print_review_command(out)
    raise typer.Exit(status)


def _show(out: Path, port: int, open_browser: bool) -> None:
    from holistic_consistency.results.report.cohort import REPORT
    from holistic_consistency.serve.browser.launch import has_desktop, is_installed

    if not is_installed():
        console().print("The browser review is not installed. The report shows the same results.")
    elif _review(out, port, open_browser):
        return
    else:
        console().print("The review could not run. The scores and the report are complete.")
    if open_browser and has_desktop():
        webbrowser.open((out / REPORT).resolve().as_uri())


def _review(out: Path, port: int, open_browser: bool) -> bool:
    """Whether it ran. In its own process, so that nothing that goes wrong there fails the demo."""
    command = [sys.executable, "-m", "holistic_consistency", "review", str(out.absolute())]
    command += ["--port", str(port), "--open" if open_browser else "--no-open"]
    console().print("Starting the review.")
    process = ChildProcess(command, output="terminal")
    # The review saves before it ends, so these are passed on, and it is waited for.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: process.ask_to_end())
    return process.wait() in (0, -signal.SIGTERM)
