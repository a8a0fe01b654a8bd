"""The `review` command."""

from pathlib import Path
from typing import Annotated

import typer

Port = Annotated[
    int,
    typer.Option(
        metavar="N", min=0, max=65535, show_default=False, help="By default, any free port."
    ),
]
Open = Annotated[bool, typer.Option("--open/--no-open", help="Open the review in your browser.")]


def review(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A result folder.")],
    port: Port = 0,
    open_browser: Open = True,
    scans: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the scans are, if they have moved.")
    ] = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. By default, this machine alone."),
    ] = "127.0.0.1",
) -> None:
    """Review and correct a result folder in a browser, the most doubtful case first."""
    from holistic_consistency.web.launch import serve

    # Unlike print, echo flushes: a script that reads the address from a pipe gets it at once.
    serve(folder, scans=scans, host=host, port=port, open_browser=open_browser, say=typer.echo)
