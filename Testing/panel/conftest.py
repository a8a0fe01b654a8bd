import json
import os
import shutil

import pytest

import holistic_consistency
from holistic_consistency.demo.files import LEFT_SCAN
from holistic_consistency.results.case import case_folder
from panel.spy import Spy
from panel.user import User
from standin.desktop import Desktop
from support.results import write_result
from support.scenes import Stage


@pytest.fixture
def stage():
    stage = Stage()
    stage.scene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    stage.scene.AddNewNodeByClass("vtkMRMLSliceNode")
    yield stage
    stage.close()


@pytest.fixture
def user(stage, tmp_path):
    with Desktop(stage.scene, tmp_path / "home") as desktop:
        yield User(desktop)


@pytest.fixture(scope="session")
def scored_case(tmp_path_factory):
    """Scored once, because starting a worker takes seconds."""
    out = tmp_path_factory.mktemp("scored")
    [entry] = holistic_consistency.score(LEFT_SCAN, model="demo", out=out)
    return case_folder(out, entry.case)


@pytest.fixture
def case(scored_case, tmp_path):
    return shutil.copytree(scored_case, tmp_path / "results" / "cases" / scored_case.name)


@pytest.fixture
def reviewer(user, case):
    """A user with the demo scan's result on show."""
    user.workbench.open_case(case, user.load_demo())
    assert user.sees(user.panel.score.score)
    return user


@pytest.fixture
def folder(tmp_path):
    """Three drawn cases, with scores that are set so that their order is not that of the names."""
    for name, hc in (("a", 0.9), ("b", 0.5), ("c", 0.7)):
        path = write_result(tmp_path / "cohort", case=name).folder / "result.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"hc": hc}))
    return tmp_path / "cohort"


@pytest.fixture
def ada(user, folder):
    """A user who has opened that folder, at its worst case."""
    user.open_folder(folder, "Ada")
    assert user.cohort.case == "b", user.reads()
    return user


@pytest.fixture
def spy(tmp_path):
    if os.name == "nt":
        pytest.skip("The launcher is a shell script.")
    return Spy(tmp_path)
