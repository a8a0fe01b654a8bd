"""A data set as nnUNetv2_plan_and_preprocess leaves it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from holistic_consistency.errors import InputError

_PREPARE = "Run nnUNetv2_plan_and_preprocess"


@dataclass(frozen=True)
class Preprocessed:
    folder: Path
    plans_file: Path
    plans_name: str
    # Each case's name, with its file of properties.
    cases: dict[str, Path]


def find_preprocessed(dataset: str, plans_name: str, configuration: str) -> Preprocessed:
    """`dataset` is a folder, or a name or number in nnUNet_preprocessed."""
    folder = _folder_of(dataset)
    file = folder / f"{plans_name}.json"
    try:
        plans = json.loads(file.read_bytes())
        name, stored_as, known = plans["dataset_name"], plans["plans_name"], plans["configurations"]
        if configuration not in known:
            raise InputError(
                f"{file} has no configuration {configuration}. Choose from {', '.join(known)}."
            )
        settings = dict(known[configuration])
        for _ in known:
            if parent := settings.pop("inherits_from", None):
                settings = known[parent] | settings
        data = folder / settings["data_identifier"]
    except OSError as error:
        raise InputError(
            f"{file} can't be read ({error.strerror}). {_PREPARE}, and give the data set's "
            "folder in nnUNet_preprocessed."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} holds no nnU-Net v2 plans ({error}). {_PREPARE}.") from error
    if name != folder.name:
        raise InputError(f"{file} was made for {name}, so nnU-Net needs its folder named so.")
    if settings.get("previous_stage"):
        raise InputError(
            f"{configuration} is a cascade's second stage, which needs cross-validated masks from "
            "the first. Choose another --configuration."
        )
    cases = {path.stem: path for path in sorted(data.glob("*.pkl"))}
    if not cases:
        raise InputError(f"{data} holds no cases. {_PREPARE} with -c {configuration}.")
    return Preprocessed(folder, file, stored_as, cases)


def _folder_of(dataset: str) -> Path:
    if Path(dataset).is_dir():
        # Not resolved, since a link has the data set's name and its target may not.
        return Path(os.path.abspath(dataset))  # noqa: PTH100
    if root := os.environ.get("nnUNet_preprocessed"):  # noqa: SIM112
        start = f"Dataset{int(dataset):03d}_" if dataset.isdecimal() else None
        found = [
            path
            for path in Path(root).glob("Dataset*")
            if path.name == dataset or (start and path.name.startswith(start))
        ]
        if len(found) == 1:
            return found[0].absolute()
    raise InputError(
        f"{dataset} is neither a folder nor one data set in nnUNet_preprocessed. "
        f"{_PREPARE}, and give the folder that it made."
    )
