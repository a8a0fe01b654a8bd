import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from holistic_consistency.core.errors import ModelError, StorageError
from holistic_consistency.engine.training import fitting
from holistic_consistency.engine.training.ensemble import train_ensemble
from holistic_consistency.engine.training.options import TrainingOptions
from holistic_consistency.models.loading import load_model
from support.training_sets import two_balls, write, write_picture_set, write_plain_set

OPTIONS = TrainingOptions(members=2, steps=4, device="cpu")
# Trains as OPTIONS says, saves after every step, and stands still in the second member.
STALLING = """
import sys, torch
from pathlib import Path
from holistic_consistency.engine.training import ensemble, fitting, options

def stall(progress):
    if (progress.stage, progress.done) == ("Member 2 of 2", 2):
        print("stalled", flush=True)
        sys.stdin.read()

torch.set_num_threads(int(sys.argv[3]))
fitting.SECONDS_BETWEEN_SAVES = 0
chosen = options.TrainingOptions(members=2, steps=4, device="cpu")
ensemble.train_ensemble(Path(sys.argv[1]), Path(sys.argv[2]), chosen, on_progress=stall)
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def killed_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    data, out = write_plain_set(folder / "data", cases=3), folder / "model"
    command = [sys.executable, "-c", STALLING, data, out, str(torch.get_num_threads())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"stalled"
            with pytest.raises(StorageError, match="Another training is writing"):
                train_ensemble(data, out, OPTIONS)
        finally:
            process.kill()
    return folder


@pytest.fixture
def killed(killed_folder, tmp_path):
    folder = shutil.copytree(killed_folder, tmp_path / "moved")
    return folder / "data", folder / "model"


def test_a_killed_training_goes_on_to_the_very_same_model(killed, tmp_path):
    data, out = killed
    with pytest.raises(ModelError, match="is unfinished"):
        load_model(out)
    progress = []
    train_ensemble(data, out, OPTIONS, on_progress=progress.append)
    steps = [(item.stage, item.done) for item in progress if item.loss is not None]
    assert steps == [("Member 2 of 2", 3), ("Member 2 of 2", 4)]
    train_ensemble(data, tmp_path / "whole", OPTIONS)
    assert contents(out) == contents(tmp_path / "whole")


def test_changed_options_and_data_are_refused_and_nothing_is_lost(killed):
    data, out = killed
    before = contents(out)

    def refusal(**changes):
        with pytest.raises(StorageError) as error:
            train_ensemble(data, out, replace(OPTIONS, **changes))
        return str(error.value)

    assert "--steps 4, not 5" in refusal(steps=5)
    assert "--ensemble seeds, not folds" in refusal(ensemble="folds")
    write(data / "labels/case2.nrrd", two_balls(9)[1])
    assert "case2 has been changed" in refusal()
    for path in data.glob("*/case2.nrrd"):
        path.unlink()
    assert "case2 has been removed" in refusal()
    assert contents(out) == before


def test_a_damaged_checkpoint_is_named(killed):
    data, out = killed
    (out / "unfinished/member_1.pt").write_bytes(b"PK")
    with pytest.raises(StorageError, match=r"member_1\.pt is damaged"):
        train_ensemble(data, out, OPTIONS)


def test_a_2d_training_goes_on_to_the_very_same_model(tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.loss is not None:
            raise KeyboardInterrupt

    data = write_picture_set(tmp_path / "data")
    options = replace(OPTIONS, members=1, steps=2, size=96, batch_size=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "SECONDS_BETWEEN_SAVES", 0)
        train_ensemble(data, tmp_path / "resumed", options, on_progress=interrupt)
    assert (tmp_path / "resumed/unfinished/member_0.pt").exists()
    for name in ("resumed", "whole"):
        train_ensemble(data, tmp_path / name, options)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
