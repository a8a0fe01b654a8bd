"""A member's weights, read as data."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from holistic_consistency.errors import ModelError
from holistic_consistency.models.described.foreign import in_one_line
from holistic_consistency.models.weights import refuse_old_torch


def read_state_dict(file: Path, key: str | None, field: str) -> Mapping[str, torch.Tensor]:
    """`key` says where a larger checkpoint keeps it. `field` is the member's, for messages."""
    content = _content_of(file)
    if not isinstance(content, Mapping):
        raise ModelError(f"{file} holds no state dict. Save the network's state_dict() there.")
    weights = content if key is None else content.get(key)
    if not isinstance(weights, Mapping) or not all(map(torch.is_tensor, weights.values())):
        raise ModelError(
            f"{file} has no state dict {f'under {key!r}' if key else 'at its top'}. Set "
            f"{field}.key to the entry that holds it: {', '.join(map(str, list(content)[:8]))}."
        )
    return weights


def load_weights(
    module: nn.Module, weights: Mapping[str, torch.Tensor], file: Path, advice: str
) -> None:
    if not set(weights) & set(module.state_dict()):
        # DataParallel and torch.compile add these.
        weights = {re.sub(r"^(module\.|_orig_mod\.)+", "", k): v for k, v in weights.items()}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise ModelError(
            f"The weights in {file} don't fit the network ({in_one_line(error)}). {advice}."
        ) from error


def _content_of(file: Path) -> Any:
    if file.suffix == ".safetensors":
        try:
            return load_file(file)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{file} can't be read ({error}). Copy the model again.") from error
    refuse_old_torch(file)
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise ModelError(
                f"{file} holds a Python object, {named[1]}, and weights are only ever read as "
                "data. Save the network's state_dict() alone."
            ) from error
        raise ModelError(
            f"{file} is not a readable state dict. Copy it again; for a .pt2 file, set "
            'network.kind to "exported".'
        ) from error
