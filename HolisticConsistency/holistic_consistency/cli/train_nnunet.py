"""The `train-nnunet` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from holistic_consistency.cli.terminal import console
from holistic_consistency.training.nnunet.options import NnunetOptions

_NNUNET_DEFAULT = NnunetOptions()


def train_nnunet(
    dataset: Annotated[
        str,
        Argument(
            metavar="DATASET", help="A data set in nnUNet_preprocessed: its folder, name or number."
        ),
    ],
    out: Annotated[
        Path,
        Option(metavar="DIR", help="In place of nnUNet_results. New, empty, or from this command."),
    ],
    members: Annotated[
        int, Option(metavar="N", help="How many models to train.")
    ] = _NNUNET_DEFAULT.members,
    seed: Annotated[
        int, Option(metavar="N", help="The first member's seed. The others count up from it.")
    ] = _NNUNET_DEFAULT.seed,
    configuration: Annotated[
        str, Option(metavar="NAME", help="Such as 2d.")
    ] = _NNUNET_DEFAULT.configuration,
    plans: Annotated[
        str, Option(metavar="NAME", help="The plans' name, as nnU-Net's -p.")
    ] = _NNUNET_DEFAULT.plans,
    trainer: Annotated[
        str, Option(metavar="NAME", help="The trainer, as nnU-Net's -tr.")
    ] = _NNUNET_DEFAULT.trainer,
    epochs: Annotated[
        int | None, Option(metavar="N", help="By default, the trainer's own.")
    ] = None,
    steps_per_epoch: Annotated[
        int | None, Option(metavar="N", help="By default, the trainer's own.")
    ] = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda|mps", help="auto takes CUDA if there is one.")
    ] = _NNUNET_DEFAULT.device,
    python: Annotated[
        str | None,
        Option(metavar="PATH", help="The Python that has nnunetv2, if it is not this one."),
    ] = None,
) -> None:
    """Train a deep ensemble with nnU-Net itself.

    Every member gets all cases and its own seed. After an interruption, the same command goes on
    from nnU-Net's last checkpoint.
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
