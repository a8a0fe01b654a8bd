"""What callers pass: paths in any form, one name or many, numpy's numbers, and mistakes."""

import json
from pathlib import Path

import numpy as np
import pytest

import holistic_consistency as hc
from support.case_tables import read_csv, write_model
from support.results import write_result

SCORE = {"model": "demo", "out": "out"}
CALIBRATE = {"truth": "truth", "out": "out"}


@pytest.mark.parametrize(
    ("job", "first", "options", "message"),
    [
        ("score", [], SCORE, "`inputs` is empty"),
        ("score", [np.zeros(2)], SCORE, "`inputs` must be a path, not array"),
        ("score", "a", SCORE | {"out": ""}, "`out` must be a path, not ''"),
        ("score", "a", SCORE | {"model": 1}, "`model` must be a path"),
        ("score", "a", SCORE | {"settings": {"exact": True}}, "`settings` must be a Settings"),
        ("score", "a", SCORE | {"force": "no"}, "`force` must be True or False, not 'no'"),
        ("score", "a", SCORE | {"progress": True}, "`progress` must be a function"),
        ("score", "a", SCORE | {"on_warning": []}, "`on_warning` must be a function"),
        ("train", "a", {"out": "out", "on_step": 1}, "`on_step` must be a function"),
        ("estimate", "a", {"calibration": None}, "`calibration` must be a path"),
        ("audit", "a", {"size": 2.5}, "`size` must be a whole number"),
        ("audit", "a", {}, "not a result folder"),
        ("export", b"a", {"out": "out"}, "`results` must be a path"),
        ("export", "a", {"out": "out", "format": ["nifti"]}, "format must be one of nifti"),
        ("export", "a", {"out": "out", "include": "all"}, "disputed, not 'all'"),
        ("evaluate", "a", {"truth": "b", "tolerance": "2"}, "`tolerance` must be a number"),
        ("calibrate", "a", CALIBRATE | {"confidence": 95}, "between 0.5 and 1"),
        ("calibrate", "a", CALIBRATE | {"name": 1}, "`name` must be text"),
        ("calibrate", "a", CALIBRATE | {"audit": True}, "Give either"),
        ("compare", "a", {"out": "out", "by": [None]}, "`by` must be a name or a list"),
        ("train", "a", {"out": "out", "steps": True}, "`steps` must be a whole number"),
        ("train", "a", {"out": "out", "device": "gpu"}, "auto, cpu, cuda, mps, not 'gpu'"),
        ("score_arrays", [], {"models": [[], []]}, "`mask` must be an array of voxels"),
        ("score_arrays", [1], {"models": None}, "`models` must be a list"),
        ("score_arrays", [1], {"models": [[1], [[1], []]]}, r"`models\[1\]` can't be made"),
        ("score_arrays", [1], {"models": [[1]], "sub_models": [[-1]]}, r"sub_models\[0\].* not -1"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(
    job, first, options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hc.HolisticConsistencyError, match=message):
        getattr(hc, job)(first, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "option",
    [{"exact": "false"}, {"dropout_runs": 1.5}, {"members": [0.5]}, {"orientation": ("R", "A")}],
)
def test_settings_name_a_wrong_option(option):
    with pytest.raises(hc.HolisticConsistencyError, match=f"`{min(option)}` must be"):
        hc.Settings(**option)


def test_settings_are_equal_however_they_are_written():
    loose = hc.Settings(
        members=np.arange(2),
        structures="liver",
        exact=np.True_,
        dropout_runs=np.int64(3),
        calibration=Path("own.json"),
    )
    plain = {"structures": ("liver",), "exact": True, "dropout_runs": 3, "calibration": "own.json"}
    assert loose == hc.Settings(members=("0", "1"), **plain)
    assert json.loads(json.dumps(vars(loose)))["members"] == ["0", "1"]
    assert hc.Settings(structures=[]) == hc.Settings()


def test_text_and_paths_are_alike_and_a_tilde_is_home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_result(tmp_path / "results")
    [row] = hc.export("~/results", out="~/a", include="unreviewed")
    assert [row] == hc.export(tmp_path / "results", out=tmp_path / "b", include={"unreviewed"})
    assert (tmp_path / "a" / row.file).is_file()


def test_compare_returns_the_rows_of_its_summary(tmp_path):
    dice = np.linspace(0.6, 0.9, 12)
    write_model(tmp_path / "worse", liver=dice / 2, spleen=dice)
    write_model(tmp_path / "better", liver=dice, spleen=dice)
    found = hc.compare(tmp_path.glob("[wb]*"), out=tmp_path / "out", structures="liver")
    assert (found.ranking[0].model, found.ranking[0].standing) == ("better", "winner")
    assert found.warnings == []
    for ranked, row in zip(found.ranking, read_csv(tmp_path / "out/summary.csv"), strict=True):
        assert vars(ranked) == pytest.approx({k: type(v)(row[k]) for k, v in vars(ranked).items()})


def test_arrays_may_be_lists_stacks_or_booleans():
    stack = np.array([[1, 1, 0], [0, 1, 1]], bool)
    assert hc.score_arrays(stack[0], models=stack)[0] == pytest.approx(0.75)
    assert hc.score_arrays([0, 0, 0], models=iter(stack)) == (None, {1: 0})
