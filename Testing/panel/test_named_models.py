"""Adding, choosing and removing named models in the panel."""

import hashlib
import shutil
from pathlib import Path

import pytest

from holistic_consistency.models.named import store
from holistic_consistency.models.named.adding import add_model
from support.wheels import isolate_pip, serving


@pytest.fixture(autouse=True)
def _empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(tmp_path / "data"))


@pytest.fixture
def no_torch(tmp_path, monkeypatch):
    """In the processes that the panel starts, which then only look for a model's files."""
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "torch.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "first"))


def add(user):
    user.click(user.panel.adding.start)
    user.wait_until(lambda: not user.sees(user.panel.adding.waiting.bar))


def test_a_folder_is_added_remembered_and_removed(user, tiny_model, tmp_path, no_torch):
    for configuration in ("2d", "3d_fullres"):
        shutil.copytree(tiny_model, tmp_path / "Dataset900" / f"t__p__{configuration}")
    adding, models = user.panel.adding, user.panel.inputs.models
    assert not user.sees(models.remove)
    user.click(models.add)
    user.type(adding.folder, tmp_path / "Dataset900")
    assert "holds several models" in user.reads()
    user.choose(adding.configuration, "t__p__3d_fullres")
    user.type(adding.name, "my liver")
    assert "can't be its name" in user.reads()
    assert not adding.start.enabled
    user.type(adding.name, "Liver-v2")
    add(user)
    assert "Liver-v2 was added." in user.reads()
    assert not user.sees(adding.start)
    shutil.rmtree(tmp_path / "Dataset900")

    user.restart()
    adding, models = user.panel.adding, user.panel.inputs.models
    assert models.kind.currentText == "Liver-v2"
    copy = Path(models.model)
    assert (copy.name, (copy / "plans.json").is_file()) == ("t__p__3d_fullres", True)
    assert models.summary.channels
    user.click(models.add)
    user.type(adding.folder, tiny_model)
    user.type(adding.name, "LIVER-V2")
    assert "That name is taken" in user.reads()

    user.answers = [False, True]
    user.click(models.remove)
    assert copy.exists()
    user.click(models.remove)
    assert not copy.exists()
    assert "Liver-v2" not in user.offered(models.kind)
    assert models.model == "demo"


def test_a_download_needs_the_right_checksum_and_can_be_cancelled(
    user, tiny_model, tmp_path, monkeypatch, no_torch
):
    adding = user.panel.adding
    packed = shutil.copytree(tiny_model, tmp_path / "packed" / "model")
    (packed / "padding").write_bytes(hashlib.shake_128().digest(600_000))
    archive = Path(shutil.make_archive(tmp_path / "served" / "model", "zip", packed.parent))
    # The test's server can stall only a file that is named like a wheel.
    served = shutil.copy(archive, archive.with_suffix(".whl"))
    with serving(served.parent) as server:
        isolate_pip(monkeypatch, server.url)
        user.click(user.panel.inputs.models.add)
        user.choose(adding.kind, "A web address")
        user.type(adding.url, f"{server.url}/{served.name}")
        user.type(adding.name, "kidney")
        assert not adding.start.enabled
        user.type(adding.checksum, "0" * 64)
        assert not server.sending.is_set()
        add(user)
        assert "so it was not used" in adding.failure.message.text
        assert user.sees(adding.diagnostics.copy)

        user.type(adding.checksum, hashlib.sha256(archive.read_bytes()).hexdigest())
        server.go_on.clear()
        user.click(adding.start)
        user.wait_until(lambda: "Downloading: 0.3 MB of" in user.reads())
        assert 0 < adding.waiting.bar.value < 100
        user.click(adding.waiting.cancel)
        user.wait_until(lambda: "Cancelled. No model was added." in user.reads())
        assert list(store.store_folder().iterdir()) == []

        server.go_on.set()
        add(user)
    assert user.panel.inputs.model == str(store.find_model("kidney").path)

    user.click(user.panel.inputs.models.add)
    user.choose(adding.kind, "A zip or checkpoint")
    user.type(adding.file, archive)
    user.type(adding.name, "zipped")
    add(user)
    assert user.offered(user.panel.inputs.models.kind)[1:3] == ["kidney", "zipped"]


def test_models_from_the_command_line_run_and_a_damaged_one_can_be_removed(user, tiny_model):
    models = user.panel.inputs.models
    for name in ("sound", "broken"):
        add_model(name, str(tiny_model))
    (store.folder_of("broken") / store.ENTRY).unlink()
    user.visit("Data")
    user.visit()
    user.load_demo()
    user.choose(models.kind, "broken (damaged)")
    assert "remove the model and add it again" in user.reads().lower()
    assert not user.panel.running.run.enabled
    user.answers = [True]
    user.click(models.remove)
    assert store.model_names() == ["sound"]

    user.choose(models.kind, "sound")
    user.run()
    assert Path(user.session.shown.result.model.path).is_relative_to(store.folder_of("sound"))


def test_the_news_of_a_removal_goes_with_the_next_result(user, tiny_model, case):
    add_model("old", str(tiny_model))
    user.visit("Data")
    user.visit()
    user.choose(user.panel.inputs.models.kind, "old")
    user.answers = [True]
    user.click(user.panel.inputs.models.remove)
    assert "old was removed." in user.reads()
    user.session.shown.open_case(case, user.load_demo())
    assert "old was removed." not in user.reads()
