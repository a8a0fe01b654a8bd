from dataclasses import replace

import pytest
import typer
from typer.testing import CliRunner

import holistic_consistency
from holistic_consistency.cli.train import train
from holistic_consistency.core.errors import ModelError, StorageError
from holistic_consistency.engine.training import fitting
from holistic_consistency.engine.training.ensemble import train_ensemble
from holistic_consistency.engine.training.options import TrainingOptions
from holistic_consistency.models.described.description import Description
from holistic_consistency.models.loading import load_model
from holistic_consistency.results.case import Case, case_folder
from support.training_sets import BRIGHT, DARK, two_balls, write, write_nnunet_set, write_plain_set

BRIEFLY = TrainingOptions(members=1, steps=2, device="cpu")


def test_the_command_learns_a_phantom_that_score_then_segments(tmp_path):
    app = typer.Typer()
    app.command()(train)
    data, model = write_plain_set(tmp_path / "balls", cases=6), tmp_path / "model"
    options = ["--members", "2", "--steps", "60", "--batch-size", "2", "--seed", "5"]
    run = CliRunner().invoke(
        app,
        [str(data), "--out", str(model), "--structures", "Bright [/b], Dark", *options],
        catch_exceptions=False,
    )
    assert "Structures: Bright [/b], Dark." in run.output
    assert "Member 2 of 2: 60/60 loss" in run.output

    description = Description.read(model)
    assert (description.name, description.ensemble) == ("balls", "deep ensemble")
    assert [member.seed for member in description.members] == [5, 6]
    assert description.members[1].cases == tuple(f"case{n}" for n in range(6))
    files = {"model.json", "member_0.safetensors", "member_1.safetensors"}
    assert {path.name for path in model.iterdir()} == files

    voxels, truth = two_balls(seed=99)
    scan = write(tmp_path / "unseen.nrrd", voxels)
    holistic_consistency.score(scan, model=model, out=tmp_path / "out")
    case = Case.open(case_folder(tmp_path / "out", "unseen"))
    assert sorted(description.training.field_of_view) == sorted(voxels.shape)
    assert description.training.spacing == (1, 1, 1)
    labels = case.read_mask()[0].to_labels()
    for value in (BRIGHT, DARK):
        found, true = labels == value, truth == value
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.85
    assert len(case.result.members) == 6
    assert 0.7 < case.result.hc < 1


def test_the_seed_alone_decides_a_member(tmp_path):
    data = write_plain_set(tmp_path / "data")
    train_ensemble(data, tmp_path / "a", replace(BRIEFLY, members=2))
    shares, options = [], vars(replace(BRIEFLY, seed=1))
    trained = holistic_consistency.train(
        str(data),
        out=str(tmp_path / "b"),
        progress=lambda share, _: shares.append(share),
        **options,
    )
    assert (shares[0], shares[-1]) == (0, 1)
    assert trained.notes[0].startswith("Cases: ")
    seed_0, seed_1 = ((tmp_path / "a" / f"member_{n}.safetensors").read_bytes() for n in (0, 1))
    assert seed_0 != seed_1
    assert seed_1 == (tmp_path / "b" / "member_0.safetensors").read_bytes()


def test_an_nnunet_data_set_names_the_structures_and_channels(tmp_path):
    train_ensemble(write_nnunet_set(tmp_path / "data"), tmp_path / "model", BRIEFLY)
    model = load_model(tmp_path / "model")
    structures = [(item.name, item.value) for item in model.labelling.structures]
    assert structures == [("bright ball", BRIGHT), ("dark ball", DARK)]
    t1, ct = model.preprocessing.channels
    assert (t1.name, t1.normalization, ct.normalization) == ("T1", "z-score", "ct")
    assert 60 < ct.low < 100 < ct.mean < 300 < ct.high < 340


def test_an_existing_model_is_left_as_it_is(tmp_path):
    data, out = write_plain_set(tmp_path / "data"), tmp_path / "model"
    out.mkdir()
    train_ensemble(data, out, BRIEFLY)
    before = {path: path.read_bytes() for path in out.iterdir()}
    for taken in (out, out / "model.json"):
        with pytest.raises(StorageError, match="never overwrites"):
            train_ensemble(data, taken, replace(BRIEFLY, seed=1))
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_training_that_diverges_is_an_error_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_LEARNING_RATE", 1e30)
    data = write_plain_set(tmp_path / "data")
    with pytest.raises(ModelError, match="the loss became nan"):
        train_ensemble(data, tmp_path / "model", replace(BRIEFLY, steps=20))
    assert list((tmp_path / "model").iterdir()) == []


def test_an_interrupted_training_is_not_a_model(tmp_path):
    def interrupt(progress):
        if progress.stage == "Member 2 of 2":
            raise KeyboardInterrupt

    data, out = write_plain_set(tmp_path / "data"), tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        train_ensemble(data, out, replace(BRIEFLY, members=2), on_progress=interrupt)
    assert {path.name for path in out.iterdir()} == {"member_0.safetensors", "unfinished"}
    assert not (out / "unfinished" / "prepared").exists()
    with pytest.raises(ModelError, match="is unfinished"):
        load_model(out)
