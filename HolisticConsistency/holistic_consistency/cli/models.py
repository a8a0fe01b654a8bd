"""The `models` and `inspect` commands."""

import os
from typing import Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import (
    PlainCommand,
    comma_list,
    console,
    print_warnings,
    progress_bar,
)
from holistic_consistency.core.errors import InputError

models = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(metavar="NAME", help="What --model calls it, as in liver-v2.")]


@models.callback(invoke_without_command=True)
def list_named(context: typer.Context) -> None:
    """List, add or remove named models, which --model takes.

    Without a command, this lists them.
    """
    if context.invoked_subcommand:
        return
    from holistic_consistency.models.named.store import list_models
    from holistic_consistency.models.named.transfer import size_in_words

    output, (found, problems) = console(), list_models()
    for model in found:
        output.print(f"{model.name}  ({size_in_words(model.size)}, added {model.added[:10]})")
        output.print(f"    from {model.source}\n    in   {model.path}")
    print_warnings(problems)
    if not found:
        output.print("No models yet. Add one with `holistic-consistency models add NAME SOURCE`.")


@models.command(cls=PlainCommand)
def add(
    name: Name,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A model's folder, zip or checkpoint, or a URL.")
    ],
    sha256: Annotated[
        str | None, typer.Option(metavar="CHECKSUM", help="The file's SHA-256. A URL needs it.")
    ] = None,
    configuration: Annotated[
        str | None,
        typer.Option(metavar="3d_fullres", help="Which model to take, if SOURCE holds several."),
    ] = None,
) -> None:
    """Copy a model into your data folder, under a name."""
    from holistic_consistency.models.named.adding import add_model
    from holistic_consistency.models.named.store import PREFIX
    from holistic_consistency.models.named.transfer import size_in_words

    with progress_bar() as progress:
        added = add_model(
            name, source, sha256=sha256, configuration=configuration, progress=progress
        )
    output, model = console(), added.model
    output.print(f"{model.name} ({size_in_words(model.size)}) is in {model.path}")
    for note in added.notes:
        output.print(note)
    output.print(f"Use it with --model {PREFIX if os.path.lexists(name) else ''}{model.name}")


@models.command(cls=PlainCommand)
def remove(name: Name) -> None:
    """Delete a named model's copy. What it was added from is left alone."""
    from holistic_consistency.models.named.store import PREFIX, remove_model

    name = name.removeprefix(PREFIX)
    remove_model(name)
    console().print(f"Removed {name}.")


def inspect(
    folder: Annotated[str | None, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)] = None,
    model: Annotated[str | None, typer.Option(hidden=True)] = None,
    members: options.Members = None,
    allow_code: options.AllowCode = False,
) -> None:
    """Show a model's structures, members and usable heads."""
    named = folder or model
    if not named:
        raise InputError("Name the model to inspect: a name, a folder, or 'demo'.")
    from holistic_consistency.core.settings import Settings
    from holistic_consistency.engine.predict.opening import open_ensemble
    from holistic_consistency.models.reference import ModelReference

    settings = Settings(members=comma_list(members), device="cpu", allow_code=allow_code)
    ensemble = open_ensemble(ModelReference.parse(named), settings)
    output = console()
    for title, lines in ensemble.facts():
        for index, line in enumerate(lines):
            output.print(f"{'' if index else title:<13}{line}")
