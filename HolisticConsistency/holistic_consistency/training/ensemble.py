"""From a training set to a model folder."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save

from holistic_consistency.errors import ModelError, StorageError
from holistic_consistency.models.described.sections import MemberSection
from holistic_consistency.models.description import Description
from holistic_consistency.models.unet import UNet
from holistic_consistency.results.files import atomic_write, explained_write_errors
from holistic_consistency.training.dataset import LabelledCase, find_dataset
from holistic_consistency.training.examples import prepare_example
from holistic_consistency.training.fitting import fit_member, training_device
from holistic_consistency.training.options import TrainingOptions
from holistic_consistency.training.plan import Plan
from holistic_consistency.training.planning import plan_model
from holistic_consistency.training.survey import survey_case


@dataclass(frozen=True)
class TrainingProgress:
    stage: str
    done: int
    total: int
    loss: float | None = None


Reporter = Callable[[TrainingProgress], None]


def train_ensemble(
    dataset: Path,
    out: Path,
    options: TrainingOptions,
    *,
    on_progress: Reporter = lambda progress: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Description:
    """Train members that differ only in their seed. `out` must be a new or an empty folder.

    model.json is written last, so an unfinished training never loads as a model.
    """
    _check_is_free(out)
    device = training_device(options.device)
    found = find_dataset(dataset)
    surveys = [
        survey_case(case, options.orientation)
        for case in _counted(found.cases, "Checking cases", on_progress)
    ]
    plan = plan_model(found, surveys, options)
    names = tuple(case.name for case in found.cases)
    description = plan.description(
        [
            MemberSection(weights=f"member_{n}.safetensors", seed=options.seed + n, cases=names)
            for n in range(options.members)
        ]
    )
    on_note(_summary(plan, len(found.cases)))
    on_note(f"Device: {device.name} in {device.record().precision} ({device.reason}).")

    def report_step(stage: str, step: int, loss: float) -> None:
        on_progress(TrainingProgress(stage, step, options.steps, loss))

    with explained_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        # Here, not in the system's temporary folder, which is often small or shared.
        cache = tempfile.TemporaryDirectory(prefix="prepared-", dir=out)
    with cache:
        examples = [
            prepare_example(case, plan, Path(cache.name))
            for case in _counted(found.cases, "Preparing cases", on_progress)
        ]
        for number, member in enumerate(description.members):
            seed = options.seed + number
            on_step = partial(report_step, f"Member {number + 1} of {options.members}")
            try:
                unet = fit_member(plan, examples, options, seed, device, on_step)
            except torch.OutOfMemoryError as error:
                raise ModelError(
                    f"The device {device.name} ran out of memory. "
                    "Use a smaller --batch-size, or --device cpu."
                ) from error
            _write_weights(unet, out / member.weights)
    description.write(out)
    return description


def _check_is_free(out: Path) -> None:
    with explained_write_errors(out):
        taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    if taken:
        raise StorageError(
            f"{out} already exists and is not an empty folder. Training never overwrites: "
            "choose another --out, or remove it yourself."
        )


def _counted(cases: Sequence[LabelledCase], stage: str, report: Reporter) -> Iterator[LabelledCase]:
    for done, case in enumerate(cases, start=1):
        yield case
        report(TrainingProgress(stage, done, len(cases)))


def _summary(plan: Plan, cases: int) -> str:
    steps = plan.preprocessing
    patch = " x ".join(str(length) for length in steps.patch_size[::-1])
    spacing = " x ".join(f"{length:.3g}" for length in steps.spacing[::-1])
    return (
        f"Cases: {cases}. Structures: {', '.join(item.name for item in plan.structures)}.\n"
        f"Network: {plan.unet}, with {len(plan.heads)} sub-models.\n"
        f"Patch: {patch} voxels of {spacing} mm, {steps.orientation}."
    )


def _write_weights(unet: UNet, path: Path) -> None:
    weights = {name: value.half().contiguous() for name, value in unet.state_dict().items()}
    if not all(value.isfinite().all() for value in weights.values()):
        raise ModelError(f"The weights for {path} are not all finite. Train with another seed.")
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(weights))
