"""Members that nnU-Net trains on the same cases with different seeds, stored as its folds."""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from holistic_consistency.core.child_process import ChildProcess, StartError, run_program
from holistic_consistency.core.errors import InputError, ModelError, StorageError
from holistic_consistency.core.files import atomic_write, load_json, names_in, write_json
from holistic_consistency.engine.training.options import NnunetOptions
from holistic_consistency.engine.training.unfinished import check_unchanged, locked
from holistic_consistency.models.weights import sha256_of

_PREPARE = "Run nnUNetv2_plan_and_preprocess"
_RECORD = "deep_ensemble.json"
_LOCK = ".training.lock"
_SCRIPT = Path(__file__).with_name("nnunet_member.py")
_FINAL = "checkpoint_final.pth"
_CHECKPOINTS = "checkpoint_*.pth"


@dataclass(frozen=True)
class _Preprocessed:
    folder: Path
    plans_file: Path
    plans_name: str
    # Each case's name, with its file of properties.
    cases: dict[str, Path]


def train_with_nnunet(
    dataset: str, out: Path, options: NnunetOptions, on_note: Callable[[str], None]
) -> Path:
    """`out` serves as nnUNet_results. Returns the trainer folder in it, which is the model."""
    data = _find_preprocessed(dataset, options.plans, options.configuration)
    python = options.python or sys.executable
    _check_has_nnunet(python)
    if (out.exists() and not out.is_dir()) or (names_in(out) and not (out / _RECORD).exists()):
        raise StorageError(
            f"{out} already exists and is not an empty folder. Training never overwrites, and "
            "members must not mix with a cross-validation's folds: choose another --out."
        )
    out = out.absolute()
    model = (
        out / data.folder.name / f"{options.trainer}__{data.plans_name}__{options.configuration}"
    )
    with locked(out / _LOCK, out):
        _record(data, out, model, options)
        for member in range(options.members):
            title = f"Member {member + 1} of {options.members}, seed {options.seed + member}"
            if (model / f"fold_{member}" / _FINAL).exists():
                on_note(f"{title}: already trained.")
            else:
                on_note(f"{title}, on {len(data.cases)} cases.")
                _train_member(python, data, model, options, member)
    return model


def _find_preprocessed(dataset: str, plans_name: str, configuration: str) -> _Preprocessed:
    """`dataset` is a folder, or a name or number in nnUNet_preprocessed."""
    folder = _folder_of(dataset)
    file = folder / f"{plans_name}.json"
    if not file.is_file():
        raise InputError(
            f"{file} is missing. {_PREPARE}, and give the data set's folder in nnUNet_preprocessed."
        )
    plans = load_json(file)
    try:
        name, stored_as, known = plans["dataset_name"], plans["plans_name"], plans["configurations"]
        if configuration not in known:
            raise InputError(
                f"{file} has no configuration {configuration}. Choose from {', '.join(known)}."
            )
        settings = dict(known[configuration])
        for _ in known:
            if parent := settings.pop("inherits_from", None):
                settings = known[parent] | settings
        data = folder / settings["data_identifier"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} holds no nnU-Net v2 plans ({error}). {_PREPARE}.") from error
    if name != folder.name:
        raise InputError(f"{file} was made for {name}, so nnU-Net needs its folder named so.")
    if settings.get("previous_stage"):
        raise InputError(
            f"{configuration} is a cascade's second stage, which needs cross-validated masks from "
            "the first. Choose another --configuration."
        )
    cases = {path.stem: path for path in sorted(data.glob("*.pkl"))}
    if not cases:
        raise InputError(f"{data} holds no cases. {_PREPARE} with -c {configuration}.")
    return _Preprocessed(folder, file, stored_as, cases)


def _folder_of(dataset: str) -> Path:
    if Path(dataset).is_dir():
        # Not resolved, since a link has the data set's name and its target may not.
        return Path(os.path.abspath(dataset))  # noqa: PTH100
    if root := os.environ.get("nnUNet_preprocessed"):  # noqa: SIM112
        start = f"Dataset{int(dataset):03d}_" if dataset.isdecimal() else None
        found = [
            path
            for path in Path(root).glob("Dataset*")
            if path.name == dataset or (start and path.name.startswith(start))
        ]
        if len(found) == 1:
            return found[0].absolute()
    raise InputError(
        f"{dataset} is neither a folder nor one data set in nnUNet_preprocessed. "
        f"{_PREPARE}, and give the folder that it made."
    )


def _check_has_nnunet(python: str) -> None:
    try:
        _, exit_code = run_program([python, "-c", "import nnunetv2"])
    except StartError as error:
        raise InputError(f"{python} can't be run ({error.reason}). Check --python.") from error
    if exit_code:
        raise InputError(
            f"{python} can't import nnunetv2. Install it there, or name the Python that has it "
            "with --python."
        )


def _record(data: _Preprocessed, out: Path, model: Path, options: NnunetOptions) -> None:
    """Members can be added later, but only on the same data and with the same options."""
    free = ("members", "device", "python")
    recipe = {
        "options": {name: value for name, value in asdict(options).items() if name not in free}
        | {"plans": {"sha256": sha256_of([data.plans_file])}},
        "names": sha256_of([data.folder / "dataset.json"]),
        "cases": {name: sha256_of(_files_of(path)) for name, path in data.cases.items()},
    }
    started = {path.parent.name for path in out.rglob(_CHECKPOINTS)}
    if started:
        check_unchanged(out, out / _RECORD, recipe)
    folds = range(max(options.members, len(started)))
    write_json(out / _RECORD, recipe | {"seeds": {f"fold_{n}": options.seed + n for n in folds}})
    # In nnU-Net's own format. Beside the folds, it shows that they are no cross-validation.
    split = {"train": list(data.cases), "val": list(data.cases)}
    with atomic_write(model / "splits_final.json") as temporary:
        temporary.write_text(json.dumps([split] * len(folds)), encoding="utf-8")


def _files_of(properties: Path) -> list[Path]:
    """Without the .npy files, which nnU-Net unpacks as it trains."""
    endings = (".pkl", ".npz", ".b2nd", "_seg.b2nd")
    files = (properties.with_name(properties.stem + ending) for ending in endings)
    return [file for file in files if file.exists()]


def _train_member(
    python: str, data: _Preprocessed, model: Path, options: NnunetOptions, member: int
) -> None:
    fold = model / f"fold_{member}"
    job = asdict(options) | {
        "member": member,
        "seed": options.seed + member,
        "resume": any(fold.glob(_CHECKPOINTS)),
        "plans": str(data.plans_file),
        "dataset": str(data.folder / "dataset.json"),
        "splits": str(model / "splits_final.json"),
    }
    folders = {"nnUNet_preprocessed": data.folder.parent, "nnUNet_results": model.parent.parent}
    environment = os.environ | {name: str(folder) for name, folder in folders.items()}
    command = [python, str(_SCRIPT), json.dumps(job)]
    process = ChildProcess(command, environment, output="terminal", lifeline=True)
    with contextlib.closing(process):
        exit_code = process.wait()
    if exit_code or not (fold / _FINAL).exists():
        raise ModelError(
            f"nnU-Net did not finish {fold} (exit status {exit_code}). Its own message is "
            "above. Put that right, and run the same command to go on."
        )
