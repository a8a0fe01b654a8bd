"""One network over a whole scan, finishing it layer by layer as the tiles advance."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from holistic_consistency.core.progress import Progress, StepCounter, part_of
from holistic_consistency.engine.predict.blocks import Lattice
from holistic_consistency.engine.predict.devices import Device, upload
from holistic_consistency.engine.predict.logits import Linear, Logits, NotFiniteError, Shortcuts
from holistic_consistency.engine.predict.means import Means
from holistic_consistency.engine.predict.memory import (
    batch_size,
    check_memory,
    freed_memory_kept,
    runs_at_once,
)
from holistic_consistency.engine.predict.passes import (
    Flip,
    aligned,
    flips_of,
    forward,
    last_layer,
    put_on_device,
)
from holistic_consistency.engine.predict.prepared_scan import (
    PreparedScan,
    model_shape,
    prepare_scan,
    prepare_second_stage,
)
from holistic_consistency.engine.predict.tiles import (
    Blend,
    Origin,
    cut_tile,
    tile_rows,
    tile_weights,
)
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import label_dtype
from holistic_consistency.models.model import Head, Model, Network
from holistic_consistency.scoring.run_lengths import RunLengths

Listener = Callable[[Logits], None]
# Of a cascade's progress.
_FIRST_STAGE_SHARE = 0.2


def prepare_predictor(
    scan: Image, model: Model, device: Device, progress: Progress, *, mirror: bool, runs: int = 1
) -> "tuple[Predictor, StepCounter]":
    """Bring the scan to the model's grid. A cascade's first stage is run here.

    The counter expects each network to go over the scan `runs` times. Raises InputError if the run
    can't fit in memory.
    """
    steps, shortcuts = model.preprocessing, Shortcuts(model.labelling.channels, device.exact)
    check_memory(model, model_shape(scan, steps), math.prod(scan.grid.shape), shortcuts, device)
    if first := model.first_stage:
        turned = replace(first.model.preprocessing, orientation=steps.orientation)
        coarse = replace(first.model, preprocessing=turned)
        share = part_of(progress, 0, _FIRST_STAGE_SHARE, "First stage: ")
        labels = ensemble_labels(scan, coarse, device, share, mirror=mirror)
        prepared = prepare_second_stage(scan, steps, first, labels)
        progress = part_of(progress, _FIRST_STAGE_SHARE, 1)
    else:
        prepared = prepare_scan(scan, steps, device.sums_on)
    flips = flips_of(steps.mirror_axes if mirror else ())
    rows = tile_rows(prepared.voxels.shape[1:], steps)
    counter = StepCounter(progress, sum(map(len, rows)) * len(flips) * len(model.networks) * runs)
    return Predictor(prepared, model, flips, device, shortcuts, counter.advance), counter


def ensemble_labels(
    scan: Image, model: Model, device: Device, progress: Progress, *, mirror: bool
) -> np.ndarray:
    """The ensemble's mask and nothing else: no heads are run, and no postprocessing."""
    networks = tuple(replace(network, heads=()) for network in model.networks)
    predictor, counter = prepare_predictor(
        scan, replace(model, networks=networks), device, progress, mirror=mirror
    )
    counter.say("Segmenting")
    if len(networks) == 1:
        return predictor.label_maps(networks[0])[0][0]
    mean = Means(model.labelling, predictor.shortcuts, logits_of=len(networks))
    for network in networks:
        predictor.stream_logits(network, mean.add)
    return predictor.labels_of(mean)


@dataclass(eq=False)
class _Output:
    """One of a pass's outputs, on its way to a label map. With `flip`, from that pass alone."""

    number: int
    head: Head | None
    flip: Flip | None
    blend: Blend
    # Its last layer, if that waits until the tiles are blended.
    linear: Linear | None
    # Each finished layer's rows and labels. Dense maps would add gigabytes to the blends' memory.
    labels: list[tuple[slice, RunLengths]] | None
    listener: Listener | None = None


