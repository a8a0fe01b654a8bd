"""What scoring needs from an ensemble, whether it is networks or only their masks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from holistic_consistency.core.progress import Progress
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.channel import Channel
from holistic_consistency.models.dropout import Dropout
from holistic_consistency.models.model import TrainingData
from holistic_consistency.results.case import ConfidenceMap
from holistic_consistency.results.record import DeviceRecord, ModelRecord
from holistic_consistency.scoring.consistency import Member, Overlap
from holistic_consistency.scoring.run_lengths import RunLengths

# Less than this, in voxels of the members' own grid, is a speck and not a missed structure.
MIN_MEMBER_VOXELS = 20


@dataclass(frozen=True, eq=False)
class Confidence:
    """What probabilities say of a mask. The baselines have a value for each structure."""

    doubt: np.ndarray
    # The mask against where the models' mean probability is above each of LEVELS.
    levels: Overlap
    soft_dice: np.ndarray | None = None
    # The mean over all voxels of the entropy of a structure's probability, in nats.
    entropy: np.ndarray | None = None
    # Empty unless they were asked for, and can be made.
    maps: dict[ConfidenceMap, np.ndarray] = field(default_factory=dict)


class Prediction(Protocol):
    """An ensemble's answer for one scan. All maps are on that scan's grid."""

    members: list[Member]
    # One label map for each member. Each returns from the GPU as labels, and is then kept and
    # counted as run lengths, which for a whole body are far smaller than its voxels.
    member_labels: list[RunLengths]
    # MIN_MEMBER_VOXELS, in the scan's voxels.
    min_voxels: float
    # The first model's mask under each flip. Empty where these were not kept.
    flip_labels: list[RunLengths]
    device: DeviceRecord
    warnings: list[str]

    def target_labels(self) -> RunLengths:
        """The mask to score when none is given."""

    def confidence(self, mask: Mask, sizes: np.ndarray) -> Confidence:
        """`sizes` are those of the mask's structures."""

    def dropout_labels(self) -> Iterator[list[RunLengths]]:
        """For each dropout run, every member's label map."""


class Ensemble(Protocol):
    """A loaded model of any kind. `Scorer` knows a model by this."""

    record: ModelRecord
    device: DeviceRecord
    # Where a case starts. If that fails, it is tried with less.
    first_device: Device
    # How many models there are, not counting sub-models.
    size: int
    structures: tuple[Structure, ...]
    # Empty if any scan will do.
    channels: tuple[Channel, ...]
    # What scans are turned to, and whether their storage order matters if they are not.
    orientation: str | None
    sees_storage_order: bool
    training: TrainingData
    # None if it can't do dropout runs.
    dropout: Dropout | None
    warnings: list[str]

    def predict(
        self,
        case: str,
        scan: Image,
        structures: Sequence[Structure],
        device: Device,
        progress: Progress,
    ) -> Prediction:
        """Run every member on a scan. `structures` are those of its own that are wanted.

        After a GPU's failure it is called again with another `device`, so it must keep no state.
        """

    def facts(self) -> Iterator[tuple[str, list[str]]]:
        """Titles with their lines, for `inspect`."""
