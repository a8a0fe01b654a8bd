"""The models' mean logits and probabilities, kept in each block for the classes that matter.

Every term is rounded to a fixed grid, so that sums are exact, and the same in any order.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from holistic_consistency.engine.predict.blocks import Batch, Layer
from holistic_consistency.engine.predict.devices import upload
from holistic_consistency.engine.predict.logits import Logits, Shortcuts, labels_in
from holistic_consistency.engine.predict.memory import check_growth
from holistic_consistency.engine.predict.resampling import along_axes, interpolation_matrix
from holistic_consistency.images.grid import Box
from holistic_consistency.models.model import Labelling

# Points between two of a sketch's.
_SKETCH_CELL = 4


class Means:
    """The logits of the first `logits_of` models that are added, and likewise probabilities."""

    def __init__(
        self,
        labelling: Labelling,
        shortcuts: Shortcuts,
        *,
        logits_of: int = 0,
        probabilities_of: int = 0,
        with_entropy: bool = False,
    ) -> None:
        lean = shortcuts.is_lean
        self._recipe = _Recipe(
            labelling,
            shortcuts,
            logits=_FixedPoint(logits_of, 2**16),
            sketches=_FixedPoint(logits_of, 2**7, short=True),
            shares=_FixedPoint(probabilities_of, 2**14 if lean else 2**23, short=lean),
            entropy=_FixedPoint(probabilities_of * with_entropy, 2**16),
        )
        self._layers: dict[int, LayerMeans] = {}

    def add(self, logits: Logits) -> None:
        """One layer of one model, `normalized`."""
        if (number := logits.layer.number) not in self._layers:
            self._layers[number] = LayerMeans(self._recipe, logits.layer)
        self._layers[number].add(logits)

    def __iter__(self) -> Iterator["LayerMeans"]:
        return iter(self._layers.values())


class _Recipe(NamedTuple):
    labelling: Labelling
    shortcuts: Shortcuts
    logits: "_FixedPoint"
    sketches: "_FixedPoint"
    shares: "_FixedPoint"
    entropy: "_FixedPoint"


class LayerMeans:
    """A block keeps the classes that any model has near the lead there.

    A model that has one far behind counts with 0 as its probability, and with a coarse sketch of
    its logits.
    """

    def __init__(self, recipe: _Recipe, layer: Layer) -> None:
        self.layer, self._recipe, self._added = layer, recipe, 0
        self._logits = _Sums(layer, recipe.labelling.channels, recipe.logits)
        self._shares = _Sums(layer, recipe.labelling.channels, recipe.shares)
        self._entropy = torch.zeros((), device=layer.lattice.device)
        # Of the models that left a class out: their sketches, and the most that they can have.
        self._sketches: list[torch.Tensor] = []

    @property
    def likely(self) -> np.ndarray:
        """Where a class has any probability: booleans, indexed [block, channel]."""
        return self._shares.kept

    def add(self, logits: Logits) -> None:
        recipe, shortcuts = self._recipe, self._recipe.shortcuts
        likely = near = logits.leads > -shortcuts.mean_margin
        if recipe.logits.count > 1:
            # Another model may have a runner-up ahead.
            ranks = np.argsort(np.argsort(-logits.leads, axis=1, kind="stable"), axis=1)
            near = likely | (ranks < shortcuts.runners_up(self.layer.lattice.size))
        if recipe.logits.count:
            self._logits.make_room(near)
        if self._added < recipe.logits.count:
            for batch in logits.batches(near):
                self._logits.add(batch, logits.log_probabilities(batch))
            if max(recipe.logits.count, recipe.shares.count) > 1 and not near.all():
                self._add_sketch(logits, ~near)
        if recipe.shares.count:
            self._shares.make_room(likely)
            for batch in logits.batches(likely):
                values = logits.log_probabilities(batch)
                self._shares.add(
                    batch, values.sigmoid_() if recipe.labelling.sigmoid else values.exp_()
                )
        if recipe.entropy.count:
            found = [recipe.labelling.entropy(values) for _, values in logits.of_every_channel()]
            self._entropy = recipe.entropy.term(torch.cat(found)) + self._entropy
        self._added += 1

    def logits_of(self, batch: Batch) -> torch.Tensor:
        """[block, channel, point], up to a constant at each point."""
        values, lattice = self._logits.mean_of(batch), self.layer.lattice
        if self._sketches:
            scale = self._recipe.sketches.scale
            coarse, ceiling = (batch.entries(sums) / scale for sums in self._sketches)
            spreads = [_sketch_axis(size, lattice.device)[1] for size in lattice.window]
            values += along_axes(coarse, spreads).flatten(2).clamp_(max=ceiling[..., None])
        return values

    def probabilities_of(self, batch: Batch) -> torch.Tensor:
        """[block, channel, point], of classes that are `likely`."""
        return self._shares.mean_of(batch)

    def entropy(self) -> np.ndarray:
        """The models' mean entropy, in the layer's rows."""
        batches = self.layer.batches(np.ones((len(self.layer), 1), bool))
        found = torch.cat(
            [batch.on_scan_grid(self._entropy[batch.blocks, None]) for batch in batches]
        )
        return self.layer.joined(found / self._recipe.entropy.scale)

    def labels(self) -> np.ndarray:
        """Of the mean logits, in the layer's rows."""
        labelling, kept = self._recipe.labelling, self._logits.kept
        leads = torch.full(kept.shape, -math.inf, device=self.layer.lattice.device)
        for batch in self.layer.batches(kept):
            values = self.logits_of(batch)
            behind = values if labelling.sigmoid else values.sub_(values.amax(1, keepdim=True))
            leads[batch.blocks[:, None], batch.channels] = behind.amax(dim=2)
        contending = leads.cpu().numpy() > -self._recipe.shortcuts.label_margin
        return labels_in(self.layer, contending, self.logits_of, labelling)

    def likeliest_labels(self) -> np.ndarray:
        """Of the mean probabilities, in the layer's rows."""
        labelling = self._recipe.labelling
        return labels_in(
            self.layer, self.likely, lambda b: self.probabilities_of(b) - 0.5, labelling
        )

    @torch.inference_mode()
    def structures_on_host(self) -> list[tuple[Box, np.ndarray, np.ndarray]]:
        """Each block that has any structure: its box, their channels and their probabilities."""
        batches = list(self.layer.batches(self.likely & (self._recipe.labelling.values > 0)))
        if not batches:
            return []
        parts = [
            batch.on_scan_grid(self.probabilities_of(batch)).flatten(0, 1) for batch in batches
        ]
        rows, found = torch.cat(parts).cpu().numpy().reshape(-1, *self.layer.lattice.block), []
        for batch in batches:
            for block, channels in zip(
                batch.host_blocks.tolist(), batch.host_channels, strict=True
            ):
                box = self.layer.box_of(block)
                shares, rows = np.split(rows, [len(channels)])
                found.append((box, channels, shares[:, *(slice(s.stop - s.start) for s in box)]))
        return found

    def _add_sketch(self, logits: Logits, left_out: np.ndarray) -> None:
        window, device = self.layer.lattice.window, self.layer.lattice.device
        fits = [_sketch_axis(size, device)[0] for size in window]
        shape = [size if fit is None else len(fit) for size, fit in zip(window, fits, strict=True)]

        def shrink(values: torch.Tensor) -> torch.Tensor:
            return along_axes(values.unflatten(1, window), [*fits, None]).flatten(1, 3)

        weights, term = upload(left_out.astype(np.float32), device), self._recipe.sketches.term
        coarse = (logits.sketch(shrink) * weights[..., None]).unflatten(2, shape)
        terms = [term(coarse), term(upload(logits.leads, device) * weights)]
        self._sketches = list(map(torch.add, self._sketches, terms)) or terms


