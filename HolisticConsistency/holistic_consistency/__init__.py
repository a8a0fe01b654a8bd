"""How far to trust an automatic segmentation, with no ground truth.

The names in `__all__` are the public interface, and no submodule is. Each is imported when first
used, so that importing the package costs nothing and never loads torch.
"""

import importlib
from typing import TYPE_CHECKING

from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.version import VERSION as __version__

if TYPE_CHECKING:
    from holistic_consistency.exporting.tables import ExportedCase
    from holistic_consistency.inference.settings import Settings
    from holistic_consistency.public.audit import AuditCase, audit
    from holistic_consistency.public.calibrate import Calibrated, calibrate
    from holistic_consistency.public.compare import Compared, RankedModel, compare
    from holistic_consistency.public.estimate import estimate
    from holistic_consistency.public.evaluate import evaluate
    from holistic_consistency.public.export import export
    from holistic_consistency.public.score import score
    from holistic_consistency.public.scored_case import ScoredCase
    from holistic_consistency.public.train import Trained, train
    from holistic_consistency.scoring.consistency import score_arrays

__all__ = [
    "AuditCase",
    "Calibrated",
    "Compared",
    "ExportedCase",
    "HolisticConsistencyError",
    "RankedModel",
    "ScoredCase",
    "Settings",
    "Trained",
    "__version__",
    "audit",
    "calibrate",
    "compare",
    "estimate",
    "evaluate",
    "export",
    "score",
    "score_arrays",
    "train",
]

_NAMES_IN = {
    "exporting.tables": ["ExportedCase"],
    "inference.settings": ["Settings"],
    "public.audit": ["AuditCase", "audit"],
    "public.calibrate": ["Calibrated", "calibrate"],
    "public.compare": ["Compared", "RankedModel", "compare"],
    "public.estimate": ["estimate"],
    "public.evaluate": ["evaluate"],
    "public.export": ["export"],
    "public.score": ["score"],
    "public.scored_case": ["ScoredCase"],
    "public.train": ["Trained", "train"],
    "scoring.arrays": ["score_arrays"],
}

# Hidden from type checkers, which would otherwise pass any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """So that completion offers the public names before they are loaded."""
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
