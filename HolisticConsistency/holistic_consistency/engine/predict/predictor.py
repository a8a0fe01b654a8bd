"""One network over a whole scan, finishing it layer by layer as the tiles advance."""

import contextlib
import ctypes
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from holistic_consistency.engine.predict.blocks import Lattice, Logits, NotFiniteError
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.means import MeanLogits
from holistic_consistency.engine.predict.memory import Shortcuts, batch_size, runs_at_once
from holistic_consistency.engine.predict.passes import Flip, aligned, forward, last_layer
from holistic_consistency.engine.predict.prepared_scan import PreparedScan
from holistic_consistency.engine.predict.tiles import (
    Blend,
    Origin,
    cut_tile,
    gaussian_weights,
    tile_rows,
)
from holistic_consistency.images.mask import label_dtype
from holistic_consistency.models.model import Head, Model, Network

# Parameters of glibc's mallopt.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# Setting any of them stops glibc adapting the thresholds, so they get the values it adapts up to.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}


@contextlib.contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc returns each large tensor to the system, which must clear its pages for the next."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        yield
        return
    for parameter, value in _KEEPING.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


Listener = Callable[[Logits], None]


@dataclass(eq=False)
class _Output:
    """One of a pass's outputs, on its way to a label map. With `flip`, from that pass alone."""

    number: int
    head: Head | None
    flip: Flip | None
    blend: Blend
    labels: np.ndarray | None
    listeners: Sequence[Listener] = ()