class _FixedPoint:
    """How a mean of `count` terms is kept: as whole numbers, of which `scale` make 1.

    A `short` one has 16 bits, and cuts what lies beyond them.
    """

    def __init__(self, count: int, scale: int, *, short: bool = False) -> None:
        self.count, self.dtype = count, torch.int16 if short else torch.float32
        self._factor = max(1, scale // max(count, 1))
        self.scale = self._factor * count
        self._limit = (2**15 - 1) // max(count, 1) if short else 1e30

    def term(self, values: torch.Tensor) -> torch.Tensor:
        """It overwrites the values."""
        return values.mul_(self._factor).round_().clamp_(-self._limit, self._limit).to(self.dtype)


class _Sums:
    """A row of points for each block and channel that is `kept`."""

    def __init__(self, layer: Layer, channels: int, kind: _FixedPoint) -> None:
        self._kind, self._device = kind, layer.lattice.device
        self._host_rows = np.full((len(layer), channels), -1)
        self._rows = upload(self._host_rows, self._device)
        points = math.prod(layer.lattice.window)
        self._values = torch.zeros(0, points, dtype=kind.dtype, device=self._device)

    @property
    def kept(self) -> np.ndarray:
        return self._host_rows >= 0

    def make_room(self, wanted: np.ndarray) -> None:
        new, (rows, points) = wanted & ~self.kept, self._values.shape
        if count := int(new.sum()):
            check_growth(count * points * self._values.element_size(), self._device)
            self._host_rows[new] = rows + np.arange(count)
            self._rows = upload(self._host_rows, self._device)
            self._values = torch.cat([self._values, self._values.new_zeros(count, points)])

    def add(self, batch: Batch, values: torch.Tensor) -> None:
        rows = batch.entries(self._rows).flatten()
        self._values.index_add_(0, rows, self._kind.term(values).flatten(0, 1))

    def mean_of(self, batch: Batch) -> torch.Tensor:
        found = self._values.index_select(0, batch.entries(self._rows).flatten())
        return found.float().div_(self._kind.scale).unflatten(0, batch.channels.shape)


@functools.lru_cache(maxsize=64)
def _sketch_axis(size: int, device: str) -> tuple[torch.Tensor | None, ...]:
    """The least-squares matrix to a sketch's grid, and the linear one back."""
    points = min(size, 2 + max(0, size - 3) // _SKETCH_CELL)
    spread = interpolation_matrix(np.linspace(0, points - 1, size), points)
    if spread is None:
        return None, None
    return upload(torch.linalg.pinv(spread).numpy(), device), upload(spread.numpy(), device)
