"""An ensemble of networks that share their preprocessing, such as nnU-Net's folds."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from holistic_consistency.images.image import Image
from holistic_consistency.images.structure import Structure
from holistic_consistency.inference.devices import Device, choose_device
from holistic_consistency.inference.network_prediction import NetworkPrediction
from holistic_consistency.inference.preparation import prepare
from holistic_consistency.inference.progress import Progress
from holistic_consistency.inference.roster import stand_in_for_sub_models
from holistic_consistency.inference.settings import Settings
from holistic_consistency.models.facts import facts_of
from holistic_consistency.models.model import Model
from holistic_consistency.results.record import ModelRecord

_STAND_INS = {"flip": "flipped predictions", "dropout": "dropout runs"}


class NetworkEnsemble:
    def __init__(self, model: Model, settings: Settings) -> None:
        declared = model.preprocessing.orientation
        self.orientation = settings.orientation or declared
        self.sees_storage_order = self.orientation is None
        steps = replace(model.preprocessing, orientation=self.orientation)
        self.model, self._settings = replace(model, preprocessing=steps), settings
        self.first_device = choose_device(
            settings.device, exact=settings.exact, half=model.half_precision
        )
        self.device = self.first_device.record()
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

    def turned_to(self, orientation: str) -> "NetworkEnsemble":
        """The same networks, for scans that are brought into this order."""
        turned = copy.copy(self)
        steps = replace(self.model.preprocessing, orientation=orientation)
        turned.model = replace(self.model, preprocessing=steps)
        return turned

    def predict(
        self,
        case: str,
        scan: Image,
        structures: Sequence[Structure],
        device: Device,
        progress: Progress,
    ) -> NetworkPrediction:
        settings = self._settings
        predictor, counter = prepare(
            scan,
            self.model,
            device,
            progress,
            mirror=settings.mirror,
            runs=1 + settings.dropout_runs,
        )
        return NetworkPrediction(predictor, structures, settings, counter)

    def facts(self) -> Iterator[tuple[str, list[str]]]:
        return facts_of(self.model)
