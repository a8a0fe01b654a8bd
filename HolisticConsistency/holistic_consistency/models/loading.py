"""Finding out what the user named as a model, and loading it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.demo import files as demo
from holistic_consistency.errors import ModelError
from holistic_consistency.models.description import DESCRIPTION, load_described
from holistic_consistency.models.model import Model
from holistic_consistency.models.nnunet import is_trainer_folder, load_nnunet


def load_model(
    model: str | Path,
    *,
    members: Sequence[str] | None = None,
    ensemble_kind: str | None = None,
    allow_code: bool = False,
) -> Model:
    """`model` is a folder or "demo". `ensemble_kind` overrules what the folder shows."""
    folder = demo.MODEL_FOLDER if model == demo.MODEL_NAME else Path(model).expanduser().absolute()
    if (folder / DESCRIPTION).is_file():
        loaded = load_described(folder, members, allow_code=allow_code)
    else:
        loaded = load_nnunet(_trainer_folder(folder), members)
    if len(loaded.networks) == 1:
        return replace(loaded, ensemble="single model", ensemble_reason="it has one member")
    if ensemble_kind:
        return replace(loaded, ensemble=ensemble_kind, ensemble_reason="declared by you")
    return loaded


def _trainer_folder(folder: Path) -> Path:
    if not folder.exists():
        raise ModelError(f"The model {folder} does not exist. Give a model folder, or 'demo'.")
    if is_trainer_folder(folder):
        return folder
    inside = [path for path in sorted(folder.glob("*")) if is_trainer_folder(path)]
    if len(inside) > 1:
        names = ", ".join(path.name for path in inside)
        raise ModelError(f"{folder} holds several models: {names}. Choose one of these folders.")
    if not inside:
        raise ModelError(
            f"{folder} is not a model: it has neither nnU-Net's plans.json nor {DESCRIPTION}. "
            "Choose the folder that holds plans.json, dataset.json and the fold_* folders."
        )
    return inside[0]
