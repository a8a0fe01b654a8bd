"""One output's logits in a layer of blocks: which classes contend in each, and the labels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from holistic_consistency.engine.predict.blocks import Batch, Layer
from holistic_consistency.engine.predict.devices import upload
from holistic_consistency.models.model import Head, Labelling

# With this many channels or fewer, keeping all of them at full resolution costs little.
_FEW_CHANNELS = 8
# A class that lies this many logits behind at every point of a block is not resampled there.
# Its probability at those points is under 2%.
_MARGIN = 4.0
# For the models' mean, each also keeps its runners-up, up to so many logits: 0.5 GB.
KEPT_LOGITS = 2**27
_LOG2_E = 1 / math.log(2)

# A layer's weights and bias.
Linear = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Shortcuts:
    """What the fast path leaves out, for a model with so many output `channels`."""

    channels: int
    exact: bool

    @property
    def is_lean(self) -> bool:
        """Whether heads are blended on a coarser lattice, and means keep only likely classes."""
        return not self.exact and self.channels > _FEW_CHANNELS

    @property
    def label_margin(self) -> float:
        """A class that is so many logits behind throughout a block is not painted there."""
        return math.inf if self.exact else _MARGIN

    @property
    def mean_margin(self) -> float:
        """The same for the models' means."""
        return _MARGIN if self.is_lean else math.inf

    def runners_up(self, points: int) -> int:
        """How many of a block's best classes are kept for the mean logits, however far behind."""
        return min(self.channels, KEPT_LOGITS // points)

    def step_of(self, head: Head | None) -> tuple[int, ...]:
        """How many voxels apart an output is blended: half a cell, but no finer than two."""
        if head is None or head.upsampled or not self.is_lean:
            return (1, 1, 1)
        return (1, *(max(min(stride, 2), stride // 2) for stride in head.stride))[-3:]


class Logits:
    """Computed when asked for, from a blend's `ring`. They hold until the blend goes on.

    `leads` is indexed [block, channel], and says how near a class comes to winning in the block.
    """

    def __init__(
        self,
        layer: Layer,
        ring: torch.Tensor,
        labelling: Labelling,
        linear: Linear | None = None,
        *,
        of_probabilities: bool = False,
        normalized: bool = False,
    ) -> None:
        """The ring holds logits, or what `linear` turns into them, or else probabilities.

        `normalized` prepares `log_probabilities`. Raises NotFiniteError for NaN or infinite values.
        """
        self.layer, self._ring, self._labelling = layer, ring, labelling
        self._linear, self._of_probabilities = linear, of_probabilities
        leads, totals, lowest = [], [], []
        for _, behind in self.of_every_channel():
            if not labelling.sigmoid:
                behind -= (best := behind.amax(dim=1, keepdim=True))
            leads.append(behind.amax(dim=2).flatten())
            lowest.append(behind.amin()[None])
            if normalized and not labelling.sigmoid:
                # exp2 is several times faster than exp on a CPU, and subnormal floats are slow.
                shares = behind.clamp_(min=-60).mul_(_LOG2_E).exp2_()
                totals.append(shares.sum(dim=1, keepdim=True).log_().add_(best))
        found = torch.cat(leads + lowest).cpu().numpy()
        if not np.isfinite(found).all():
            raise NotFiniteError
        self.leads = found[: -len(lowest)].reshape(len(layer), -1)
        self._log_totals = torch.cat(totals) if totals else None

    def of(self, batch: Batch) -> torch.Tensor:
        """[block, channel, point]."""
        values = batch.windows_of(self._ring).mT
        if self._linear:
            weight, bias = self._linear
            return torch.bmm(weight[batch.channels], values).add_(bias[batch.channels, None])
        if batch.channels.shape[1] < values.shape[1]:
            values = values.gather(1, batch.channels[..., None].expand(-1, -1, values.shape[2]))
        values = values.contiguous()
        if self._of_probabilities:
            values.clamp_(min=torch.finfo(values.dtype).tiny).log_()
        return values

    def log_probabilities(self, batch: Batch) -> torch.Tensor:
        """As `of`. Classes that the batch leaves out take their share. A sigmoid's are log odds."""
        values = self.of(batch)
        return values if self._log_totals is None else values.sub_(self._log_totals[batch.blocks])

    def batches(self, kept: np.ndarray) -> Iterator[Batch]:
        """As the layer's, in sizes that suit `of`."""
        return self.layer.batches(kept, width=self._ring.shape[3])

    def of_every_channel(self) -> Iterator[tuple[Batch, torch.Tensor]]:
        """All blocks, in their order."""
        for batch in self.batches(np.ones((len(self.layer), self._labelling.channels), bool)):
            yield batch, self.of(batch)

    def sketch(self, shrink: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """`log_probabilities` of every block and channel, after a linear map that keeps constants.

        `shrink` takes and gives [block, point, value].
        """
        if self._linear:
            batches = self.batches(np.ones((len(self.layer), 1), bool))
            features = torch.cat([shrink(batch.windows_of(self._ring)) for batch in batches])
            values = self._linear[0] @ features.mT + self._linear[1][:, None]
        else:
            values = torch.cat([shrink(logits.mT).mT for _, logits in self.of_every_channel()])
        return values if self._log_totals is None else values - shrink(self._log_totals.mT).mT

    def labels(self, margin: float, *, is_head: bool = False) -> np.ndarray:
        """In the layer's rows, of the classes that come within `margin` logits of winning.

        A head's points can lie far apart, and only logits place an edge well between those.
        """

        def values_of(batch: Batch) -> torch.Tensor:
            return self.of(batch) if is_head else self._labelling.as_resampled(self.of(batch))

        width = self._ring.shape[3]
        return labels_in(self.layer, self.leads > -margin, values_of, self._labelling, width)


def labels_in(
    layer: Layer,
    kept: np.ndarray,
    values_of: Callable[[Batch], torch.Tensor],
    labelling: Labelling,
    width: int = 0,
) -> np.ndarray:
    """In the layer's rows. Labels, not logits, leave the GPU: a byte or so for a voxel."""
    device, values = layer.lattice.device, labelling.values
    table = upload(values.astype(np.float32), device)
    # Where one class of a softmax is alone, it has the whole block.
    contested = kept.sum(axis=1) > (0 if labelling.sigmoid else 1)
    alone = np.zeros(len(kept)) if labelling.sigmoid else values[kept.argmax(axis=1)]
    labels = upload(alone.astype(np.uint8 if values.max() < 256 else np.int32), device)
    labels = labels[:, None].repeat(1, math.prod(layer.lattice.block))
    for batch in layer.batches(kept & contested[:, None], width=width):
        winners = labelling.labels(batch.on_scan_grid(values_of(batch)), table[batch.channels])
        labels[batch.blocks] = winners.to(labels.dtype)
    return layer.joined(labels)


class NotFiniteError(ArithmeticError):
    """A network gave NaN or infinite outputs. The message is its name."""
