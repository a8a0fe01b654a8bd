"""What a model's files tell before it is loaded. It needs no torch, so Slicer can ask."""

import zipfile
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import load_json

_Place = Path | zipfile.Path
_PLANS, _DATASET, _DESCRIPTION = "plans.json", "dataset.json", "model.json"
_READY_DESCRIPTIONS = Path(__file__).parent / "described" / "ready"
_BUILT_IN = ("unet", "resnet18-unet")
# A results folder holds datasets, which hold trainers. A zip may add a level.
_DEPTH = 3
# A path is looked at while it is typed, so little is read.
_MAX_ENTRIES, _MAX_JSON_BYTES = 300, 2**24


@dataclass(frozen=True)
class ModelSummary:
    """`channels` is empty where the files don't name them."""

    channels: tuple[str, ...] = ()
    # Relative paths of the models in a folder or zip that has several. The user must choose one.
    configurations: tuple[str, ...] = ()
    runs_code: bool = False
    # Whether one grey volume can fill all the channels.
    takes_grey: bool = False


def summary_of_model(path: Path) -> ModelSummary:
    """`path` may go on inside a zip. It never fails: the worker says what is wrong with a model."""
    try:
        for file in (path, *path.parents):
            if file.suffix.lower() == ".zip" and file.is_file():
                with zipfile.ZipFile(file) as archive:
                    tidy_names(archive)
                    return _of_nnunet(zipfile.Path(archive).joinpath(*path.relative_to(file).parts))
        folder = path.parent if path.name == _DESCRIPTION else path
        if (folder / _DESCRIPTION).is_file():
            return _of_description(_read(folder / _DESCRIPTION))
        for fold in (path, path.parent):
            if fold.name.startswith("fold_"):
                return _of_nnunet(fold.parent)
        return _of_nnunet(path)
    except (
        *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error, InputError),
    ):
        return ModelSummary()


def runs_code(description: dict[str, Any]) -> bool:
    return _of_description(description).runs_code


def tidy_names(archive: zipfile.ZipFile) -> None:
    """Some Windows tools write backslashes into a zip, and tar starts each name with ./"""
    for entry in archive.filelist:
        entry.filename = entry.filename.replace("\\", "/").removeprefix("./")
    archive.filelist = [entry for entry in archive.filelist if entry.filename]
    archive.NameToInfo = {entry.filename: entry for entry in archive.filelist}


def _of_nnunet(given: _Place) -> ModelSummary:
    level = {"": given}
    for _ in range(_DEPTH + 1):
        found = sorted(name for name, place in level.items() if (place / _PLANS).is_file())
        if len(found) > 1:
            return ModelSummary(configurations=tuple(name.lstrip("/") for name in found))
        if found:
            dataset = _read(level[found[0]] / _DATASET)
            names = dataset.get("channel_names") or dataset["modality"]
            return ModelSummary(tuple(str(names[key]) for key in sorted(names, key=int)))
        inside = (
            (f"{name}/{child.name}", child)
            for name, place in level.items()
            if place.is_dir()
            for child in place.iterdir()
            if not child.name.startswith((".", "__MACOSX"))
        )
        level = dict(islice(inside, _MAX_ENTRIES + 1))
        if len(level) > _MAX_ENTRIES:
            break
    return ModelSummary()


def _of_description(own: dict[str, Any]) -> ModelSummary:
    ready = {file.stem: file for file in _READY_DESCRIPTIONS.glob("*.json")}
    base = _read(ready[own["based_on"]]) if "based_on" in own else {}
    network, steps = (base.get(key, {}) | own.get(key, {}) for key in ("network", "preprocessing"))
    return ModelSummary(
        tuple(str(channel["name"]) for channel in steps.get("channels", ())),
        runs_code=network.get("kind") not in _BUILT_IN,
        takes_grey=bool(steps.get("repeat_grey")),
    )


def _read(place: _Place) -> Any:
    with place.open("rb") as file:
        return load_json(str(place), content=file.read(_MAX_JSON_BYTES))
