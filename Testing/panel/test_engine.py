"""The first run: the real pip installs small wheels, at the press of the panel's buttons."""

import contextlib
import shutil
import sys
import unittest

import pytest

from holistic_consistency.install.store import Store
from panel.engines import (
    bare_slicer,
    run_in_place_of_slicers_python,
    write_small_engine,
    write_working_torch,
)
from support.wheels import write_wheel

WHEELS, PYTHON = "A folder of wheels (offline)", "A Python that has PyTorch"


@pytest.fixture
def index(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:
        yield bare_slicer(stack, monkeypatch, tmp_path, "NVIDIA GeForce RTX 4090, 560.35, 8.9")


@pytest.fixture
def user(index, newcomer):
    newcomer.open_module()
    return newcomer


def finish(user):
    user.wait_until(lambda: not user.panel.engine.installer.needs_polling)


def set_up_from(user, kind, field, path):
    engine = user.panel.engine
    user.choose(engine.source.kind, kind)
    user.type(field, path)
    user.wait_until(lambda: engine.start.enabled)
    user.click(engine.start)
    finish(user)


def can_run(user):
    return user.panel.running.run.enabled


def test_without_an_engine_it_is_offered_and_results_can_be_reviewed(user, folder, tmp_path):
    user.load_demo()
    assert "is not set up yet" in user.reads()
    assert user.sees(user.panel.engine.offer)
    assert not can_run(user)
    with pytest.raises(unittest.SkipTest, match="set up the engine"):
        user.run_self_test()

    user.open_folder(folder)
    user.click(user.panel.decision.accept)
    assert user.listed()["b"] == "Accepted"
    assert "engine" not in user.reads()
    assert not (tmp_path / "bin" / "nvidia-smi.asked").exists()
    assert not Store().folder.exists()


def test_a_download_is_described_first_and_can_be_cancelled_and_begun_again(user, index):
    engine = user.panel.engine
    write_wheel(index.folder / "cu126/torch", "torch", "2.8.0+cu126", padding=2_000_000)
    write_wheel(index.folder / "simple/torch", "torch", "2.9.0")
    write_wheel(index.folder / "simple/tiny", "tiny", "1.0")
    user.load_demo()
    user.click(engine.offer)
    user.wait_until(lambda: "RTX 4090" in user.reads())
    for words in ("CUDA 12.6 is downloaded from 127.0.0.1", "The download is an estimated"):
        assert words in user.reads()
    user.choose(engine.source.build, "PyTorch for the CPU")
    assert "PyTorch for the CPU is downloaded" in user.reads()
    user.choose(engine.source.build, "The PyTorch that suits this computer")
    assert not index.sending.is_set()
    assert not Store().folder.exists()

    index.go_on.clear()
    user.click(engine.start)
    user.wait_until(lambda: "Downloading torch" in user.reads())
    assert not user.sees(engine.start)
    user.click(engine.waiting.cancel)
    assert "Cancelled." in user.reads()
    finish(user)
    assert not can_run(user)
    assert not [path for path in Store().folder.iterdir() if path.is_dir()]

    index.go_on.set()
    seen = []
    engine.waiting.bar.valueChanged.connect(seen.append)
    user.click(engine.start)
    finish(user)
    assert "The engine works, with PyTorch 2.8.0+cu126." in user.reads()
    assert max(seen) >= 60
    assert can_run(user)
    assert not user.sees(engine.start)


def test_the_run_uses_the_installed_engine_and_a_damaged_one_is_repaired(user, tmp_path):
    engine, running, wheels = user.panel.engine, user.panel.running, tmp_path / "my wheels é"
    user.load_demo()
    user.click(engine.offer)
    set_up_from(user, WHEELS, engine.source.wheels, write_small_engine(wheels))
    shutil.rmtree(Store().current().folder / "torch")
    advanced = user.open_advanced()
    user.click(advanced.check_engine)
    finish(user)
    assert "torch is not installed. Repair the engine." in user.reads()
    assert engine.offer.text == "Repair the engine…"
    assert user.sees(engine.offer)

    # This Python has a torch of its own, with which the run would succeed.
    user.click(advanced.mirror)
    run_in_place_of_slicers_python(user)
    assert "The engine is damaged" in user.reads()
    witness = tmp_path / "witness"
    write_working_torch(wheels, witness, user.driver.python)
    user.click(running.repair)
    set_up_from(user, WHEELS, engine.source.wheels, wheels)
    assert "damaged" not in user.reads()

    run_in_place_of_slicers_python(user)
    assert user.session.shown.result, f"{user.reads()}\n{user.session.run.log}"
    assert user.session.shown.result.hc > 0.7
    assert f"worker.py {Store().current().folder}" in witness.read_text()
    assert not user.sees(engine.widget)


def test_a_failed_set_up_says_why_and_what_to_bring(user, tmp_path):
    engine = user.panel.engine
    user.click(engine.offer)
    user.choose(engine.source.kind, WHEELS)
    user.wait_until(lambda: user.sees(engine.source.copy_commands))
    user.click(engine.source.copy_commands)
    assert "pip download" in user.clipboard
    assert "/cu126" in user.clipboard
    user.type(engine.source.wheels, tmp_path)
    assert "holds no wheels" in user.reads()
    assert not engine.start.enabled

    wheels = write_wheel(tmp_path / "wheels", "torch", "2.8.0").parent
    set_up_from(user, WHEELS, engine.source.wheels, wheels)
    assert "has no wheel of tiny" in engine.failure.message.text
    assert user.sees(engine.source.copy_commands)
    assert user.sees(engine.diagnostics.copy)
    assert user.sees(engine.start)
    user.click(engine.failure.show_log)
    assert "No matching distribution" in engine.failure.log.plainText
    user.click(engine.dismiss)
    assert user.sees(engine.offer)
    assert not user.sees(engine.failure.message)


def test_another_python_is_used_only_once_it_has_passed(user, spy, tmp_path, monkeypatch):
    engine, advanced = user.panel.engine, user.panel.advanced
    wheels = write_small_engine(tmp_path / "wheels")
    user.load_demo()
    user.click(engine.offer)
    monkeypatch.setenv("PYTHONPATH", str(wheels / "torch-2.8.0-py3-none-any.whl"))
    set_up_from(user, PYTHON, engine.source.python_path, spy.python)
    assert "tiny is not installed. With that Python, run" in user.reads()
    assert str(spy.python) in engine.failure.message.text
    assert not can_run(user)
    user.click(engine.diagnostics.copy)
    user.wait_until(lambda: user.sees(engine.diagnostics.text))
    assert "torch=2.8.0," in user.clipboard
    assert "a Python that the user chose" in user.clipboard
    assert tmp_path.name not in user.clipboard

    monkeypatch.setenv("PYTHONPATH", ":".join(map(str, wheels.iterdir())))
    set_up_from(user, PYTHON, engine.source.python_path, spy.python)
    assert advanced.python == str(spy.python)
    assert "SLICER_HOME" not in spy.variables()
    assert can_run(user)

    # An engine that is set up later takes that Python's place.
    user.click(user.open_advanced().set_up_engine)
    set_up_from(user, WHEELS, engine.source.wheels, wheels)
    assert advanced.python == sys.executable
    assert str(Store().current().folder) in advanced.environment.values()


def test_on_a_mac_the_offer_begins_with_a_native_python(user, monkeypatch):
    user.quit_slicer()
    user.start_slicer()
    monkeypatch.setattr("HolisticConsistencyLib.engine._is_intel_mac", lambda: True)
    user.open_module()
    user.click(user.panel.engine.offer)
    assert "native (arm64) Python" in user.reads()
    assert user.sees(user.panel.engine.source.python_path)


def test_an_engine_whose_record_is_damaged_is_told_of_on_coming_back(user):
    Store().folder.mkdir(parents=True)
    (Store().folder / "engine.json").write_text("{")
    user.visit("Data")
    user.visit()
    assert "engine.json" in user.reads()
    assert user.sees(user.panel.engine.offer)
    assert user.panel.advanced.environment is None
