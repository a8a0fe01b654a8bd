"""Cutting the model's grid into blocks that are resampled to the scan's grid one at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch

from holistic_consistency.engine.predict.resampling import along_axes, interpolation_matrix
from holistic_consistency.images.grid import Box
from holistic_consistency.models.model import Labelling

# Values in one block on the scan's grid, whatever the number of classes: 32 MB of floats.
_BLOCK_VALUES = 2**23
_DEPTH = 16
# Few classes are found in a small block, but a large one takes fewer calls.
_SMALL_SIDE, _LARGE_SIDE = 32, 128


class _Span(NamedTuple):
    points: slice
    # 1 if it starts with the last point of the span before.
    shared: int
    voxels: slice
    matrix: torch.Tensor | None


@dataclass(frozen=True, eq=False)
class Block:
    """`points` is its part of the lattice, and `box` its part of the scan's `seen_part`."""

    number: tuple[int, ...]
    points: Box
    # Within `points`, those that no other block has.
    own: Box
    box: Box
    _matrices: tuple[torch.Tensor | None, ...]

    def on_scan_grid(self, values: torch.Tensor) -> torch.Tensor:
        return along_axes(values.float(), self._matrices)


class Lattice:
    """Every `step`th voxel of the model's grid, and its last."""

    def __init__(
        self,
        shape: Sequence[int],
        positions: Sequence[np.ndarray],
        step: Sequence[int],
        *,
        channels: int,
        small_blocks: bool,
        device: str,
    ) -> None:
        """`positions` says, for each axis, where the scan's voxels lie on the model's grid."""
        self.points = [
            np.r_[: size - 1 : by, size - 1] for size, by in zip(shape, step, strict=True)
        ]
        among = [
            np.interp(along, points, np.arange(len(points)))
            for along, points in zip(positions, self.points, strict=True)
        ]
        side = _SMALL_SIDE if small_blocks else _LARGE_SIDE
        sides = [min(n, len(p)) for n, p in zip((_DEPTH, side, side), self.points, strict=True)]
        growth = math.prod(len(a) / len(p) for a, p in zip(among, self.points, strict=True))
        while channels * max(growth, 1) * math.prod(sides) > _BLOCK_VALUES and max(sides) > 2:
            sides[sides.index(max(sides))] //= 2
        self.sides = tuple(sides)
        self._spans = [
            _spans(len(points), along, side, device)
            for points, along, side in zip(self.points, among, sides, strict=True)
        ]

    def blocks_of(self, layer: int) -> Iterator[Block]:
        """Those that hold any of the scan's voxels."""
        for (j, across), (i, along) in itertools.product(*map(enumerate, self._spans[1:])):
            spans = (self._spans[0][layer], across, along)
            if all(span.voxels.stop > span.voxels.start for span in spans):
                yield Block(
                    (layer, j, i),
                    tuple(span.points for span in spans),
                    tuple(slice(span.shared, None) for span in spans),
                    tuple(span.voxels for span in spans),
                    tuple(span.matrix for span in spans),
                )


def _spans(count: int, positions: np.ndarray, side: int, device: str) -> list[_Span]:
    """Neighbours share a point, so that each can interpolate up to its edge."""
    spans = []
    for start in range(0, count, side):
        first, stop = max(0, start - 1), min(count, start + side)
        voxels = slice(*np.searchsorted(positions, [start - 1, stop - 1], "right").tolist())
        matrix = interpolation_matrix(positions[voxels] - first, stop - first, device)
        spans.append(_Span(slice(first, stop), start - first, voxels, matrix))
    return spans


class NotFiniteError(ArithmeticError):
    """A network gave NaN or infinite outputs. The message is its name."""


@dataclass(frozen=True, eq=False)
class Logits:
    """`values` has a row for each of `channels`. `leads` is how near each comes to winning."""

    block: Block
    channels: list[int]
    values: torch.Tensor
    leads: np.ndarray

    @classmethod
    def of(
        cls, block: Block, channels: list[int], values: torch.Tensor, labelling: Labelling
    ) -> "Logits":
        lowest, highest = torch.aminmax(values)
        behind = values if labelling.sigmoid else values - values.amax(dim=0)
        found = torch.cat([behind.flatten(1).amax(dim=1), (highest - lowest)[None]]).cpu().numpy()
        if not np.isfinite(found).all():
            raise NotFiniteError
        return cls(block, channels, values, found[:-1])

    def channels_within(self, margin: float) -> list[int]:
        return list(compress(self.channels, self.leads > -margin))

    def within(self, margin: float) -> "Logits":
        rows = np.flatnonzero(self.leads > -margin).tolist()
        if len(rows) == len(self.channels):
            return self
        return Logits(self.block, self.channels_within(margin), self.values[rows], self.leads[rows])

    def paint(self, labels: np.ndarray, labelling: Labelling) -> None:
        """Into the `seen_part` of a map that holds zeros."""
        if len(self.channels) > (0 if labelling.sigmoid else 1):
            winners = labelling.labels(self.block.on_scan_grid(self.values), self.channels)
            labels[self.block.box] = winners.cpu().numpy()
        elif self.channels and self.channels[0]:
            labels[self.block.box] = labelling.structures[self.channels[0] - 1].value
