"""The scan in equal blocks, so that no array holds every class on the scan's grid.

Few classes matter in one block. Blocks in which equally many do go through the device together,
and the host waits for it only once or twice for each layer of blocks.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from holistic_consistency.engine.predict.devices import upload
from holistic_consistency.engine.predict.resampling import along_axes

# A block spans about so many points along each axis.
BLOCK_POINTS = 16
# Values in one block on the scan's grid, whatever the number of classes: 32 MB of floats.
_BLOCK_VALUES = 2**23
# Values in one batch. A processor wants them in its cache, and a GPU wants few calls.
_CPU_BATCH_VALUES, _GPU_BATCH_VALUES = 2**20, 2**24


class Lattice:
    """Every `step`th voxel of the model's grid and its last: the points that hold an output."""

    def __init__(
        self,
        shape: Sequence[int],
        positions: Sequence[np.ndarray],
        step: Sequence[int],
        *,
        channels: int,
        device: str,
    ) -> None:
        """`positions` says, for each axis, where the scan's voxels lie on the model's grid."""
        self.device = device
        self.points = [
            np.r_[: size - 1 : by, size - 1] for size, by in zip(shape, step, strict=True)
        ]
        among = [
            np.interp(along, points, np.arange(len(points)))
            for along, points in zip(positions, self.points, strict=True)
        ]
        sides = [min(len(along), max(1, round(BLOCK_POINTS / _gap(along)))) for along in among]
        while channels * math.prod(sides) > _BLOCK_VALUES and max(sides) > 1:
            sides[sides.index(max(sides))] //= 2
        self.axes = [
            _Axis(along, len(points), side, device)
            for along, points, side in zip(among, self.points, sides, strict=True)
        ]
        # The shapes of a block on the scan's grid, and of the points that it is interpolated from.
        self.block = tuple(axis.side for axis in self.axes)
        self.window = tuple(axis.windows.shape[1] for axis in self.axes)
        # The points of all windows. Neighbours each hold those between them.
        self.size = math.prod(axis.windows.numel() for axis in self.axes)


