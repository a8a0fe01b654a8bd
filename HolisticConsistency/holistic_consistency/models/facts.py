"""What a model is, in words."""

from collections.abc import Iterable, Iterator

from holistic_consistency.models.model import Model, Network
from holistic_consistency.models.nnunet import NnunetModel
from holistic_consistency.results.wording import counted


def facts_of(model: Model) -> Iterator[tuple[str, list[str]]]:
    steps = model.preprocessing
    yield "Model", [model.name, model.summary, str(model.path)]
    yield "Ensemble", [f"{model.ensemble} ({model.ensemble_reason})"]
    yield "Channels", [f"{c.name}, {c.normalization} normalisation" for c in steps.channels]
    spacing = f"{_by(steps.spacing)} mm" if steps.spacing else "the scan's own"
    sized = "any, resized to" if steps.resize else f"{spacing}, in tiles of"
    yield "Spacing", [f"{sized} {_by(steps.patch_size)}"]
    stored = "not declared: it is found when scans are scored"
    yield "Orientation", [steps.orientation or stored]
    axes = ", ".join(str(axis) for axis in steps.mirror_axes)
    yield "Mirroring", [f"axes {axes}" if axes else "none"]
    structures = model.labelling.structures
    yield "Structures", [f"{'+'.join(map(str, s.labels)):<3} {s.name}" for s in structures]
    yield "Members", [_describe(network) for network in model.networks]
    if isinstance(model, NnunetModel):
        if model.first_stage:
            first = model.first_stage.model
            yield "First stage", [f"{first.path} ({counted(len(first.networks), 'fold')})"]
        groups = ("+".join(map(str, group)) for group in model.postprocessing.groups)
        yield "Clean-up", [f"keeps the largest connected part of {group}" for group in groups]
    yield "Warnings", list(model.warnings)


def _describe(network: Network) -> str:
    text = f"{network.name}: {counted(len(network.heads), 'usable head')}"
    if network.heads:
        text += f" (stride {', '.join(_by(head.stride) for head in network.heads)})"
    if network.untrained_heads:
        strides = ", ".join(_by(head.stride) for head in network.untrained_heads)
        text += f"; {len(network.untrained_heads)} untrained and left out (stride {strides})"
    return text


def _by(sizes: Iterable[float]) -> str:
    return "x".join(f"{size:.4g}" for size in sizes)
