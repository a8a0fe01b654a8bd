"""The models' mean logits and probabilities, kept block by block for the classes that matter."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from holistic_consistency.engine.predict.blocks import Block, Logits
from holistic_consistency.engine.predict.resampling import along_axes, interpolation_matrix
from holistic_consistency.models.model import Labelling

_COARSE_CELL = 4
_LARGEST_HALF = 60_000


@dataclass(eq=False)
class _Sum:
    block: Block
    rows: list[int]
    values: torch.Tensor

    def widen(self, rows: list[int]) -> list[int]:
        """Make room for more rows, with zeros. It returns where the new ones are."""
        union = sorted({*self.rows, *rows})
        new = [place for place, row in enumerate(union) if row not in self.rows]
        if new:
            values = self.values.new_zeros(len(union), *self.values.shape[1:])
            values[[union.index(row) for row in self.rows]] = self.values
            self.rows, self.values = union, values
        return new


@dataclass(eq=False)
class _Sketch:
    """Of the models so far: all their logits on a coarse grid, and the most that a class can have
    if none of them had it among the contenders.
    """

    coarse: torch.Tensor
    ceiling: torch.Tensor

    def logits_of(self, channels: list[int]) -> torch.Tensor:
        spread = [_coarse_axis(size, self.coarse.device)[1] for size in self.ceiling.shape]
        return along_axes(self.coarse[channels].float(), spread).half().minimum(self.ceiling)


class MeanLogits:
    """Of `count` models. With `margin`, a block keeps only the classes that some model has within
    it, in half precision. The models before that one count with their sketch.
    """

    def __init__(self, labelling: Labelling, count: int, margin: float | None) -> None:
        self._labelling, self._count, self._margin = labelling, count, margin
        self._sums: dict[tuple[int, ...], _Sum] = {}
        self._sketches: dict[tuple[int, ...], _Sketch] = {}

    def add(self, logits: Logits) -> None:
        """`logits` has every channel."""
        values, number = logits.values, logits.block.number
        if self._margin is None:
            if number not in self._sums:
                self._sums[number] = _Sum(logits.block, logits.channels, torch.zeros_like(values))
            self._sums[number].values.add_(values, alpha=1 / self._count)
            return
        total = self._sums.setdefault(number, _Sum(logits.block, [], values[:0].half()))
        new, earlier = total.widen(logits.channels_within(self._margin)), self._sketches.get(number)
        if new and earlier:
            total.values[new] = earlier.logits_of([total.rows[place] for place in new])
        kept = values[total.rows]
        total.values += self._share(kept)
        if self._count > 1:
            shrink = [_coarse_axis(size, values.device)[0] for size in values.shape[1:]]
            best = torch.zeros_like(values[0]) if self._labelling.sigmoid else kept.amax(dim=0)
            own = _Sketch(self._share(along_axes(values, shrink)), self._share(best - self._margin))
            if earlier:
                own = _Sketch(own.coarse + earlier.coarse, own.ceiling + earlier.ceiling)
            self._sketches[number] = own

    def __iter__(self) -> Iterator[Logits]:
        for total in self._sums.values():
            if total.rows:
                yield Logits.of(total.block, total.rows, total.values.float(), self._labelling)

    def _share(self, values: torch.Tensor) -> torch.Tensor:
        return (values.clamp(-_LARGEST_HALF, _LARGEST_HALF) / self._count).half()


class MeanProbabilities:
    """Rows are the model's structures. A class beyond `margin` in a whole block counts as 0."""

    def __init__(
        self, labelling: Labelling, count: int, margin: float | None, *, with_entropy: bool = False
    ) -> None:
        self._labelling, self._count, self._margin = labelling, count, margin
        self._with_entropy = with_entropy
        self._sums: dict[tuple[int, ...], _Sum] = {}
        self._entropies: dict[tuple[int, ...], torch.Tensor] = {}

    def add(self, logits: Logits) -> None:
        """One model's block, with every channel."""
        contenders = logits if self._margin is None else logits.within(self._margin)
        rows = self._labelling.structures_among(contenders.channels)
        if not rows:
            return
        # From every channel, so that those left out still take their share.
        shares = self._labelling.probabilities(logits.values, logits.channels)[1]
        shares = shares if len(rows) == len(shares) else shares[rows]
        number, dtype = logits.block.number, torch.float32 if self._margin is None else torch.half
        total = self._sums.setdefault(number, _Sum(logits.block, [], shares[:0].to(dtype)))
        total.widen(rows)
        total.values[[total.rows.index(row) for row in rows]] += (shares / self._count).to(dtype)
        if self._with_entropy:
            entropy = self._labelling.entropy(logits.values) / self._count
            self._entropies[number] = entropy + self._entropies.get(number, 0)

    def __iter__(self) -> Iterator[tuple[Block, list[int], torch.Tensor]]:
        """Each block that has any structure: their rows, and their values on the scan's grid."""
        for total in self._sums.values():
            yield total.block, total.rows, total.block.on_scan_grid(total.values)

    def entropy_in(self, block: Block) -> torch.Tensor:
        """The models' mean entropy, on the scan's grid."""
        return block.on_scan_grid(self._entropies[block.number][None])[0]


@functools.lru_cache(maxsize=64)
def _coarse_axis(size: int, device: torch.device) -> tuple[torch.Tensor | None, ...]:
    """The least-squares matrix to a sketch's grid, and the linear one back."""
    points = min(size, 2 + (size - 1) // _COARSE_CELL)
    spread = interpolation_matrix(np.linspace(0, points - 1, size), points, "cpu")
    if spread is None:
        return None, None
    return torch.linalg.pinv(spread).to(device), spread.to(device)
