"""Calling someone else's network as we call our own."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.models.described.reading import mistake
from holistic_consistency.models.described.sections import DropoutSection
from holistic_consistency.models.model import NetworkError

_NAMES_LISTED = 12


class ForeignNetwork(nn.Module):
    """Returns every tensor that `module` returns, in order. `path` is the description's."""

    def __init__(self, module: nn.Module, dropout: DropoutSection | None, path: Path) -> None:
        super().__init__()
        self.module, self._dropout, self._path = module, dropout, path
        known = dict(module.named_modules(remove_duplicate=False))
        for name in dropout.after if dropout else ():
            if name not in known:
                some = ", ".join(list(dict(module.named_children()))[:_NAMES_LISTED])
                why = f"names {name!r}, which is no module of the network. It has {some}"
                raise mistake(path, "dropout.after", why)

    def forward(self, tiles: torch.Tensor, dropout_seed: int | None = None) -> list[torch.Tensor]:
        try:
            # What it prints must not mix with our own output.
            with self._dropping(dropout_seed, tiles.ndim), contextlib.redirect_stdout(sys.stderr):
                returned = self.module(tiles)
        except (HolisticConsistencyError, MemoryError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            if "allocate memory" in str(error) or "out of memory" in str(error):
                raise
            raise NetworkError(
                f"{self._path}: the network failed on an input of {list(tiles.shape)} "
                f"({in_one_line(error)}). Check preprocessing.channels, and "
                "preprocessing.patch_size or resize."
            ) from error
        return list(self._tensors_in(returned))

    def _tensors_in(self, returned: object) -> Iterator[torch.Tensor]:
        if isinstance(returned, torch.Tensor):
            # A subclass, such as MONAI's MetaTensor, would spread through all that follows.
            yield returned.as_subclass(torch.Tensor)
        elif isinstance(returned, list | tuple | Mapping):
            for part in returned.values() if isinstance(returned, Mapping) else returned:
                yield from self._tensors_in(part)
        else:
            why = f"returns a {type(returned).__name__}. It must return only tensors of logits"
            raise mistake(self._path, "network", why)

    @contextlib.contextmanager
    def _dropping(self, seed: int | None, axes: int) -> Iterator[None]:
        """One seed drops the same channels for every tile and device."""
        if seed is None:
            yield
            return
        if self._dropout is None:
            raise mistake(self._path, "dropout", "is missing, so there can be no dropout runs")
        rate, generator = self._dropout.rate, torch.Generator().manual_seed(seed)
        not_run = set(self._dropout.after)

        def dropped(name: str, _module: nn.Module, _inputs: Any, features: Any) -> Any:
            not_run.discard(name)
            if type(features) in (list, tuple):
                return type(features)(dropped(name, _module, _inputs, part) for part in features)
            if not isinstance(features, torch.Tensor) or features.ndim != axes:
                why = f"names {name!r}, which gives no feature map with channels. Choose another"
                raise mistake(self._path, "dropout.after", why)
            kept = torch.rand(features.shape[1], generator=generator) >= rate
            return features * (kept / (1 - rate)).to(features).view(-1, *[1] * (axes - 2))

        with contextlib.ExitStack() as hooks:
            for name in not_run:
                module = self.module.get_submodule(name)
                hooks.enter_context(module.register_forward_hook(partial(dropped, name)))
            yield
        if not_run:
            why = f"names {min(not_run)!r}, which the network never calls. Choose one that it does"
            raise mistake(self._path, "dropout.after", why)


def in_one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
