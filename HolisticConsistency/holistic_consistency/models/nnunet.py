"""An nnU-Net v2 results folder, read as it is."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from holistic_consistency.errors import ModelError
from holistic_consistency.images.reading import is_image_file
from holistic_consistency.models import nnunet_plans
from holistic_consistency.models.members import chosen_members
from holistic_consistency.models.model import Head, Model, Network
from holistic_consistency.models.unet import UNetShape
from holistic_consistency.models.weights import (
    read_checkpoint,
    sha256_of,
    unet_with,
    without_aliases,
)

_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")
# On several GPUs nnU-Net gives the coarsest head a loss weight of 1e-6 in place of 0.
_UNTRAINED_BIAS_SHARE = 1e-3


def is_trainer_folder(folder: Path) -> bool:
    return (folder / "plans.json").is_file()


def load_nnunet(folder: Path, members: Sequence[str] | None) -> Model:
    paths = _checkpoint_paths(folder, members)
    plans, dataset = _read_json(folder / "plans.json"), _read_json(folder / "dataset.json")
    checkpoints = {fold: read_checkpoint(path) for fold, path in paths.items()}
    first = next(iter(checkpoints.values()))
    try:
        name = first["init_args"]["configuration"]
        configuration = nnunet_plans.configuration_of(plans, name)
        batch_norm = any(key.endswith("running_mean") for key in first["network_weights"])
        shape = nnunet_plans.unet_shape(configuration, batch_norm=batch_norm)
        mirror_axes = tuple(first.get("inference_allowed_mirroring_axes") or ())
        preprocessing = nnunet_plans.preprocessing_of(plans, configuration, dataset, mirror_axes)
        labelling = nnunet_plans.labelling_of(dataset)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ModelError(
            f"The plans.json or dataset.json in {folder} lacks what nnU-Net writes ({error}). "
            "Copy both again from the training's results folder."
        ) from error
    except ValueError as error:
        raise ModelError(f"The model in {folder} is not supported: {error}.") from error

    networks = []
    for index, (fold, checkpoint) in enumerate(checkpoints.items()):
        weights = without_aliases(checkpoint["network_weights"])
        channels = len(preprocessing.channels)
        module = unet_with(weights, shape, channels, labelling.channels, paths[fold])
        trained, untrained = _side_heads(weights, shape, str(checkpoint.get("trainer_name")))
        number = int(fold) if all(name.isdigit() for name in paths) else index
        networks.append(Network(number, f"fold {fold}", module, trained, untrained))

    ensemble, reason = _kind_of_ensemble([path.parent for path in paths.values()])
    return Model(
        name=str(plans.get("dataset_name", folder.name)),
        path=folder,
        summary=f"nnU-Net v2, {name}, {first.get('trainer_name')}; {shape}",
        networks=tuple(networks),
        labelling=labelling,
        preprocessing=preprocessing,
        ensemble=ensemble,
        ensemble_reason=reason,
        sha256=sha256_of([folder / "plans.json", folder / "dataset.json", *paths.values()]),
        warnings=tuple(_unfinished_folds(folder, paths, all_wanted=not members)),
    )


def _unfinished_folds(folder: Path, used: Mapping[str, Path], *, all_wanted: bool) -> Iterator[str]:
    for fold, path in used.items():
        if path.name != _CHECKPOINTS[0]:
            yield f"Fold {fold} has no final checkpoint, so its {path.name} was used."
    for path in sorted(folder.glob("fold_*")):
        fold = path.name.removeprefix("fold_")
        if all_wanted and fold.isdigit() and fold not in used:
            yield f"Fold {fold} has no final or best checkpoint, so it was left out."


def _checkpoint_paths(folder: Path, members: Sequence[str] | None) -> dict[str, Path]:
    found = {}
    for fold in sorted(
        folder.glob("fold_*"),
        key=lambda path: (not path.name[5:].isdigit(), len(path.name), path.name),
    ):
        paths = [fold / name for name in _CHECKPOINTS if (fold / name).is_file()]
        if paths:
            found[fold.name.removeprefix("fold_")] = paths[0]
    if not found:
        raise ModelError(
            f"{folder} has no fold with a checkpoint. It needs fold_0/{_CHECKPOINTS[0]} or the "
            "like, beside plans.json."
        )
    # As in nnU-Net, fold_all joins numbered folds only on request.
    members = members or [fold for fold in found if fold.isdigit()] or None
    return chosen_members(found, members, folder)


def _side_heads(
    weights: Mapping[str, torch.Tensor], shape: UNetShape, trainer: str
) -> tuple[tuple[Head, ...], tuple[Head, ...]]:
    """The trained and the untrained. A head's bias starts at zero, and only its loss moves it."""
    count = len(shape.widths) - 1
    biases = [weights[f"decoder.seg_layers.{n}.bias"].abs().max() for n in reversed(range(count))]
    trained: list[Head] = []
    untrained: list[Head] = []
    for output in range(1, count):
        moved = biases[output] > _UNTRAINED_BIAS_SHARE * biases[0]
        group = trained if moved and "NoDeepSupervision" not in trainer else untrained
        group.append(Head.on_shrunken_labels(output, shape.stride_of(output)))
    return tuple(trained), tuple(untrained)


def _kind_of_ensemble(folds: Sequence[Path]) -> tuple[str, str]:
    held_out = [
        {path.name for path in (fold / "validation").glob("*") if is_image_file(path)}
        for fold in folds
    ]
    if all(held_out):
        if all(cases == held_out[0] for cases in held_out):
            return "deep ensemble", "every fold was validated on the same cases"
        if all(a.isdisjoint(b) for a, b in itertools.combinations(held_out, 2)):
            return "cross-validation", "each fold was validated on other cases"
    return "unknown", "the folder doesn't show which cases each fold saw"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError as error:
        raise ModelError(
            f"{path} is missing. Copy it from the training's results folder."
        ) from error
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{path} can't be read as JSON ({error}). Copy it again.") from error
