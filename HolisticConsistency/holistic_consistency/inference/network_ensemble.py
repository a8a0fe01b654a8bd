"""An ensemble of networks that share their preprocessing, such as nnU-Net's folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from holistic_consistency.images.image import Image
from holistic_consistency.images.structure import Structure
from holistic_consistency.inference.cascade import prepare_second_stage
from holistic_consistency.inference.devices import choose_device
from holistic_consistency.inference.network_prediction import NetworkPrediction
from holistic_consistency.inference.prepared_scan import prepare_scan
from holistic_consistency.inference.progress import Progress, part_of
from holistic_consistency.inference.roster import stand_in_for_sub_models
from holistic_consistency.inference.settings import Settings
from holistic_consistency.models.facts import facts_of
from holistic_consistency.models.model import Model
from holistic_consistency.models.nnunet import NnunetModel
from holistic_consistency.results.record import ModelRecord

_STAND_INS = {"flip": "flipped predictions", "dropout": "dropout runs"}
_FIRST_STAGE_SHARE = 0.2


class NetworkEnsemble:
    def __init__(self, model: Model, settings: Settings) -> None:
        declared = model.preprocessing.orientation
        self.orientation = settings.orientation or declared
        self.sees_storage_order = self.orientation is None
        steps = replace(model.preprocessing, orientation=self.orientation)
        self._model, self._settings = replace(model, preprocessing=steps), settings
        exact = settings.exact or not model.half_precision
        self._device = choose_device(settings.device, exact=exact)
        self.device = self._device.record()
        self.record = ModelRecord(model.name, str(model.path), model.sha256, model.ensemble)
        self.size = len(model.networks)
        self.structures = model.labelling.structures
        self.channels = steps.channels
        self.training = model.training
        self.dropout = model.dropout
        self.warnings = list(model.warnings)
        if declared not in (None, self.orientation):
            self.warnings.append(
                f"The model declares the orientation {declared}, but was given scans as "
                f"{self.orientation}. Its masks are probably wrong."
            )
        if stand_in := stand_in_for_sub_models(model, settings):
            self.warnings.append(
                f"This single model has no trained heads, so its {_STAND_INS[stand_in]} stand in."
            )
        elif not any(network.heads for network in model.networks):
            self.warnings.append("These models have no trained heads, so only they are compared.")

    def predict(
        self, case: str, scan: Image, structures: Sequence[Structure], progress: Progress
    ) -> NetworkPrediction:
        model, steps = self._model, self._model.preprocessing
        if isinstance(model, NnunetModel) and model.first_stage:
            first = part_of(progress, 0, _FIRST_STAGE_SHARE)
            progress = part_of(progress, _FIRST_STAGE_SHARE, 1)
            prepared = prepare_second_stage(
                scan, steps, model.first_stage, self._device, first, mirror=self._settings.mirror
            )
        else:
            prepared = prepare_scan(scan, steps)
        return NetworkPrediction(
            prepared, self._model, structures, self._settings, self._device, progress
        )

    def facts(self) -> Iterator[tuple[str, list[str]]]:
        return facts_of(self._model)
