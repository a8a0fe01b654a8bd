"""What a `--model` argument means. It needs no torch, so Slicer can ask."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from holistic_consistency.core.errors import ModelError
from holistic_consistency.demo.files import MODEL_FOLDER, MODEL_NAME
from holistic_consistency.models.named import store

# "files" is a folder, checkpoint or zip, given by its path or its name. "masks" is a folder of
# masks that stand in for networks.
Kind = Literal["files", "demo", "totalsegmentator", "masks"]
_PREFIXED: tuple[Kind, ...] = ("totalsegmentator", "masks")


def kind_of(text: str) -> Kind:
    """By its spelling alone: no file is looked at."""
    if text == MODEL_NAME:
        return "demo"
    return next((kind for kind in _PREFIXED if text.startswith(f"{kind}:")), "files")


@dataclass(frozen=True)
class ModelReference:
    """Which model to use. `str` of it parses to the same in any process, home or working folder."""

    kind: Kind
    # An absolute path, or TotalSegmentator's task.
    target: str
    is_named: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, given: "str | Path | ModelReference") -> "ModelReference":
        """A `Path` is always a path. Whether a path holds a model shows only when it is loaded.

        Raises ModelError for a bare word that is neither a name nor a path, or is both.
        """
        if isinstance(given, ModelReference):
            return given
        if isinstance(given, Path):
            return cls("files", _absolute(given))
        match kind := kind_of(given):
            case "demo":
                return cls(kind, str(MODEL_FOLDER))
            case "totalsegmentator":
                return cls(kind, given.partition(":")[2])
            case "masks":
                return cls(kind, _absolute(given.partition(":")[2]))
        named = _named_path(given)
        return cls(kind, _absolute(named or given), is_named=named is not None)

    @property
    def path(self) -> Path | None:
        """None for TotalSegmentator, which knows where its weights are."""
        return None if self.kind == "totalsegmentator" else Path(self.target)

    def __str__(self) -> str:
        if self.kind in _PREFIXED:
            return f"{self.kind}:{self.target}"
        return MODEL_NAME if self.kind == "demo" else self.target


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def _named_path(text: str) -> Path | None:
    if text.startswith(store.PREFIX):
        return store.find_model(text.removeprefix(store.PREFIX)).path
    if store.fault_of(text):
        return None
    if not store.is_taken(text):
        if os.path.lexists(text):
            return None
        raise ModelError(
            f"The model {text} does not exist, as a path or as a name. Give a model's folder, "
            f"totalsegmentator:TASK or demo. {store.names_in_words()}"
        )
    path = store.find_model(text).path
    if Path(text).exists() and not Path(text).samefile(store.folder_of(text)):
        raise ModelError(
            f"{text} is both a model's name and a path in {Path.cwd()}. Write {store.PREFIX}{text} "
            f"for the named model, or .{os.sep}{text} for the path."
        )
    return path
