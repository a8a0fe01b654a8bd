"""Loading a model for the diagnostics. It runs in a process of its own, which may lack torch."""

from pathlib import Path

from holistic_consistency.models.reference import ModelReference
from holistic_consistency.models.summary import summary_of_model
from holistic_consistency.results.wording import counted


def facts_of(model: str, progress: object) -> list[str]:
    """No name, path or structure's name is among them: users chose those."""
    from holistic_consistency.core.settings import Settings
    from holistic_consistency.engine.predict.network_ensemble import NetworkEnsemble
    from holistic_consistency.engine.predict.opening import open_ensemble
    from holistic_consistency.results.estimates.calibration import MODELS_OWN

    reference = ModelReference.parse(model)
    if reference.kind == "masks":
        return ["a folder of masks, which was not opened"]
    if reference.path and summary_of_model(reference.path).runs_code:
        return ["one that runs its own code, so it was not loaded"]
    ensemble = open_ensemble(reference, Settings(device="cpu"))
    record = ensemble.record
    kind = ensemble.model.summary if isinstance(ensemble, NetworkEnsemble) else record.name
    folder = Path(record.path).parent if Path(record.path).is_file() else Path(record.path)
    given = "by name" if reference.is_named else "by path"
    given = given if reference.kind == "files" else str(reference)
    return [
        f"{given}; it loads; hash {record.sha256[:12]}",
        kind,
        f"{counted(ensemble.size, 'model')} ({record.ensemble}), "
        f"{counted(len(ensemble.structures), 'structure')}, "
        f"{'a' if (folder / MODELS_OWN).is_file() else 'no'} calibration of its own",
    ]
