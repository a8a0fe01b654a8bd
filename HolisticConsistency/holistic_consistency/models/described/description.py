"""model.json: one description for the models that we train, and for anyone else's network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import nn

from holistic_consistency.core.errors import ModelError
from holistic_consistency.core.files import write_json
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.models import resnet_unet
from holistic_consistency.models.described import schema, user_code
from holistic_consistency.models.described.network import (
    ChosenOutputs,
    DescribedNetwork,
    in_one_line,
)
from holistic_consistency.models.described.reading import mistake, read_sections
from holistic_consistency.models.described.schema import (
    BuiltInUNet,
    EntryPoint,
    HeadSection,
    InputSection,
)
from holistic_consistency.models.limits import check_structures
from holistic_consistency.models.members import chosen_members
from holistic_consistency.models.model import (
    UNET_DROPOUT,
    Dropout,
    Labelling,
    Model,
    Network,
    TrainingData,
)
from holistic_consistency.models.weights import load_weights, read_state_dict, sha256_of, unet_with

DESCRIPTION = "model.json"
# The folder in which a training keeps its state until the description is written.
UNFINISHED = "unfinished"


class Description(schema.Section):
    name: schema.Text | None = None
    ensemble: Literal["deep ensemble", "cross-validation", "unknown"] = "unknown"
    network: schema.NetworkSection
    source: schema.Text | None = None
    structures: Annotated[tuple[schema.StructureSection, ...], Field(min_length=1)]
    activation: Literal["softmax", "sigmoid"] = "softmax"
    final: Annotated[tuple[schema.Output, ...], Field(min_length=1)] = (0,)
    heads: tuple[HeadSection, ...] = ()
    preprocessing: InputSection
    dropout: schema.DropoutSection | None = None
    # Rounding can change a network's masks with no error, so only ours use it unasked.
    half_precision: bool | None = None
    training: schema.TrainingSection = schema.TrainingSection()
    members: Annotated[tuple[schema.MemberSection, ...], Field(min_length=1)]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_sections(folder / DESCRIPTION, cls)

    def write(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, self.model_dump(exclude_defaults=True))

    @property
    def labelling(self) -> Labelling:
        structures = tuple(item.structure(n) for n, item in enumerate(self.structures))
        return Labelling(structures, self.activation == "sigmoid")

    @property
    def sub_models(self) -> tuple[HeadSection, ...]:
        """The heads, and every other part of a final sum."""
        listed = {head.output for head in self.heads}
        parts = [n for n in self.final if n not in listed] if len(self.final) > 1 else []
        return (*self.heads, *(HeadSection(output=n, alignment="upsampled") for n in parts))

    @model_validator(mode="after")
    def _check(self) -> Self:
        structures, axes = self.labelling.structures, len(self.preprocessing.size)
        values = [structure.value for structure in structures]
        _check_distinct("structures", "name", [comparable_name(s.name) for s in structures])
        _check_distinct("structures", "value", values)
        _check_distinct("final", "output", self.final)
        _check_distinct("heads", "output", [head.output for head in self.heads])
        _check_distinct("members", "weights", [(Path(m.weights), m.key) for m in self.members])
        _check_distinct("dropout.after", "module", self.dropout.after if self.dropout else ())
        for n, structure in enumerate(structures):
            if structure.value not in structure.labels or set(structure.labels) - set(values):
                raise ValueError(f"structures[{n}].labels: must be values here, with its own")
        for n, head in enumerate(self.heads):
            if self.final == (head.output,):
                raise ValueError(f"heads[{n}].output: is the final output, not a sub-model of it")
            if head.stride and len(head.stride) != axes:
                raise ValueError(f"heads[{n}].stride: must have {axes} numbers, one for each axis")
        if not isinstance(self.network, EntryPoint):
            unused = f'is only for an entry point, not for the kind "{self.network.kind}"'
            for name in ("source", "dropout"):
                if getattr(self, name):
                    raise ValueError(f"{name}: {unused}")
            if any(member.key for member in self.members):
                raise ValueError(f"members: has a key, which {unused}")
        return self


def _check_distinct(field: str, what: str, items: Sequence[object]) -> None:
    for n, item in enumerate(items):
        if (first := items.index(item)) != n:
            raise ValueError(f"{field}[{n}]: has the same {what} as {field}[{first}]")


def load_described(
    folder: Path, members: Sequence[str] | None, *, allow_code: bool = False
) -> Model:
    description, path = Description.read(folder), folder / DESCRIPTION
    summary = _summary(description)
    is_ours = isinstance(description.network, schema.BuiltIn)
    if not is_ours and not allow_code:
        raise ModelError(
            f"The network in {path} is {summary}, and loading it runs code that came with the "
            "model. If you trust that code, allow it with --allow-code."
        )
    available = {str(n): member for n, member in enumerate(description.members)}
    chosen = chosen_members(available, members, folder)
    steps, labelling = description.preprocessing.steps(), description.labelling
    check_structures(len(labelling.structures), folder)
    sub_models = description.sub_models
    heads = tuple(head.head(n, len(steps.patch_size)) for n, head in enumerate(sub_models, start=1))
    networks, files = [], [path]
    for number, member in chosen.items():
        field, file = f"members[{number}]", _located(member.weights, folder)
        if not file.is_file():
            raise mistake(path, f"{field}.weights", f"names {file}, which is no file. Check it")
        module = _module(description, path, file, field, member.key)
        module = ChosenOutputs(module, description.final, sub_models, labelling, path)
        networks.append(Network(int(number), file.stem, module, heads, takes_batches=is_ours))
        files.append(file)
    if isinstance(description.network, EntryPoint):
        files += user_code.imported_files()
    known, half_precision = description.training, description.half_precision
    cases = frozenset(known.cases).union(*(member.cases for member in chosen.values()))
    stated = "stated" if "ensemble" in description.model_fields_set else "not stated"
    return Model(
        name=description.name or folder.name,
        path=folder,
        summary=summary,
        networks=tuple(networks),
        labelling=labelling,
        preprocessing=steps,
        ensemble=description.ensemble,
        ensemble_reason=f"{stated} in {DESCRIPTION}",
        sha256=sha256_of(files),
        training=TrainingData(known.spacing, known.field_of_view, cases),
        dropout=_dropout(description),
        half_precision=is_ours if half_precision is None else half_precision,
        warnings=_try_out(networks[0], description, path),
    )


def _located(written: str, folder: Path) -> Path:
    return folder / Path(written.replace("\\", "/")).expanduser()


def _summary(description: Description) -> str:
    network = description.network
    if isinstance(network, BuiltInUNet):
        return str(network.shape)
    if isinstance(network, schema.BuiltInResNetUNet):
        return resnet_unet.SUMMARY
    return network.call if isinstance(network, EntryPoint) else "an exported PyTorch program"


def _module(
    description: Description, path: Path, file: Path, field: str, key: str | None
) -> nn.Module:
    """Called as `module(tiles, dropout_seed)`, it gives a list of all the network's outputs."""
    network = description.network
    if isinstance(network, schema.ExportedProgram):
        return DescribedNetwork(user_code.load_program(file), None, path)
    weights = read_state_dict(file, key, field)
    if isinstance(network, EntryPoint):
        source = _located(description.source or ".", path.parent)
        module = user_code.build_network(network, source, path)
        load_weights(module, weights, file, "Check network.call and network.arguments")
        return DescribedNetwork(module, description.dropout, path)
    channels = len(description.preprocessing.channels)
    if isinstance(network, schema.BuiltInResNetUNet):
        module = resnet_unet.ResNetUNet(channels, description.labelling.channels)
        load_weights(module, weights, file, "Check that all its files come from one training")
        return module.eval()
    try:
        return unet_with(weights, network.shape, channels, description.labelling.channels, file)
    except (ValueError, LookupError, AttributeError, RuntimeError) as error:
        raise mistake(path, "network.shape", f"makes no U-Net ({in_one_line(error)})") from error


def _dropout(description: Description) -> Dropout | None:
    if isinstance(description.network, schema.BuiltIn):
        return UNET_DROPOUT
    if not (dropout := description.dropout):
        return None
    return Dropout(dropout.rate, f"whole channels of the output of {', '.join(dropout.after)}")


def _try_out(network: Network, description: Description, path: Path) -> tuple[str, ...]:
    """One pass finds what doesn't fit the network, before any case starts. Gives warnings."""
    steps = description.preprocessing
    noise = torch.Generator().manual_seed(0)
    tiles = torch.randn(1, len(steps.channels), *steps.size, generator=noise)
    try:
        with torch.no_grad():
            outputs = network.module(tiles, 0 if description.dropout else None)
    except RuntimeError as error:
        why = f"doesn't suit the network ({in_one_line(error)}). Check its sizes"
        raise mistake(path, "preprocessing", why) from error
    if any(output.min() >= 0 and output.max() <= 1 for output in outputs):
        return (
            "The network seems to return probabilities where logits are needed, so its masks may "
            "be wrong. Remove its last sigmoid or softmax.",
        )
    return ()