@dataclass(frozen=True)
class Predictor:
    """Runs any of the model's networks over one scan. `on_tile` is called after each pass.

    Label maps are [k, j, i] arrays on the scan's grid, in the computer's RAM.
    """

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
        listener: Listener | None = None,
    ) -> list[list[np.ndarray]]:
        """For each dropout seed: the network's, its heads', then with `keep_flips` each pass's.

        `listener` gets each layer of the network's own logits, under the first seed.
        """
        runs = [self._outputs(network, keep_flips) for _ in seeds]
        runs[0][0].listener = listener
        self._run(network, seeds, runs)
        return [
            [
                self._joined((rows, part.dense()) for rows, part in output.labels or ())
                for output in run
            ]
            for run in runs
        ]

    def stream_logits(self, network: Network, listener: Listener) -> None:
        """Of a network with no heads, making no label map."""
        output = _Output(
            0, None, None, self._blend(None), self._linear(network, None), None, listener
        )
        self._run(network, [None], [[output]])

    @torch.inference_mode()
    def labels_of(self, means: Means, *, by_probability: bool = False) -> np.ndarray:
        """The label map of the models' mean logits, or of their mean probabilities."""
        return self._joined(
            (mean.layer.rows, mean.likeliest_labels() if by_probability else mean.labels())
            for mean in means
        )

    def runs_at_once(self) -> int:
        """How many seeds `label_maps` can be given within the free memory."""
        shape, voxels = self.scan.voxels.shape[1:], self.scan.scan_voxels
        return runs_at_once(self.model, shape, voxels, self.shortcuts, self.device)

    @functools.cached_property
    def _batch_size(self) -> int:
        """One for all networks. It sets how a GPU rounds, which must not follow their order."""
        return batch_size(self.model, self.scan.voxels.shape[1:], self.shortcuts, self.device)

    def _outputs(self, network: Network, keep_flips: bool) -> list[_Output]:
        own = None if self.model.preprocessing.averages_flips else ()
        kinds: list[tuple[int, Head | None, Flip | None]] = [
            (number, head, own) for number, head in enumerate([None, *network.heads])
        ]
        kinds += [(0, None, flip) for flip in self.flips if keep_flips and flip != own]
        return [
            _Output(
                number,
                head,
                flip,
                self._blend(head),
                self._linear(network, head),
                [],
            )
            for number, head, flip in kinds
        ]

    def _linear(self, network: Network, head: Head | None) -> Linear | None:
        if not (linear := last_layer(network, head, self.model)):
            return None
        weight, bias = (upload(p.detach().cpu().numpy(), self.device.sums_on) for p in linear)
        return weight, bias

    def _blend(self, head: Head | None) -> Blend:
        lattice = Lattice(
            self.scan.voxels.shape[1:],
            self.scan.positions,
            self.shortcuts.step_of(head),
            channels=self.model.labelling.channels,
            device=self.device.sums_on,
        )
        steps = self.model.preprocessing
        weights = tile_weights(steps).numpy().reshape((1, *steps.patch_size)[-3:])
        # A small probability needs float32's range.
        dtype = torch.float32 if steps.blends_probabilities else self.device.blends_in
        return Blend(lattice, upload(weights, lattice.device), dtype)

    def _joined(self, layers: Iterable[tuple[slice, np.ndarray]]) -> np.ndarray:
        labels = np.zeros(self.scan.scan_shape, label_dtype(self.model.labelling.structures))
        for rows, found in layers:
            self.scan.seen_part(labels)[rows] = found
        return labels

    def _run(
        self, network: Network, seeds: Sequence[int | None], runs: list[list[_Output]]
    ) -> None:
        try:
            put_on_device(network, len(self.model.preprocessing.patch_size), self.device)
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
        rows = tile_rows(voxels.shape[1:], steps)
        for row, following in zip(rows, [*(row[0][0] for row in rows[1:]), math.inf], strict=True):
            for batch in self._batches(row, network):
                self._add_passes(network, voxels, batch, seeds, runs)
            for output in (output for run in runs for output in run):
                self._finish(output, following)

    def _batches(
        self, origins: Sequence[Origin], network: Network
    ) -> Iterator[list[tuple[Origin, Flip]]]:
        passes = [(origin, flip) for origin in origins for flip in self.flips]
        size = self._batch_size if network.takes_batches else 1
        return (passes[start : start + size] for start in range(0, len(passes), size))

    def _add_passes(
        self,
        network: Network,
        voxels: torch.Tensor,
        batch: Sequence[tuple[Origin, Flip]],
        seeds: Sequence[int | None],
        runs: list[list[_Output]],
    ) -> None:
        steps = self.model.preprocessing
        patch, fill = steps.patch_size, steps.window.padding if steps.window else "constant"
        tiles = torch.stack([cut_tile(voxels, at, patch, fill).flip(flip) for at, flip in batch])
        early = {output.number for output in runs[0] if output.linear}
        results = forward(network, tiles.to(self.device.name), self.device, seeds, early)
        for outputs, run in zip(results, runs, strict=True):
            for index, (origin, flip) in enumerate(batch):
                for output in run:
                    if output.flip in (None, flip):
                        values = outputs[output.number][index]
                        if steps.blends_probabilities and not output.head:
                            values = values.float().softmax(dim=0)
                        _add(output, values, origin, flip, patch)
                self.on_tile()

    def _finish(self, output: _Output, first_open_row: float) -> None:
        for layer, ring in output.blend.finished(first_open_row):
            logits = Logits(
                layer,
                ring,
                self.model.labelling,
                output.linear,
                of_probabilities=self.model.preprocessing.blends_probabilities and not output.head,
                normalized=output.listener is not None,
            )
            if output.listener:
                output.listener(logits)
            if output.labels is not None:
                labels = logits.labels(self.shortcuts.label_margin, is_head=bool(output.head))
                output.labels.append((layer.rows, RunLengths.of(labels)))


def _add(
    output: _Output, values: torch.Tensor, origin: Origin, flip: Flip, patch: Sequence[int]
) -> None:
    points = output.blend.points_in(origin)
    axes = len(patch)
    values = aligned(values, output.head, flip, patch, points[-axes:])
    output.blend.add(origin, values if axes == 3 else values[None])
