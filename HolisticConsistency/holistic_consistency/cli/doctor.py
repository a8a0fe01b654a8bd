"""The `doctor` command."""

import importlib.metadata
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import console

if TYPE_CHECKING:
    from holistic_consistency.install.probing import Problem


def doctor(
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help=f"Also load this. {options.MODEL_HELP}"),
    ] = None,
) -> None:
    """Check this installation. What it prints names no patient, scan or folder.

    Exit status: 0 all is well, 1 scoring works but something else doesn't, 2 scoring can't work.
    """
    from holistic_consistency.engine.doctor import Doctor

    rendering, problems = _browser_rendering()
    findings = Doctor(model=model, host={"Rendering": rendering}, host_problems=problems).wait()
    console().print(findings.text)
    raise typer.Exit(findings.status)


def _browser_rendering() -> tuple[str, list["Problem"]]:
    from holistic_consistency.install.probing import Problem
    from holistic_consistency.serve.browser.renderer import WINDOW_VARIABLE, working_renderer

    try:
        version = f"trame-slicer {importlib.metadata.version('trame-slicer')}"
    except importlib.metadata.PackageNotFoundError:
        return 'no browser review; `pip install "holistic-consistency[web]"` adds it', []
    variables = working_renderer()
    if variables is not None:
        how = "in software (OSMesa)" if WINDOW_VARIABLE in variables else "with OpenGL"
        return f"the browser review can draw, {how}; {version}", []
    remedy = "Install a graphics driver with OpenGL 3.2, or Mesa."
    if sys.platform == "linux":
        remedy = "Install libosmesa6 (Debian, Ubuntu) or mesa-libOSMesa (Fedora, RHEL)."
    cause = "This machine can't draw the slice views of the browser review."
    return f"the browser review can't draw; {version}", [Problem(cause, remedy, blocks=False)]
