"""TotalSegmentator as an ensemble: one model in parts, compared with its own trained heads."""

import hashlib
import math
from collections.abc import Iterator, Sequence

from holistic_consistency.core.errors import InputError, ModelError
from holistic_consistency.core.progress import Progress
from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.plausibility import body_scan_warnings
from holistic_consistency.engine.predict.devices import Device, choose_device
from holistic_consistency.engine.predict.totalsegmentator_parts import PartsPrediction, ZoomedScan
from holistic_consistency.images.image import Image
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.dropout import UNET_DROPOUT, Dropout
from holistic_consistency.models.limits import chosen_members
from holistic_consistency.models.model import Model, TrainingData
from holistic_consistency.models.totalsegmentator import Part, task_named, weights_folder
from holistic_consistency.results.record import ModelRecord
from holistic_consistency.results.wording import counted
from holistic_consistency.scoring.consistency import MODEL_WEIGHT, SUB_MODEL_WEIGHT, Member

# Above this many resampled voxels, TotalSegmentator cuts a scan in three to save memory.
_SPLIT_VOXELS = 512 * 512 * 900


class TotalSegmentatorEnsemble:
    """An `Ensemble` for the task `name`, from the weights that TotalSegmentator installed."""

    size = 1
    orientation: str | None = "RAS"
    sees_storage_order = False
    # Its plans describe scans that were already resampled, so they say nothing of the originals.
    training = TrainingData()
    dropout: Dropout | None = UNET_DROPOUT

    def __init__(self, name: str, settings: Settings) -> None:
        self._task = task_named(name)
        self._parts = self._task.installed_parts()
        chosen_members({"0": name}, settings.members, weights_folder())
        self._dropout_runs = settings.dropout_runs
        self.first_device = choose_device(settings.device, exact=settings.exact)
        self.device = self.first_device.record()
        self.structures = tuple(s for part in self._parts for s in part.structures)
        self.warnings: list[str] = []
        if settings.orientation not in (None, self.orientation):
            self.warnings.append(
                "TotalSegmentator always takes RAS, so the orientation was ignored."
            )
        # Each part is checked now, and read again when its turn comes, unless it is the only one.
        self._hashes: dict[Part, str] = {}
        self._only: Model | None = None
        cells = [self._examine(part) for part in self._parts]
        self._members = [Member(0, 0, "model", MODEL_WEIGHT)]
        for sizes in zip(*cells, strict=False):
            number = len(self._members)
            self._members.append(Member(0, number, "sub-model", SUB_MODEL_WEIGHT, max(sizes)))
        sha256 = hashlib.sha256("".join(self._hashes.values()).encode()).hexdigest()
        self.record = ModelRecord(
            f"TotalSegmentator {name}", str(weights_folder()), sha256, "single model"
        )

    def predict(
        self,
        case: str,
        scan: Image,
        structures: Sequence[Structure],
        device: Device,
        progress: Progress,
    ) -> PartsPrediction:
        if min(scan.grid.shape) == 1:
            raise InputError(f"{case} is a single slice. TotalSegmentator needs a 3D scan.")
        progress(0.0, "Resampling")
        zoomed = ZoomedScan.of(scan, self._task.spacing)
        prediction = PartsPrediction(
            zoomed,
            self._parts,
            self._load,
            self._members,
            structures,
            device,
            progress,
            self._dropout_runs,
        )
        prediction.warnings.extend(body_scan_warnings(scan.grid))
        if len(self._parts) > 1 and zoomed.image.voxels.size > _SPLIT_VOXELS:
            prediction.warnings.append(
                "TotalSegmentator would cut a scan this large in three. It was run whole, so the "
                "mask can differ a little from TotalSegmentator's."
            )
        return prediction

    def facts(self) -> Iterator[tuple[str, list[str]]]:
        yield "Model", [self.record.name, self.record.path]
        yield "Parts", [part.folder.parent.name for part in self._parts]
        yield "Ensemble", ["single model (it has one fold)"]
        yield "Channels", [f"{c.name}, {c.normalization} normalisation" for c in self.channels]
        yield "Spacing", [f"{self._task.spacing:g} mm"]
        yield "Orientation", ["RAS"]
        yield "Mirroring", ["none"]
        yield "Structures", [f"{s.value:<3} {s.name}" for s in self.structures]
        yield "Members", [f"fold 0: {counted(len(self._members) - 1, 'usable head')}"]
        yield "Warnings", self.warnings

    def _examine(self, part: Part) -> list[float]:
        """How many resampled voxels a cell of each of its trained heads covers."""
        model = part.load()
        heads = model.networks[0].heads
        if not heads:
            raise ModelError(
                f"There is nothing to compare: {part.folder} has no trained deep-supervision "
                "heads. Delete that dataset's folder, and let TotalSegmentator download it again."
            )
        if part is self._parts[0]:
            self.channels = model.preprocessing.channels
        self._hashes[part] = model.sha256
        self._only = model if len(self._parts) == 1 else None
        self.warnings += [f"{part.folder.parent.name}: {text}" for text in model.warnings]
        voxel = math.prod(step / self._task.spacing for step in model.preprocessing.spacing)
        return [voxel * math.prod(head.stride) for head in heads]

    def _load(self, part: Part) -> Model:
        model = self._only or part.load()
        if model.sha256 != self._hashes[part]:
            raise ModelError(
                f"The weights in {part.folder} changed during the run. Start it again."
            )
        return model
