"""From what the user names as a model to an ensemble."""

from pathlib import Path

from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.predict.ensemble import Ensemble
from holistic_consistency.engine.predict.mask_ensemble import MaskEnsemble
from holistic_consistency.engine.predict.network_ensemble import NetworkEnsemble
from holistic_consistency.engine.predict.totalsegmentator import TotalSegmentatorEnsemble
from holistic_consistency.models import totalsegmentator
from holistic_consistency.models.limits import check_structures
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.named.store import resolve_model


def open_ensemble(model: str | Path, settings: Settings) -> Ensemble:
    ensemble = _open(resolve_model(model), settings)
    check_structures(len(ensemble.structures), model)
    return ensemble


def _open(model: str | Path, settings: Settings) -> Ensemble:
    if isinstance(model, str) and model.startswith(totalsegmentator.PREFIX):
        return TotalSegmentatorEnsemble(model.removeprefix(totalsegmentator.PREFIX), settings)
    if isinstance(model, str) and model.startswith("masks:"):
        return MaskEnsemble(Path(model.removeprefix("masks:")).expanduser().absolute(), settings)
    loaded = load_model(
        model,
        members=settings.members,
        ensemble_kind=settings.ensemble_kind,
        allow_code=settings.allow_code,
    )
    return NetworkEnsemble(loaded, settings)
