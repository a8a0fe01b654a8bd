"""The `inspect` command."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from holistic_consistency.cli import options
from holistic_consistency.cli.terminal import comma_list, console
from holistic_consistency.errors import InputError

if TYPE_CHECKING:
    from holistic_consistency.models.model import Model, Network


def inspect(
    folder: Annotated[str | None, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)] = None,
    model: Annotated[str | None, typer.Option(hidden=True)] = None,
    members: options.Members = None,
) -> None:
    """Show what a model is: its structures, members, usable heads and kind of ensemble."""
    named = folder or model
    if not named:
        raise InputError("Name the model to inspect: a folder, or 'demo'.")
    from holistic_consistency.models.loading import load_model

    output = console()
    for title, lines in _facts(load_model(named, members=comma_list(members))):
        for index, line in enumerate(lines):
            output.print(f"{'' if index else title:<13}{line}")


def _facts(model: "Model") -> Iterator[tuple[str, list[str]]]:
    steps = model.preprocessing
    yield "Model", [model.name, model.summary, str(model.path)]
    yield "Ensemble", [f"{model.ensemble} ({model.ensemble_reason})"]
    yield "Channels", [f"{c.name}, {c.normalization} normalisation" for c in steps.channels]
    yield "Spacing", [f"{_by(steps.spacing)} mm, in tiles of {_by(steps.patch_size)}"]
    stored = "not recorded: scans must be stored as in training, or give --orientation"
    yield "Orientation", [steps.orientation or stored]
    axes = ", ".join(str(axis) for axis in steps.mirror_axes)
    yield "Mirroring", [f"axes {axes}" if axes else "none"]
    structures = model.labelling.structures
    yield "Structures", [f"{'+'.join(map(str, s.labels)):<3} {s.name}" for s in structures]
    yield "Members", [_describe(network) for network in model.networks]
    yield "Warnings", list(model.warnings)


def _describe(network: "Network") -> str:
    from holistic_consistency.results.wording import counted

    text = f"{network.name}: {counted(len(network.heads), 'usable head')}"
    if network.heads:
        text += f" (stride {', '.join(_by(head.stride) for head in network.heads)})"
    if network.untrained_heads:
        strides = ", ".join(_by(head.stride) for head in network.untrained_heads)
        text += f"; {len(network.untrained_heads)} untrained and left out (stride {strides})"
    return text


def _by(sizes: Iterable[float]) -> str:
    return "x".join(f"{size:.4g}" for size in sizes)
