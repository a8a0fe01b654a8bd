"""Keeping a model loaded from one scan to the next, for as long as its files stay the same."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.models.reference import ModelReference

_Stamp = tuple[int, ...] | None


class ScorerCache:
    """A process needs only one: it watches which files are opened, and that can't be undone.

    A model can draw on files anywhere, such as its own code or a cascade's first stage. All of
    them are opened for the model's hash, so those opened while it loads are the ones to watch.
    """

    def __init__(self) -> None:
        self._scorer: Scorer | None = None
        self._asked: tuple[ModelReference, Settings] | None = None
        self._files: dict[Path, _Stamp] = {}
        self._names: list[Path] = []
        self._is_loading = False
        sys.addaudithook(self._note_opening)

    def holds(self, model: ModelReference, settings: Settings) -> bool:
        """Whether loading again would give the same scorer, going by sizes and times of files."""
        return (
            self._scorer is not None
            and self._asked == (model, settings)
            # Masks that stand in for networks are listed on loading, and belong to their scans.
            and model.kind != "masks"
            and all(_stamp(path) == stamp for path, stamp in self._files.items())
            and self._names == sorted(_names_around(self._scorer))
        )

    def load(self, model: ModelReference, settings: Settings) -> None:
        """The earlier model goes first, also if this one then fails to load."""
        self._scorer, self._files = None, {}
        free_spare_memory()
        self._is_loading = True
        try:
            scorer = Scorer(model, settings)
        finally:
            self._is_loading = False
        # Without the temporary files, which have gone again.
        self._files = {path: stamp for path, stamp in self._files.items() if path.is_file()}
        self._scorer, self._asked = scorer, (model, settings)
        self._names = sorted(_names_around(scorer))

    @property
    def scorer(self) -> Scorer:
        """The one that was last loaded."""
        assert self._scorer is not None
        return self._scorer

    def _note_opening(self, event: str, arguments: tuple[object, ...]) -> None:
        if self._is_loading and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = Path(arguments[0]).absolute()
            if path.parts[1:2] not in (("proc",), ("sys",), ("dev",)):
                self._files.setdefault(path, _stamp(path))


def free_spare_memory() -> None:
    """Give back to the GPU what torch holds but no longer uses."""
    gc.collect()
    # It fails once the GPU is lost.
    with contextlib.suppress(RuntimeError):
        torch.cuda.empty_cache()


def _stamp(path: Path) -> _Stamp:
    """None for a path that is no file, which differs from every stamp."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _names_around(scorer: Scorer) -> Iterator[Path]:
    """A new fold, checkpoint or calibration changes no file that was opened."""
    for path in filter(None, {scorer.model.path, Path(scorer.ensemble.record.path)}):
        # A folder that can no longer be listed gives other names, so the model is loaded anew.
        with contextlib.suppress(OSError):
            if path.is_file():
                yield from path.parent.glob("*.json")
            else:
                yield from (*path.glob("[!.]*"), *path.glob("fold_*/*.pth"))
