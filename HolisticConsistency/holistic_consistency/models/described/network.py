"""Calling someone else's network as we call our own, and finding its heads in what it returns."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.models.described.description import mistake
from holistic_consistency.models.described.schema import DropoutSection, HeadSection
from holistic_consistency.models.dropout import drop_channels, outputs_for_each
from holistic_consistency.models.model import Labelling, NetworkError, in_one_line
from holistic_consistency.results.wording import counted

_NAMES_LISTED = 12


class DescribedNetwork(nn.Module):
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
        """Raises NetworkError if the network fails, unless memory ran out."""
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
            return drop_channels(features, rate, generator)

        with contextlib.ExitStack() as hooks:
            for name in not_run:
                module = self.module.get_submodule(name)
                hooks.enter_context(module.register_forward_hook(partial(dropped, name)))
            yield
        if not_run:
            why = f"names {min(not_run)!r}, which the network never calls. Choose one that it does"
            raise mistake(self._path, "dropout.after", why)


class ChosenOutputs(nn.Module):
    """Returns the sum of the `final` outputs, then the heads. `path` is the description's."""

    def __init__(
        self,
        network: nn.Module,
        final: Sequence[int],
        heads: Sequence[HeadSection],
        labelling: Labelling,
        path: Path,
    ) -> None:
        super().__init__()
        self.network = network
        self._final, self._heads, self._labelling, self._path = final, heads, labelling, path

    def forward(self, tiles: torch.Tensor, dropout_seed: int | None = None) -> list[torch.Tensor]:
        """Raises ModelError if the network's outputs don't fit the description."""
        return next(self.for_each_seed(tiles, [dropout_seed]))

    def for_each_seed(
        self, tiles: torch.Tensor, seeds: Sequence[int | None]
    ) -> Iterator[list[torch.Tensor]]:
        """As `forward`, for each dropout seed."""
        return (
            self._chosen(found, tiles) for found in outputs_for_each(self.network, tiles, seeds)
        )

    def _chosen(self, outputs: Sequence[torch.Tensor], tiles: torch.Tensor) -> list[torch.Tensor]:
        size = tuple(tiles.shape[2:])
        first, *rest = (self._output(outputs, n, "final", tiles, [size]) for n in self._final)
        chosen = [sum(rest, first.float())]
        for index, head in enumerate(self._heads):
            allowed = [size]
            if head.stride and head.alignment != "upsampled":
                pairs = list(zip(size, head.stride, strict=True))
                allowed = [tuple(-(-n // s) for n, s in pairs), tuple(n // s for n, s in pairs)]
            chosen.append(self._output(outputs, head.output, f"heads[{index}]", tiles, allowed))
        return chosen

    def _output(
        self,
        outputs: Sequence[torch.Tensor],
        number: int,
        field: str,
        tiles: torch.Tensor,
        allowed: Sequence[tuple[int, ...]],
    ) -> torch.Tensor:
        size = tuple(tiles.shape[2:])

        def refuse(why: str) -> Exception:
            return mistake(self._path, field, f"names output {number}, {why}")

        if number >= len(outputs):
            raise refuse(
                f"but the network returns {counted(len(outputs), 'output')}, counted from 0. "
                "Some networks return their heads only in training: make it return them always"
            )
        output = outputs[number]
        if (
            output.ndim != len(size) + 2
            or len(output) != len(tiles)
            or not output.is_floating_point()
        ):
            raise refuse(
                f"which is {output.dtype} of shape {list(output.shape)}. It must be logits, "
                f"indexed by batch, channel and {len(size)} axes"
            )
        if output.shape[1] != self._labelling.channels:
            activation = "sigmoid" if self._labelling.sigmoid else "softmax"
            raise refuse(
                f"which has {counted(output.shape[1], 'channel')}, but "
                f"{counted(len(self._labelling.structures), 'structure')} under a {activation} "
                f"would have {self._labelling.channels}. Check structures and activation"
            )
        if (found := tuple(output.shape[2:])) not in allowed:
            advice = "The final mask's outputs must have the input's size"
            if field != "final":
                advice = 'Check its stride, and that only a full-size head is "upsampled"'
            raise refuse(
                f"whose size is {list(found)} for an input of {list(size)}, where "
                f"{list(allowed[0])} was expected. {advice}"
            )
        return output