@dataclass(frozen=True)
class Predictor:
    """`on_tile` is called after each pass of a tile."""

    scan: PreparedScan
    model: Model
    flips: list[Flip]
    device: Device
    shortcuts: Shortcuts
    on_tile: Callable[[], None]

    def label_maps(
        self,
        network: Network,
        *,
        seeds: Sequence[int | None] = (None,),
        keep_flips: bool = False,
        listeners: Sequence[Listener] = (),
    ) -> list[list[np.ndarray]]:
        """For each dropout seed: the network's, its heads', then with `keep_flips` each pass's.

        `listeners` get each block of the network's own logits, under the first seed.
        """
        runs = [self._outputs(network, keep_flips) for _ in seeds]
        runs[0][0].listeners = listeners
        self._run(network, seeds, runs)
        return [[output.labels for output in run if output.labels is not None] for run in runs]

    def stream_logits(self, network: Network, listener: Listener) -> None:
        """Of a network with no heads, making no label map."""
        output = _Output(0, None, None, self._blend(None), None, [listener])
        self._run(network, [None], [[output]])

    def labels_of(self, mean: MeanLogits) -> np.ndarray:
        labels = self._background()
        for logits in mean:
            self._paint(logits, labels)
        return labels

    def runs_at_once(self) -> int:
        shape, voxels = self.scan.voxels.shape[1:], self.scan.scan_voxels
        return runs_at_once(self.model, shape, voxels, self.shortcuts, self.device)

    def _outputs(self, network: Network, keep_flips: bool) -> list[_Output]:
        kinds: list[tuple[int, Head | None, Flip | None]] = [
            (number, head, None) for number, head in enumerate([None, *network.heads])
        ]
        kinds += [(0, None, flip) for flip in self.flips if keep_flips]
        return [_Output(*kind, self._blend(kind[1]), self._background()) for kind in kinds]

    def _blend(self, head: Head | None) -> Blend:
        lattice = Lattice(
            self.scan.voxels.shape[1:],
            self.scan.positions,
            self.shortcuts.step_of(head),
            channels=self.model.labelling.channels,
            small_blocks=self.shortcuts.is_lean,
            device=self.device.sums_on,
        )
        weights = gaussian_weights(self.model.preprocessing.patch_size)
        return Blend(lattice, weights.view((1, *weights.shape)[-3:]).to(self.device.sums_on))

    def _background(self) -> np.ndarray:
        return np.zeros(self.scan.scan_shape, label_dtype(self.model.labelling.structures))

    def _run(
        self, network: Network, seeds: Sequence[int | None], runs: list[list[_Output]]
    ) -> None:
        try:
            place(network, len(self.model.preprocessing.patch_size), self.device)
            with freed_memory_kept():
                self._sweep(network, seeds, runs)
        except NotFiniteError as error:
            raise NotFiniteError(network.name) from error
        finally:
            network.module.to("cpu")

    @torch.inference_mode()
    def _sweep(
        self, network: Network, seeds: Sequence[int | None], runs: list[list[_Output]]
    ) -> None:
        steps, voxels = self.model.preprocessing, self.scan.voxels.to(self.device.sums_on)
        rows = tile_rows(voxels.shape[1:], steps.patch_size, steps.tile_step)
        for row, following in zip(rows, [*(row[0][0] for row in rows[1:]), math.inf], strict=True):
            for batch in self._batches(row, network):
                self._add_passes(network, voxels, batch, seeds, runs)
            for output in (output for run in runs for output in run):
                self._finish(output, following, network)

    def _batches(
        self, origins: Sequence[Origin], network: Network
    ) -> Iterator[list[tuple[Origin, Flip]]]:
        passes = [(origin, flip) for origin in origins for flip in self.flips]
        size = batch_size(self.model, self.device) if network.takes_batches else 1
        return (passes[start : start + size] for start in range(0, len(passes), size))

    def _add_passes(
        self,
        network: Network,
        voxels: torch.Tensor,
        batch: Sequence[tuple[Origin, Flip]],
        seeds: Sequence[int | None],
        runs: list[list[_Output]],
    ) -> None:
        patch = self.model.preprocessing.patch_size
        tiles = torch.stack([cut_tile(voxels, origin, patch).flip(flip) for origin, flip in batch])
        results = forward(network, tiles.to(self.device.name), self.device, seeds)
        for outputs, run in zip(results, runs, strict=True):
            for index, (origin, flip) in enumerate(batch):
                for output in run:
                    if output.flip in (None, flip):
                        _add(output, outputs[output.number][index], origin, flip, patch)
                self.on_tile()

    def _finish(self, output: _Output, first_open_row: float, network: Network) -> None:
        labelling = self.model.labelling
        channels = list(range(labelling.channels))
        linear = None if output.head else last_layer(network)
        for number, layer in output.blend.finished(first_open_row):
            for block in output.blend.lattice.blocks_of(number):
                values = layer[:, :, *block.points[1:]]
                values = through(linear, values) if linear else values.contiguous()
                logits = Logits.of(block, channels, values, labelling)
                for listener in output.listeners:
                    listener(logits)
                if output.labels is not None:
                    self._paint(logits, output.labels)

    def _paint(self, logits: Logits, labels: np.ndarray) -> None:
        contenders = logits.within(self.shortcuts.label_margin)
        contenders.paint(self.scan.seen_part(labels), self.model.labelling)


def place(network: Network, axes: int, device: Device) -> None:
    """One network at a time is on the GPU, so that small cards suffice."""
    network.module.to(device.name)
    # Module.to would refuse a 3D network that also has 2D layers.
    for weight in network.module.parameters():
        if weight.ndim == axes + 2:
            weight.data = weight.data.to(memory_format=device.memory_format(axes))


def _add(
    output: _Output, values: torch.Tensor, origin: Origin, flip: Flip, patch: Sequence[int]
) -> None:
    points = output.blend.points_in(origin)
    axes = len(patch)
    values = aligned(values, output.head, flip, patch, points[-axes:])
    output.blend.add(origin, values if axes == 3 else values[:, None])


def through(linear: tuple[torch.Tensor, torch.Tensor], features: torch.Tensor) -> torch.Tensor:
    weight, bias = (part.to(features) for part in linear)
    voxels = features.movedim(0, -1).reshape(-1, len(features))
    return torch.addmm(bias[:, None], weight, voxels.T).view(-1, *features.shape[1:])
