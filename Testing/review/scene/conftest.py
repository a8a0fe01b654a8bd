import pytest

from holistic_consistency.review.scene.workbench import Workbench
from support import results
from support.scenes import Stage


@pytest.fixture
def open_stage():
    """Makes a fresh stage with its workbench, as a new start of Slicer would."""
    opened = []

    def open_one():
        stage = Stage()
        stage.bench = Workbench(stage.scene)
        opened.append(stage)
        return stage

    yield open_one
    for stage in opened:
        stage.bench.close()
        stage.close()


@pytest.fixture
def stage(open_stage):
    return open_stage()


@pytest.fixture
def bench(stage):
    return stage.bench


@pytest.fixture
def case(tmp_path):
    return results.write_result(tmp_path / "résultats 1", grid=results.OBLIQUE)
