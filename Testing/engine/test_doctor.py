import os
import shutil
import sys

import pytest
import torch

from holistic_consistency.cli.doctor import _browser_rendering
from holistic_consistency.core.errors import ModelError
from holistic_consistency.engine.doctor import Doctor, in_our_words
from holistic_consistency.engine.probe import model_facts
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.named.adding import add_model
from holistic_consistency.serve.browser import renderer
from support.command_line import run_command
from support.described_models import write_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "Jane Doe").mkdir()
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(folder))
    return folder


def test_a_working_installation_with_a_damaged_model_beside_the_good_one(folder, tiny_model):
    add_model("Doe", str(tiny_model))
    (folder / "models" / "jane").mkdir()
    told = run_command("doctor", "--model", "Doe")
    for fact in (f"torch={torch.__version__}", "GiB free", load_model(tiny_model).sha256[:12]):
        assert fact in told.out
    assert "the browser review can draw" in told.out
    assert "Warning: A named model can't be used" in told.out
    assert told.status == 1
    assert not [word for word in ("jane", "doe", "liver", os.sep) if word in told.out.lower()]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise OSError(f'Error loading {__file__}')", "torch is installed but broken"),
        ("import os; os._exit(3)", 'exit code 3 at the step "Checking torch"'),
    ],
)
def test_a_broken_torch(folder, code, said):
    (folder / "torch.py").write_text(code)
    doctor = Doctor(
        environment=os.environ | {"HOLISTIC_CONSISTENCY_ENGINE": str(folder)},
        model="demo",
        host={"Slicer": "5.10.0"},
        last_error=f"{folder} does not exist. Check the path.",
    ).wait()
    assert doctor.status == 2
    for line in (said, "Next step: Repair", "5.10.0", "... does not exist. Check the path."):
        assert line in doctor.text
    assert "Doe" not in doctor.text


def test_a_python_that_is_not_there(folder):
    doctor = Doctor(python=str(folder / "python")).wait()
    assert doctor.status == 2
    assert "Problem: Python can't be started" in doctor.text


def test_a_cancelled_doctor_ends_with_no_text():
    doctor = Doctor(python=sys.executable, model="demo")
    assert not doctor.poll()
    doctor.cancel()
    assert doctor.poll()
    assert doctor.text == ""


def test_models_that_are_not_loaded(folder, tiny_model):
    write_model(folder / "code")
    assert "runs its own code" in model_facts(str(folder / "code"), None)[0]
    assert not (folder / "code" / "imported").exists()
    shutil.copytree(tiny_model, folder / "model", ignore=shutil.ignore_patterns("dataset.json"))
    with pytest.raises(ModelError) as raised:
        model_facts(str(folder / "model"), None)
    assert in_our_words(str(raised.value)).startswith("... dataset.json is missing. Copy it")


def test_a_renderer_that_crashes_is_a_warning(monkeypatch):
    monkeypatch.setattr(renderer, "_PROBE", "import os; os._exit(139)")
    line, (problem,) = _browser_rendering()
    assert "can't draw" in line
    assert not problem.blocks
