"""The `train-nnunet` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from holistic_consistency.cli.terminal import console
from holistic_consistency.training.nnunet.options import NnunetOptions

_DEFAULT = NnunetOptions()


def train_nnunet(
    dataset: Annotated[
        str, Argument(help="A data set in nnUNet_preprocessed: its folder, name or number.")
    ],
    out: Annotated[Path, Option(help="The results folder. New, empty, or from this command.")],
    members: Annotated[int, Option(help="How many models to train.")] = _DEFAULT.members,
    seed: Annotated[
        int, Option(help="The first member's seed. The others count up from it.")
    ] = _DEFAULT.seed,
    configuration: Annotated[str, Option(help="Such as 2d.")] = _DEFAULT.configuration,
    plans: Annotated[str, Option(help="The plans' name, as nnU-Net's -p.")] = _DEFAULT.plans,
    trainer: Annotated[str, Option(help="The trainer, as nnU-Net's -tr.")] = _DEFAULT.trainer,
    epochs: Annotated[int | None, Option(help="By default, the trainer's own.")] = None,
    steps_per_epoch: Annotated[int | None, Option(help="By default, the trainer's own.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = _DEFAULT.device,
    python: Annotated[
        str | None, Option(help="The Python that has nnunetv2, if it is not this one.")
    ] = None,
) -> None:
    """Train a deep ensemble with nnU-Net itself: the same cases, different seeds.

    After an interruption, the same command goes on from nnU-Net's last checkpoint.
    """
    options = NnunetOptions(
        members=members,
        seed=seed,
        configuration=configuration,
        plans=plans,
        trainer=trainer,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        device=device,
        python=python,
    )

    from holistic_consistency.training.nnunet.deep_ensemble import train_with_nnunet

    model = train_with_nnunet(dataset, out, options, console().print)
    console().print(f"The model is in {model}. Give that folder to `score` as --model.")
