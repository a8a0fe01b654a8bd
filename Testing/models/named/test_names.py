import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from holistic_consistency import HolisticConsistencyError, Settings, score
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.demo.files import LEFT_SCAN, MODEL_FOLDER
from holistic_consistency.engine.predict.opening import open_ensemble
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.engine.scorer_cache import ScorerCache
from holistic_consistency.models.named.adding import add_model
from holistic_consistency.models.named.store import remove_model
from holistic_consistency.models.reference import ModelReference
from support.command_line import run_command
from support.scans import write_scan


def test_add_list_use_and_remove(trainer, tmp_path, store):
    before = sorted(trainer.rglob("*"))
    assert "No models yet" in run_command("models").out
    assert "--model Größe-v1.2" in run_command("models", "add", "Größe-v1.2", trainer).out
    assert f"from {trainer}" in run_command("models").out
    assert "Dataset900_Tiny" in run_command("inspect", "gro\u0308ße-V1.2").out

    words = ["score", write_scan(tmp_path / "scan.nii.gz"), "--out", "results", "--model"]
    assert run_command(*words, trainer).status == 0
    assert "Skipped 1 finished case" in run_command(*words, "Größe-v1.2").out

    assert "is taken" in run_command("models", "add", "größe-v1.2", trainer).err
    assert run_command("models", "remove", "name:größe-v1.2").status == 0
    assert not list(store.iterdir())
    assert sorted(trainer.rglob("*")) == before
    assert "does not exist, as a path or as a name" in run_command(*words, "Größe-v1.2").err


def test_its_own_calibration_still_fits():
    add_model("hippocampus", str(MODEL_FOLDER))
    scorer = Scorer("hippocampus", Settings())
    calibration, _ = scorer.calibration_for(ScanInput("left", (LEFT_SCAN,)))
    assert calibration.setup.model_sha256 == scorer.ensemble.record.sha256


def test_a_cluster_is_given_a_path_that_holds_in_another_home(trainer, tmp_path, monkeypatch):
    path, scan = add_model("liver", str(trainer)).model.path, write_scan(tmp_path / "a.nii.gz")
    with mock.patch("holistic_consistency.engine.cohort.scoring.score_cohort") as scoring:
        scoring.side_effect = HolisticConsistencyError
        with pytest.raises(HolisticConsistencyError):
            score(scan, model="liver", out="out")
        run_command("score", scan, "--model", "liver", "--out", "out")
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(tmp_path / "other"))
    from_api, from_command = scoring.call_args_list
    for called in (from_api, from_command):
        sent = ModelReference.parse(str(called.args[1]))
        assert open_ensemble(sent, Settings()).record.path == str(path)


def test_the_worker_notices_that_a_name_means_another_model(trainer):
    cache, settings = ScorerCache(), Settings()
    add_model("liver", str(trainer))
    cache.load(ModelReference.parse("name:liver"), settings)
    assert cache.holds(ModelReference.parse("name:liver"), settings)
    remove_model("liver")
    add_model("liver", str(trainer / "fold_1"))
    assert not cache.holds(ModelReference.parse("name:liver"), settings)


def test_a_name_that_is_also_a_path_is_never_guessed(trainer):
    path = add_model("liver", str(trainer)).model.path
    shutil.copytree(trainer, "liver")
    with pytest.raises(HolisticConsistencyError, match="both a model's name and a path"):
        ModelReference.parse("liver")
    assert ModelReference.parse("name:liver").path == path
    assert ModelReference.parse("./liver").path == Path("liver").absolute()
    assert ModelReference.parse(Path("liver")).path == Path("liver").absolute()


@pytest.mark.parametrize(
    "name", ["", "Demo", "con", "NUL.v2", "com1", "..", ".a", "a.", "a/b", "a:b", "a b", "x" * 49]
)
def test_names_that_would_not_work_everywhere(trainer, store, name):
    assert "can't be a model's name" in run_command("models", "add", name, trainer).err
    assert "No model is named" in run_command("models", "remove", name).err
    assert not store.exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [({"format": 2}, "Update"), ({"size": "big"}, "its size"), ({"inside": "x"}, "has gone")],
)
def test_a_damaged_model_hides_no_other_and_can_be_removed(trainer, store, change, said):
    for name in ("bad", "good"):
        add_model(name, str(trainer))
    entry = store / "bad" / "entry.json"
    entry.write_text(json.dumps(json.loads(entry.read_text()) | change))
    listed = run_command("models")
    assert listed.out.startswith("good ")
    assert said in listed.err
    assert said in run_command("inspect", "bad").err
    remove_model("bad")
    assert run_command("models").err == ""


@pytest.mark.parametrize("source", ["demo", "totalsegmentator:total", "masks:others"])
def test_what_is_no_path_needs_no_adding(store, source):
    assert f"{source} needs no adding" in run_command("models", "add", "mine", source).err
