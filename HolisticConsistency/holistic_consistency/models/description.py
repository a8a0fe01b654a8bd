"""Our own model folder: model.json, with one safetensors file for each member."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from holistic_consistency.errors import ModelError, StorageError
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.blocks import BlockStyle
from holistic_consistency.models.labelling import Labelling
from holistic_consistency.models.members import chosen_members
from holistic_consistency.models.model import Head, Model, Network
from holistic_consistency.models.preprocessing import Channel, Interpolation, Preprocessing
from holistic_consistency.models.unet import UNetShape
from holistic_consistency.models.weights import sha256_of, unet_with
from holistic_consistency.results.files import read_json, write_json
from holistic_consistency.results.record import from_fields

DESCRIPTION = "model.json"


@dataclass(frozen=True)
class MemberFile:
    """`weights` is relative to the model's folder. `cases` are those it was trained on."""

    weights: str
    seed: int | None = None
    cases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Description:
    name: str
    ensemble: str
    structures: tuple[Structure, ...]
    sigmoid: bool = False
    preprocessing: Preprocessing
    unet: UNetShape
    heads: tuple[Head, ...]
    members: tuple[MemberFile, ...]

    def write(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Description":
        path = folder / DESCRIPTION
        try:
            return cls._from_json(read_json(path))
        except StorageError as error:
            raise ModelError(str(error)) from error
        except (KeyError, TypeError) as error:
            raise ModelError(f"{path} lacks a field or has a wrong one ({error}).") from error

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "Description":
        steps, unet = content["preprocessing"], content["unet"]
        steps["channels"] = [from_fields(Channel, item) for item in steps["channels"]]
        for key in {"image_interpolation", "logit_interpolation"} & set(steps):
            steps[key] = from_fields(Interpolation, steps[key])
        unet["style"] = from_fields(BlockStyle, unet.get("style", {}))
        parts = {
            "structures": [from_fields(Structure, item) for item in content["structures"]],
            "preprocessing": from_fields(Preprocessing, steps),
            "unet": from_fields(UNetShape, unet),
            "heads": [from_fields(Head, item) for item in content["heads"]],
            "members": [from_fields(MemberFile, item) for item in content["members"]],
        }
        return from_fields(cls, content | parts)


def load_described(
    folder: Path, members: Sequence[str] | None, *, allow_code: bool = False
) -> Model:
    description = Description.read(folder)
    labelling = Labelling(description.structures, description.sigmoid)
    available = {str(n): folder / member.weights for n, member in enumerate(description.members)}
    paths = chosen_members(available, members, folder)
    channels = len(description.preprocessing.channels)
    networks = []
    for number, path in paths.items():
        try:
            weights = load_file(path)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path} can't be read ({error}). Copy the model again.") from error
        module = unet_with(weights, description.unet, channels, labelling.channels, path)
        networks.append(Network(int(number), path.stem, module, description.heads))
    return Model(
        name=description.name,
        path=folder,
        summary=str(description.unet),
        networks=tuple(networks),
        labelling=labelling,
        preprocessing=description.preprocessing,
        ensemble=description.ensemble,
        ensemble_reason=f"stated in {DESCRIPTION}",
        sha256=sha256_of([folder / DESCRIPTION, *paths.values()]),
    )
