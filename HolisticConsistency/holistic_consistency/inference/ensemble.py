"""Running the whole ensemble on one scan, keeping label maps and running sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from holistic_consistency.images.mask import MAX_LABEL, label_dtype
from holistic_consistency.images.structure import Structure
from holistic_consistency.inference.devices import Device
from holistic_consistency.inference.passes import flips_of
from holistic_consistency.inference.predictor import Predictor
from holistic_consistency.inference.prepared_scan import PreparedScan
from holistic_consistency.inference.progress import Progress, StepCounter
from holistic_consistency.inference.roster import members_of, stand_in_for_sub_models
from holistic_consistency.inference.settings import Settings
from holistic_consistency.inference.tiles import tile_boxes
from holistic_consistency.models.model import Model, Network
from holistic_consistency.scoring.member import Member

DROPOUT_SEED = 0


@dataclass(frozen=True, eq=False)
class Prediction:
    """Label maps are on the scan's grid, and the two tensors on the model's."""

    members: list[Member]
    member_labels: list[np.ndarray]
    # Of the ensemble's mean, or of the first model, as the settings say.
    target_labels: np.ndarray
    target_logits: torch.Tensor
    # The mean over all members, indexed [structure, k, j, i].
    mean_probabilities: torch.Tensor


class EnsembleRun:
    def __init__(
        self,
        scan: PreparedScan,
        model: Model,
        structures: Sequence[Structure],
        settings: Settings,
        device: Device,
        progress: Progress,
    ) -> None:
        self._scan, self._model, self._settings = scan, model, settings
        self._structures = structures
        self._stand_in = stand_in_for_sub_models(model, settings)
        steps = model.preprocessing
        tiles = len(tile_boxes(scan.voxels.shape[1:], steps.patch_size, steps.tile_step))
        self._steps = StepCounter(
            progress, tiles * len(model.networks) * (1 + settings.dropout_runs)
        )
        flips = flips_of(steps.mirror_axes if settings.mirror else ())
        self.predictor = Predictor(scan.voxels, steps, flips, device, self._steps.advance)

    def predict(self) -> Prediction:
        model, labelling = self._model, self._model.labelling
        members, label_maps = [], []
        shape = self._scan.voxels.shape[1:]
        device = self.predictor.device.name
        target = torch.zeros(labelling.channels, *shape, device=device)
        probabilities = torch.zeros(len(self._structures), *shape, device=device)
        targets = model.networks[:1] if self._settings.target == "first" else model.networks
        for index, network in enumerate(model.networks):
            self._steps.say(f"Running model {index + 1} of {len(model.networks)}")
            own = members_of(network, model, self._settings, self._scan.scan_voxels_per_voxel)
            for member, logits in zip(own, self._member_logits(network), strict=True):
                if member.kind == "model" and index < len(targets):
                    target.add_(logits, alpha=1 / len(targets))
                probabilities += labelling.probabilities(logits, self._structures)
                label_maps.append(self._labels_on_scan_grid(logits))
            members += own
        labels = label_maps[0] if len(targets) == 1 else self._labels_on_scan_grid(target)
        return Prediction(members, label_maps, labels, target, probabilities.div_(len(members)))

    def dropout_labels(self, run: int) -> Iterator[np.ndarray]:
        """Every model's and sub-model's label map under dropout, one at a time."""
        self._steps.say(f"Dropout run {run + 1} of {self._settings.dropout_runs}")
        for network in self._model.networks:
            for logits in self._dropout_logits(network, run):
                yield self._labels_on_scan_grid(logits)

    def _member_logits(self, network: Network) -> Iterator[torch.Tensor]:
        yield from self.predictor.logits(network, keep_flips=self._stand_in == "flip")
        if self._stand_in == "dropout":
            for run in range(self._settings.dropout_runs):
                yield from self._dropout_logits(network, run)

    def _dropout_logits(self, network: Network, run: int) -> list[torch.Tensor]:
        seed = int(np.random.SeedSequence([DROPOUT_SEED, network.number, run]).generate_state(1)[0])
        return self.predictor.logits(
            network, dropout_seed=seed, keep_flips=self._stand_in == "flip"
        )

    def _labels_on_scan_grid(self, logits: torch.Tensor) -> np.ndarray:
        wanted = np.zeros(MAX_LABEL + 1, label_dtype(self._structures))
        for structure in self._structures:
            wanted[list(structure.labels)] = structure.labels
        labels = np.zeros(self._scan.scan_shape, wanted.dtype)
        seen = self._scan.seen_part(labels)
        for rows, slab in self._scan.slabs_on_scan_grid(logits):
            seen[rows] = wanted[self._model.labelling.labels(slab).cpu().numpy()]
        return labels
