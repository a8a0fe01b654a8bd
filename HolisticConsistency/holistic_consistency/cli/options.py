"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

MODEL_HELP = (
    "A name from `models`; a folder, checkpoint or zip of nnU-Net v2, MONAI, Auto3DSeg or "
    "STU-Net; a folder with a model.json; totalsegmentator:TASK; masks:FOLDER; or demo."
)

TRUTH_HELP = "A mask named like each case, or a subfolder for each rater."

Results = Annotated[Path, typer.Argument(metavar="DIR", help="The result folder.")]
Scans = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Where the scans are, if they have moved.")
]
Anatomy = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Your own structures' anatomy, added to the built-in one."),
]
Members = Annotated[
    str | None,
    typer.Option(metavar="0,1", help="Use only these models of the ensemble (nnU-Net's folds)."),
]
EnsembleKind = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="'deep ensemble' or 'cross-validation', if the model's folder doesn't show which.",
    ),
]
AllowCode = Annotated[
    bool,
    typer.Option("--allow-code", help="Run the Python code that a model's files name or hold."),
]
Device = Annotated[
    str,
    typer.Option(
        metavar="auto|cpu|cuda|mps", help="auto takes the first that works: CUDA, MPS, CPU."
    ),
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Take no shortcut. Slower, and closest to nnU-Net's mask.")
]
Mirror = Annotated[
    bool, typer.Option(help="Average over the flips that the model allows, as nnU-Net does.")
]
Orientation = Annotated[
    str | None,
    typer.Option(
        metavar="RAS", help="How the model's training scans were stored. By default it is found."
    ),
]
Structures = Annotated[
    str | None, typer.Option(metavar="liver,spleen", help="Score only these structures.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Also score the cases that are finished and unchanged.")
]
DropoutRuns = Annotated[
    int,
    typer.Option(metavar="T", help="Also compute HC with dropout (HC_mc), from T runs such as 10."),
]
Calibration = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Estimate Dice with this file from `calibrate`. By default the model's own "
        "calibration.json is used if it fits; 'none' uses none.",
    ),
]
MaskSource = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What made the given masks. A calibration holds only for masks from the same source.",
    ),
]
Host = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS",
        help="Where to listen. Any but this machine's own needs --certificate or --proxy.",
    ),
]
Certificate = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Serve with TLS, by this PEM certificate.")
]
Key = Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")]
Proxy = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The https address at which a proxy offers this server."),
]
