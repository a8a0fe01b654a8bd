"""Starting a 2D network from a ResNet-18 that was trained on other pictures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from holistic_consistency.core.errors import ModelError
from holistic_consistency.engine.training.options import IMAGENET_ENCODER
from holistic_consistency.models.resnet_unet import ResNetEncoder
from holistic_consistency.models.weights import digest_of

_HUB_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True, eq=False)
class PretrainedEncoder:
    """A ResNet-18's weights, under timm's layer names."""

    name: str
    sha256: str
    weights: Mapping[str, torch.Tensor]

    def copy_into(self, encoder: ResNetEncoder) -> None:
        """The first layer is adapted if `encoder` has another number of channels."""
        first, channels = self.weights["conv1.weight"].float(), encoder.conv1.in_channels
        if channels != first.shape[1]:
            # So that a grey picture gives what it would give as three equal colours.
            first = first.sum(dim=1, keepdim=True).repeat(1, channels, 1, 1) / channels
        encoder.load_state_dict({**self.weights, "conv1.weight": first}, strict=False)


def read_encoder(source: str) -> PretrainedEncoder:
    """`source` is "imagenet", a safetensors file, or a model's name on Hugging Face."""
    file = Path(source).expanduser()
    name = file.name
    if source == "imagenet" or not (file.exists() or file.suffix == ".safetensors"):
        name = IMAGENET_ENCODER if source == "imagenet" else source
        file = _downloaded(name)
    try:
        found = load_file(file)
    except (OSError, SafetensorError) as error:
        raise ModelError(
            f"The encoder {source} can't be read ({error}). Give a safetensors file."
        ) from error
    with torch.device("meta"):
        expected = ResNetEncoder(3).state_dict()
    weights = {}
    for key, like in expected.items():
        if key.endswith("num_batches_tracked"):
            continue
        if key not in found or found[key].shape != like.shape:
            raise ModelError(
                f"The encoder {source} is not a ResNet-18 with timm's layer names: it has no "
                f"{key} of size {list(like.shape)}. Use --encoder imagenet."
            )
        weights[key] = found[key]
    # A ResNet-34 has every layer of a ResNet-18, and more.
    if extra := [key for key in found if key.startswith("layer") and key not in expected]:
        raise ModelError(
            f"The encoder {source} is not a ResNet-18: it also has {extra[0]}. "
            "Use --encoder imagenet."
        )
    return PretrainedEncoder(name, digest_of(file).hex(), weights)


def _downloaded(name: str) -> Path:
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(
            f"The encoder {name} is neither a file nor a name on Hugging Face. "
            "Check the path, or use --encoder imagenet."
        )
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # Its HTTP library's errors differ from version to version.
        raise ModelError(
            f"The encoder {name} can't be downloaded ({type(error).__name__}). Check the name and "
            f"the network, or fetch its {_HUB_FILE} from Hugging Face and give that as --encoder."
        ) from error