class _Axis:
    """Its tensors have a row for each block. The last block is padded with its last voxel."""

    def __init__(self, positions: np.ndarray, points: int, side: int, device: str) -> None:
        self.size, self.blocks = len(positions), -(-len(positions) // side)
        self.side = -(-self.size // self.blocks)
        voxels = np.arange(self.blocks * self.side).reshape(self.blocks, -1)
        along, reach = positions[voxels.clip(max=self.size - 1)], _gap(positions) / 2
        # Each point within the scan is one block's own. Interpolating takes a few more.
        self.first = np.floor(along[:, 0]).astype(int)
        self.first[0] = np.clip(math.ceil(positions[0] - reach), 0, self.first[0])
        stop = np.r_[self.first[1:], min(points, math.floor(positions[-1] + reach) + 1)]
        self.last = np.maximum(np.ceil(along[:, -1]).astype(int), stop - 1)
        spread = self.first[:, None] + np.arange((self.last - self.first).max() + 1)
        self.windows = upload(np.minimum(spread, self.last[:, None]), device)
        self.own = upload((spread < stop[:, None]).astype(np.float32), device)
        self.inside = upload((voxels < self.size).astype(np.float32), device)
        self.matrices: torch.Tensor | None = None
        if not np.array_equal(positions, np.arange(points)):
            weights = np.maximum(1 - np.abs(along[..., None] - spread[:, None]), 0)
            self.matrices = upload(weights.astype(np.float32), device)


@dataclass(frozen=True, eq=False)
class Layer:
    """The blocks that share their rows of the first axis. They are numbered row by row."""

    lattice: Lattice
    number: int

    def __len__(self) -> int:
        return math.prod(axis.blocks for axis in self.lattice.axes[1:])

    @property
    def rows(self) -> slice:
        """Of the scan's `seen_part`."""
        axis = self.lattice.axes[0]
        return slice(self.number * axis.side, min(axis.size, (self.number + 1) * axis.side))

    def box_of(self, block: int) -> tuple[slice, ...]:
        """A block's part of the scan's `seen_part`."""
        axes = self.lattice.axes[1:]
        in_plane = (
            slice(n * axis.side, min(axis.size, (n + 1) * axis.side))
            for n, axis in zip(divmod(block, axes[1].blocks), axes, strict=True)
        )
        return self.rows, *in_plane

    def batches(self, kept: np.ndarray, *, width: int = 0) -> Iterator["Batch"]:
        """The blocks that keep any channel. `kept` holds booleans, indexed [block, channel].

        `width` is how many values the caller reads for each point.
        """
        lattice, counts = self.lattice, kept.sum(axis=1)
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        channels = np.nonzero(kept[order])[1]
        there = upload(np.r_[order, channels], lattice.device)
        most = _CPU_BATCH_VALUES if lattice.device == "cpu" else _GPU_BATCH_VALUES
        first = row = 0
        while first < len(order):
            count = int(counts[order[first]])
            each = max(
                count * math.prod(lattice.block), max(count, width) * math.prod(lattice.window)
            )
            blocks = order[first : first + max(1, most // each)]
            blocks = blocks[counts[blocks] == count]
            rows = slice(row, row + len(blocks) * count)
            yield Batch(
                self,
                there[first : first + len(blocks)],
                there[len(order) :][rows].view(-1, count),
                blocks,
                channels[rows].reshape(-1, count),
            )
            first, row = first + len(blocks), rows.stop

    def split(self, values: torch.Tensor) -> torch.Tensor:
        """From [..., k, j, i] in the layer's `rows` to [..., block, voxel], padded with zeros."""
        depth, across, along = self.lattice.axes
        sizes = (depth.side, across.blocks * across.side, along.blocks * along.side)
        missing = [size - n for size, n in zip(sizes, values.shape[-3:], strict=True)]
        padded = functional.pad(values, [n for end in missing[::-1] for n in (0, end)])
        cut = padded.view(-1, depth.side, across.blocks, across.side, along.blocks, along.side)
        return cut.permute(0, 2, 4, 1, 3, 5).reshape(*values.shape[:-3], len(self), -1)

    def joined(self, values: torch.Tensor) -> np.ndarray:
        """From [block, voxel] on the device to [k, j, i] in the layer's `rows`, on the host."""
        depth, across, along = self.lattice.axes
        cut = values.view(across.blocks, along.blocks, *self.lattice.block)
        whole = cut.permute(2, 0, 3, 1, 4).reshape(depth.side, across.blocks * across.side, -1)
        return whole.cpu().numpy()[: self.rows.stop - self.rows.start, : across.size, : along.size]


@dataclass(frozen=True, eq=False)
class Batch:
    """Blocks of one layer, with equally many `channels` each, which ascend.

    Its values are indexed [block, channel, ...], as `channels` is.
    """

    layer: Layer
    blocks: torch.Tensor
    channels: torch.Tensor
    # The same numbers, for use without a wait for the device.
    host_blocks: np.ndarray
    host_channels: np.ndarray

    def entries(self, table: torch.Tensor) -> torch.Tensor:
        """Of a table that is indexed [block, channel, ...] for the whole layer."""
        return table[self.blocks[:, None], self.channels]

    def windows_of(self, ring: torch.Tensor) -> torch.Tensor:
        """[block, point, value], from [k, j, i, value] at the lattice's points, with k wrapped."""
        k, j, i = self._along(lambda axis: axis.windows)
        rows, height, width = ring.shape[:3]
        flat = ((k % rows)[:, :, None, None] * height + j[:, None, :, None]) * width + i[
            :, None, None
        ]
        found = ring.flatten(0, 2).index_select(0, flat.flatten())
        return found.float().view(len(self.blocks), -1, ring.shape[3])

    def on_scan_grid(self, values: torch.Tensor) -> torch.Tensor:
        """From [block, channel, point] to [block, channel, voxel]."""
        matrices = [
            None if axis.matrices is None else axis.matrices.index_select(0, places)
            for axis, places in self._places
        ]
        return along_axes(values.unflatten(2, self.layer.lattice.window), matrices).flatten(2)

    def own_points(self) -> torch.Tensor:
        """[block, 1, point]: 1 where no other block counts the point, else 0."""
        return _outer(*self._along(lambda axis: axis.own))

    def inside(self) -> torch.Tensor:
        """[block, 1, voxel]: 0 in the padding, else 1."""
        return _outer(*self._along(lambda axis: axis.inside))

    def _along(self, table: Callable[[_Axis], torch.Tensor]) -> list[torch.Tensor]:
        return [table(axis).index_select(0, places) for axis, places in self._places]

    @functools.cached_property
    def _places(self) -> list[tuple[_Axis, torch.Tensor]]:
        """Each axis, with the blocks' numbers along it."""
        depth, across, along = self.layer.lattice.axes
        return [
            (depth, torch.full_like(self.blocks, self.layer.number)),
            (across, self.blocks // along.blocks),
            (along, self.blocks % along.blocks),
        ]


def _outer(k: torch.Tensor, j: torch.Tensor, i: torch.Tensor) -> torch.Tensor:
    return (k[:, :, None, None] * j[:, None, :, None] * i[:, None, None]).flatten(1)[:, None]


def _gap(positions: np.ndarray) -> float:
    """From one voxel to the next, in points. A lone voxel spans all that lies round it."""
    if len(positions) == 1:
        return 2 * float(positions[0]) + 1
    return max(float(positions[-1] - positions[0]), 1) / (len(positions) - 1)
