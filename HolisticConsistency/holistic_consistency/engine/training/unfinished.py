"""The folder of a training under way, and whether a command is the one that started it."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import explained_write_errors, read_json, write_json
from holistic_consistency.core.lock import try_lock
from holistic_consistency.engine.training.dataset import TrainingSet
from holistic_consistency.models.locating import UNFINISHED
from holistic_consistency.models.weights import sha256_of

_RECORD = "training.json"
_LOCK = "training.lock"


def check_is_free(out: Path, finished: str) -> None:
    """`out` must be new, empty, or hold a training that has not yet written `finished`."""
    with explained_write_errors(out):
        if not out.exists() or (out.is_dir() and not any(out.iterdir())):
            return
        ours = any((out / UNFINISHED / name).exists() for name in (_RECORD, _LOCK))
        if ours and not (out / finished).exists():
            return
    raise StorageError(
        f"{out} already exists and is not an empty folder. Training never overwrites: "
        "choose another --out, or remove it yourself."
    )


def recipe_of(dataset: TrainingSet, options: Mapping[str, Any]) -> dict[str, Any]:
    """What must not change before a training is finished. `options` holds only JSON's types."""
    names = [sorted((dataset.label_names or {}).items()), dataset.channel_names]
    return {
        "options": dict(options),
        "names": repr(names),
        "cases": {case.name: sha256_of([*case.images, case.labels]) for case in dataset.cases},
    }


@contextlib.contextmanager
def unfinished_training(out: Path, recipe: Mapping[str, Any], progress: str) -> Iterator[Path]:
    """Yield a folder for work files, which goes when the block succeeds.

    If the block fails, the folder stays, provided that a file under `out` matches `progress`.
    """
    work = out / UNFINISHED
    keep = True
    try:
        with locked(work / _LOCK, out):
            try:
                if any(out.rglob(progress)):
                    check_unchanged(out, work / _RECORD, recipe)
                else:
                    write_json(work / _RECORD, recipe)
                yield work
            except BaseException:
                keep = any(out.rglob(progress))
                raise
            keep = False
    finally:
        # Only now, because Windows can't remove a lock that is held.
        if not keep:
            busy_files.discard(work)


@contextlib.contextmanager
def locked(file: Path, out: Path) -> Iterator[None]:
    """One training at a time writes to `out`. A process that is killed loses its lock."""
    with explained_write_errors(out):
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = try_lock(file)
    if not lock:
        raise StorageError(
            f"Another training is writing to {out}. Wait for it, or choose another --out."
        )
    with lock, contextlib.nullcontext() if lock.is_enforced else _marked(file, out):
        yield


@contextlib.contextmanager
def _marked(file: Path, out: Path) -> Iterator[None]:
    """On a disk with no locks, a file says that a training runs. A kill leaves it behind."""
    mark = file.with_name(f"{file.name}.held")
    with explained_write_errors(out):
        try:
            mark.touch(exist_ok=False)
        except FileExistsError as error:
            raise StorageError(
                f"Another training is writing to {out}. Wait for it, or choose another --out. "
                f"If it was killed, delete {mark}."
            ) from error
    try:
        yield
    finally:
        busy_files.discard(mark)


def check_unchanged(out: Path, record: Path, recipe: Mapping[str, Any]) -> None:
    """Raises StorageError with the first way in which `recipe` differs from the stored one."""
    if change := _first_change(read_json(record, "train into another folder"), recipe):
        raise StorageError(
            f"{out} holds an earlier training, and {change}. "
            "To go on with it, undo that. To start again, choose another --out."
        )


def _first_change(started: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    old, new = started["cases"], now["cases"]
    for case in sorted({*old, *new}):
        if old.get(case) != new.get(case):
            how = "added" if case not in old else "removed" if case not in new else "changed"
            return f"the case {case} has been {how} since it began"
    if started["names"] != now["names"]:
        return "the labels or channels in dataset.json have been changed since it began"
    for name, value in now["options"].items():
        if (before := started["options"].get(name)) != value:
            option = f"--{name.replace('_', '-')}"
            if isinstance(value, dict) or isinstance(before, dict):
                return f"it began with another {option}"
            return f"it began with {option} {before}, not {value}"
    return None
