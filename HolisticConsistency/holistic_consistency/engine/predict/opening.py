"""From a model reference to an ensemble. Each kind of reference has its branch in `_open`."""

from pathlib import Path

from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.predict.ensemble import Ensemble
from holistic_consistency.engine.predict.mask_ensemble import MaskEnsemble
from holistic_consistency.engine.predict.network_ensemble import NetworkEnsemble
from holistic_consistency.engine.predict.totalsegmentator_ensemble import TotalSegmentatorEnsemble
from holistic_consistency.models.limits import check_structures
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.reference import ModelReference


def open_ensemble(model: ModelReference, settings: Settings) -> Ensemble:
    """Load the model and choose the device. Raises ModelError or InputError. No scan is needed."""
    ensemble = _open(model, settings)
    check_structures(len(ensemble.structures), str(model))
    return ensemble


def _open(model: ModelReference, settings: Settings) -> Ensemble:
    if model.kind == "totalsegmentator":
        return TotalSegmentatorEnsemble(model.target, settings)
    if model.kind == "masks":
        return MaskEnsemble(Path(model.target), settings)
    loaded = load_model(
        Path(model.target),
        members=settings.members,
        ensemble_kind=settings.ensemble_kind,
        allow_code=settings.allow_code,
    )
    return NetworkEnsemble(loaded, settings)
