import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """A copy of the files of format 1, far from where they were made."""
    return shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "étude 1")


@pytest.fixture
def results(stored):
    return stored / "results"


@pytest.fixture
def stage():
    from holistic_consistency.review.scene.workbench import Workbench
    from support.scenes import Stage

    stage = Stage()
    stage.bench = Workbench(stage.scene)
    yield stage
    stage.bench.close()
    stage.close()
