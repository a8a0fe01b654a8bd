"""One structure's voxels, held so that time and memory don't grow with the box round them.

A far speck makes that box as large as the scan, and a mask may have a thousand such.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from holistic_consistency.images.grid import Box
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.scoring import voxel_sets as sets
from holistic_consistency.scoring.findings.anatomy import Expected
from holistic_consistency.scoring.run_lengths import RunLengths

_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Rows:
    """Runs of voxels along `axis`, from the indices `starts`, which is (3, n)."""

    starts: np.ndarray
    lengths: np.ndarray
    axis: int

    @functools.cached_property
    def box(self) -> Box:
        stops = self.starts.max(axis=1) + 1
        stops[self.axis] = (self.starts[self.axis] + self.lengths).max()
        return tuple(map(slice, self.starts.min(axis=1).tolist(), stops.tolist()))

    def indices(self) -> np.ndarray:
        """Of every voxel: (3, voxels)."""
        found = self.starts.repeat(self.lengths, axis=1)
        found[self.axis] = sets.ranges(
            self.starts[self.axis], self.starts[self.axis] + self.lengths
        )
        return found


def rows_by_value(layer: np.ndarray, order: Reordering) -> dict[int, Rows]:
    """For each value of a [k, j, i] label map but zero, as indices into `order.apply(layer)`."""
    if not layer.size:
        return {}
    runs, width = RunLengths.of(layer), layer.shape[2]
    kept = np.flatnonzero(runs.values)
    kept = kept[np.argsort(runs.values[kept], kind="stable")]
    starts = runs.starts[kept].astype(np.intp)
    stops = starts + runs.lengths[kept]
    # A run may go on in the next row.
    first, last = starts // width, (stops - 1) // width + 1
    rows, run = sets.ranges(first, last), np.arange(len(kept)).repeat(last - first)
    starts, stops = (np.clip(ends[run] - rows * width, 0, width) for ends in (starts, stops))
    stored = [*np.divmod(rows, layer.shape[1]), starts]
    lengths, turned = stops - starts, np.empty((3, len(rows)), np.int32)
    for new, old in enumerate(order.axes):
        flipped = layer.shape[old] - stored[old] - (lengths if old == 2 else 1)
        turned[new] = flipped if new in order.flipped else stored[old]
    values, firsts = np.unique(runs.values[kept][run], return_index=True)
    spans = map(slice, firsts, [*firsts[1:], len(rows)])
    return {
        value: Rows(turned[:, span], lengths[span], order.axes.index(2))
        for value, span in zip(values.tolist(), spans, strict=False)
    }


@dataclass(eq=False)
class Drawn:
    """A structure that has voxels: those of `layer` that equal `value`.

    A large box is looked at in coarser cells, which start at its first corner.
    """

    name: str
    expected: Expected | None
    layer: np.ndarray
    value: int
    rows: Rows
    # Whether the view ends at its low and its high end, for each axis: (3, 2).
    at_edge: np.ndarray
    # Voxels in a cell, along each axis.
    step: tuple[int, ...]

    @property
    def box(self) -> Box:
        return self.rows.box

    @property
    def start(self) -> np.ndarray:
        return np.array([part.start for part in self.box])

    @property
    def partial(self) -> bool:
        return bool(self.at_edge.any())

    @property
    def is_long(self) -> bool:
        """Whether it may wind out of the view and back, as a vessel or the bowel does."""
        return bool(self.expected and (self.expected.flat_ends or self.expected.pieces != 1))

    @functools.cached_property
    def voxels(self) -> int:
        return int(self.rows.lengths.sum())

    @functools.cached_property
    def areas(self) -> list[np.ndarray]:
        """For each axis, the voxels in each slice of its box."""
        rows, starts = self.rows, self.rows.starts - self.start[:, None]
        areas = [np.bincount(along, rows.lengths).astype(int) for along in starts]
        ends = np.bincount(starts[rows.axis] + rows.lengths)
        areas[rows.axis] = (np.bincount(starts[rows.axis], None, len(ends)) - ends).cumsum()[:-1]
        return areas

    @functools.cached_property
    def centre(self) -> np.ndarray:
        """A continuous index, which need not lie inside."""
        return self.start + [np.average(np.arange(len(n)), weights=n) for n in self.areas]

    @property
    def strided(self) -> Box:
        """The first voxel of each cell, as an index into an array that fills the view."""
        return tuple(slice(a.start, a.stop, n) for a, n in zip(self.box, self.step, strict=True))

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """Whether each cell's first voxel is its own."""
        return np.ascontiguousarray(self.within(self.strided))

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """Whether each cell holds any of its voxels, so that what is joined stays joined."""
        if max(self.step) == 1:
            return self.sample
        starts, axis = self.rows.starts - self.start[:, None], self.rows.axis
        firsts = starts // np.array(self.step)[:, None]
        last = (starts[axis] + self.rows.lengths - 1) // self.step[axis]
        cells = np.zeros(self.sample.shape, bool)
        cells[*Rows(firsts, last + 1 - firsts[axis], axis).indices()] = True
        return cells

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The indices of some of its cells, spread over all of it: (n, 3)."""
        flat = np.flatnonzero(self.cells)
        some = flat[:: 1 + len(flat) // _POINTS]
        return np.column_stack(np.unravel_index(some, self.cells.shape)) * self.step + self.start

    def within(self, box: Box) -> np.ndarray:
        """Its voxels in a box of the view."""
        return np.asarray(self.layer[box] == self.value)

    def slice_at(self, axis: int, index: int) -> np.ndarray:
        """Its voxels in one slice of its box, in two dimensions."""
        box, first = list(self.box), self.box[axis].start + index
        box[axis] = slice(first, first + 1)
        return self.within(tuple(box)).squeeze(axis)

    def inner_point(self) -> np.ndarray:
        """The index of a voxel deep inside its largest slice."""
        first = self.box[0].start + int(self.areas[0].argmax())
        box = (slice(first, first + 1), *self.box[1:])
        return sets.inner_point(self.within(box), box)

    def box_of(self, cells: Box) -> Box:
        """The voxels that a box of cells covers."""
        return tuple(
            slice(own.start + part.start * step, min(own.start + part.stop * step, own.stop))
            for part, step, own in zip(cells, self.step, self.box, strict=True)
        )

    def voxels_of(self, chosen: np.ndarray, cells: Box, *, inside: bool = True) -> np.ndarray:
        """Its voxels, or the others, in the `chosen` of a box of cells. Fills `box_of(cells)`."""
        own = self.within(self.box_of(cells))
        for axis, step in enumerate(self.step):
            chosen = chosen.repeat(step, axis) if step > 1 else chosen
        return chosen[sets.whole(own.shape)] & (own if inside else ~own)


def steps_for(shape: tuple[int, ...], spacing: np.ndarray, cells: int) -> tuple[int, ...]:
    """Voxels in a cell along each axis, so that at most `cells` near cubes cover `shape`."""
    step, sizes = [1, 1, 1], spacing.tolist()
    while math.prod(-(-size // n) for size, n in zip(shape, step, strict=True)) > max(cells, 1):
        growing = (axis for axis in range(3) if step[axis] < shape[axis])
        step[min(growing, key=lambda axis: step[axis] * sizes[axis])] += 1
    return tuple(step)
