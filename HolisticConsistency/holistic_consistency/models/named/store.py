"""Listing, finding and removing named models. It needs no torch, so Slicer can ask.

Each model has a folder, with an entry.json and the model's own files under their own folder names.
That folder appears and goes by one rename, so there is no index to keep in step.
"""

import os
import re
import unicodedata
from dataclasses import asdict, dataclass
from pathlib import Path

from holistic_consistency.core.errors import InputError, ModelError, StorageError
from holistic_consistency.core.files import (
    damaged,
    explained_write_errors,
    names_in,
    read_json,
    write_json,
)
from holistic_consistency.core.user_folder import user_folder
from holistic_consistency.demo.files import MODEL_NAME
from holistic_consistency.models.named.scratch import discard, sweep

# Says that what follows is a name, whatever files lie in the working folder.
PREFIX = "name:"
_MAX_LENGTH = 48
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\..*)?")
ENTRY = "entry.json"
_REMEDY = "remove the model and add it again"


@dataclass(frozen=True)
class NamedModel:
    """A model's entry.json. `added` is an ISO time, and `size` is in bytes."""

    name: str
    # What to load, relative to the model's folder in the store.
    inside: str
    source: str
    # Of the zip or checkpoint that it came in, if that was checked.
    source_sha256: str | None
    added: str
    size: int

    @property
    def path(self) -> Path:
        """The folder or checkpoint to load."""
        return folder_of(self.name) / self.inside

    def write(self, folder: Path) -> None:
        """Store the entry in a folder that is about to become the model's."""
        write_json(folder / ENTRY, asdict(self))


def list_models() -> tuple[list[NamedModel], list[str]]:
    """The models in order of name, and what is wrong with those that can't be listed."""
    models, problems = [], []
    for name in model_names():
        try:
            models.append(find_model(name))
        except (ModelError, StorageError) as error:
            problems.append(str(error))
    return models, problems


def find_model(name: str) -> NamedModel:
    """Raises ModelError if there is none, and StorageError if it is damaged."""
    if not is_taken(name):
        raise ModelError(f"No model is named {name!r}. {names_in_words()}")
    file = folder_of(name) / ENTRY
    if not file.is_file():
        raise damaged(file.parent, f"it has no {ENTRY}", _REMEDY)
    content = read_json(file, _REMEDY)
    for field, kind in NamedModel.__annotations__.items():
        if not isinstance(content.setdefault(field, None), kind):
            raise damaged(file, f"its {field} is missing or wrong", _REMEDY)
    # A folder that was renamed by hand goes by its new name, never by another model's.
    if key_of(content["name"]) != key_of(name):
        content["name"] = name
    model = NamedModel(**{field: content[field] for field in NamedModel.__annotations__})
    if not model.path.exists():
        raise damaged(file.parent, f"{model.inside} has gone", _REMEDY)
    return model


def remove_model(name: str) -> None:
    """Only the copy in the store goes. A damaged one can be removed too."""
    if not is_taken(name):
        raise ModelError(f"No model is named {name!r}, so none was removed. {names_in_words()}")
    with explained_write_errors(folder_of(name)):
        discard(folder_of(name))
    sweep(store_folder())


def key_of(name: str) -> str:
    """Case doesn't count, as it doesn't on the disks of Windows and macOS."""
    return unicodedata.normalize("NFC", name.casefold())


def fault_of(name: str) -> str | None:
    """Why this can't be a model's name, as advice. None if it can."""
    key = key_of(name)
    is_spelled_well = all(c in "-_." or unicodedata.category(c)[0] in "LMN" for c in key)
    if not (is_spelled_well and key[:1].isalnum() and not key.endswith(".")):
        return "Use letters and digits, with - _ or . between them, as in liver-v2."
    if len(name) > _MAX_LENGTH:
        return f"Use at most {_MAX_LENGTH} characters."
    if key == MODEL_NAME:
        return "It is the bundled model's. Choose another."
    if _WINDOWS_DEVICE.fullmatch(key):
        return "Windows keeps it for a device. Choose another."
    return None


def store_folder() -> Path:
    """The folder of all named models. It may not exist yet."""
    return user_folder() / "models"


def folder_of(name: str) -> Path:
    """Whether or not there is such a model."""
    return store_folder() / key_of(name)


def is_taken(name: str) -> bool:
    """A damaged model takes its name too."""
    return fault_of(name) is None and os.path.lexists(folder_of(name))


def check_free(name: str) -> None:
    """Raises InputError if the name is taken, or can't be a model's."""
    if fault := fault_of(name):
        raise InputError(f"{name!r} can't be a model's name. {fault}")
    if is_taken(name):
        raise InputError(
            f"The name {name} is taken, whether in capitals or not. Choose another, or first "
            f"remove that model (`holistic-consistency models remove {name}`)."
        )


def model_names() -> list[str]:
    """Damaged models are among them. The names are in lower case."""
    names = names_in(store_folder())
    return sorted(name for name in names if is_taken(name) and folder_of(name).is_dir())


def names_in_words() -> str:
    """A sentence for an error, which lists the names or says how to add one."""
    if names := model_names():
        return f"The named models are: {', '.join(names)}."
    return "No model has been added yet: see `holistic-consistency models add --help`."
