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
    from holistic_consistency.review.session import ReviewSession
    from support.scenes import Stage

    stage = Stage()
    stage.session = ReviewSession(stage.scene, reviewer="Reader B")
    yield stage
    stage.session.close()
    stage.close()
