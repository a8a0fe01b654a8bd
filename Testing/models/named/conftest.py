import shutil

import pytest


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """An empty store, and an empty working folder."""
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(tmp_path / "höme dir"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "höme dir" / "models"


@pytest.fixture
def trainer(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "Dataset900" / "trainer__plans__3d_fullres")
