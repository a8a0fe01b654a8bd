"""Real data that lies beside the repository, and is not part of it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def shared_nnunet():
    return shared_path("models/Dataset004_Hippocampus/nnUNetTrainer__nnUNetPlans__3d_fullres")
