import json
import os
import shutil
import zipfile
from unittest import mock

import pytest

from holistic_consistency import HolisticConsistencyError
from holistic_consistency.models.loading import facts_of, load_model
from holistic_consistency.models.named.adding import add_model
from holistic_consistency.models.named.store import list_models
from holistic_consistency.models.summary import summary_of_model
from support.described_models import write_model
from support.nnunet_models import write_cascade


def files_in(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}


def zipped(folder, file, name=lambda path: path, extra=()):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(files_in(folder)):
            archive.writestr(name(path), (folder / path).read_bytes())
        for path in extra:
            archive.writestr(path, b"")
    return file


def all_about(path, **options):
    model = load_model(path, **options)
    facts = [line for _, lines in facts_of(model) for line in lines if line != str(model.path)]
    return model.sha256, model.training, model.warnings, facts


def refusal(store, source, **options):
    with pytest.raises(HolisticConsistencyError) as raised:
        add_model("liver", str(source), **options)
    assert not list(store.glob("*"))
    assert ".adding-" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("inner", ["", "plans.json", "fold_1", "fold_1/checkpoint_best.pth"])
def test_the_copy_loads_as_the_original_and_holds_no_more(trainer, store, inner):
    for fold in (0, 1):
        validation = trainer / f"fold_{fold}" / "validation"
        validation.mkdir()
        for name in (f"case{fold}.nii.gz", f"case{fold}.npz", "../checkpoint_latest.pth"):
            (validation / name).write_bytes(b"large")
        shutil.copy(
            validation.with_name("checkpoint_final.pth"),
            validation.with_name("checkpoint_best.pth"),
        )
    (trainer / "fold_2").mkdir()
    (trainer / "LICENSE").write_text("terms")
    (results := trainer / "crossval_results_folds_0_1").mkdir()
    (results / "case0.nii.gz").write_bytes(b"large")
    steps = {"postprocessing_fns": ["remove_all_but_largest_component_from_segmentation"]}
    steps["postprocessing_kwargs"] = [{"labels_or_regions": 1}]
    (results / "postprocessing.json").write_text(json.dumps(steps))
    original = all_about(trainer / inner)
    assert original[1].cases

    added = add_model("liver", str(trainer / inner))
    shutil.rmtree(trainer)
    assert all_about(added.model.path) == original
    assert added.notes == original[2]
    kept = [path.rpartition("/")[2] for path in files_in(store)]
    assert "LICENSE" in kept
    assert not [name for name in kept if name.startswith(("case", "checkpoint_latest"))]
    assert sum(name.endswith(".pth") for name in kept) == (1 if "fold" in inner else 2)


def test_splits_from_elsewhere_come_along(trainer, tmp_path, monkeypatch):
    (preprocessed := tmp_path / "preprocessed" / "Dataset900_Tiny").mkdir(parents=True)
    splits = [{"train": ["a"], "val": ["b"]}, {"train": ["b"], "val": ["a"]}]
    (preprocessed / "splits_final.json").write_text(json.dumps(splits))
    monkeypatch.setenv("nnUNet_preprocessed", str(preprocessed.parent))
    path = add_model("liver", str(trainer)).model.path
    monkeypatch.delenv("nnUNet_preprocessed")
    assert load_model(path).ensemble == "cross-validation"


def test_a_cascade_is_chosen_and_brings_its_first_stage(tmp_path, store):
    first, second = write_cascade(tmp_path / "Dataset", folds=(0,))
    file = zipped(tmp_path / "Dataset", tmp_path / "both.zip")
    assert first.name in refusal(store, file)
    assert "no configuration 2d" in refusal(store, file, configuration="2d")
    bare = zipped(shutil.copytree(first, tmp_path / "renamed"), tmp_path / "one.zip")
    assert "without a configuration" in refusal(store, bare, configuration="3d_lowres")
    whole = all_about(second)[0]
    first.rename(tmp_path / "away")
    assert first.name in refusal(store, second)
    added = add_model("liver", str(file), configuration="3d_cascade_fullres")
    assert load_model(added.model.path).sha256 == whole


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        (lambda path: path, []),
        (lambda path: f"./{path}", ["./"]),
        (lambda path: f"My model/Größe/{path}", ["__MACOSX/My model/plans.json", ".DS_Store"]),
        (lambda path: f"outer/{path}".replace("/", "\\"), ["outer\\", "outer\\fold_0\\"]),
    ],
)
def test_zips_as_people_make_them(trainer, tmp_path, name, extra):
    file = zipped(trainer, tmp_path / "Model.ZIP", name, extra)
    wanted = load_model(trainer).sha256
    assert load_model(add_model("liver", str(file)).model.path).sha256 == wanted
    assert load_model(file).sha256 == wanted
    assert summary_of_model(file).channels == ("T1",)


@pytest.mark.parametrize("entry", ["../out", "a\\..\\..\\out", "/out", "C:\\out", "a/C:out"])
def test_a_zip_that_points_outside_is_refused(trainer, tmp_path, store, entry):
    assert "points outside" in refusal(store, zipped(trainer, tmp_path / "m.zip", extra=[entry]))


@pytest.mark.parametrize(
    ("piece", "content", "said"),
    [
        ("plans.json", None, "plans.json is missing"),
        ("dataset.json", None, "dataset.json is missing"),
        ("dataset.json", b"{", "dataset.json is not valid JSON"),
        ("dataset.json", b"{}", "lacks what nnU-Net writes ('labels')"),
        ("fold_*/*.pth", None, "has no fold with a checkpoint"),
        ("fold_1/*.pth", b"", "checkpoint_final.pth is empty"),
        ("fold_1/*.pth", b"version https://git-lfs", "Git LFS pointer"),
        ("fold_1/*.pth", b"PK\x03\x04cut", "checkpoint_final.pth is not a readable checkpoint"),
    ],
)
def test_what_is_wrong_is_named_in_the_source(trainer, store, piece, content, said):
    for file in trainer.glob(piece):
        file.unlink() if content is None else file.write_bytes(content)
    message = refusal(store, trainer.parent)
    assert said in message
    assert str(trainer) in message


def test_files_that_are_no_model(trainer, tmp_path, store):
    file = zipped(trainer, tmp_path / "m.zip")
    assert "has the SHA-256" in refusal(store, file, sha256="0" * 64)
    assert "64 characters" in refusal(store, file, sha256="0" * 32)
    assert "is a folder" in refusal(store, trainer, sha256="0" * 64)
    assert "Unpack it" in refusal(store, shutil.copy(file, tmp_path / "m.tar.gz"))
    file.write_bytes(file.read_bytes()[:5000])
    assert "not a readable zip" in refusal(store, file)
    file.write_text("\n<!DOCTYPE html><html>Please log in")
    assert "is a web page" in refusal(store, file)
    assert "does not exist" in refusal(store, tmp_path / "nowhere")
    assert "holds no model" in refusal(store, tmp_path / "work")


def test_a_full_disk_leaves_nothing(trainer, store):
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1000)):
        assert "Make room" in refusal(store, trainer)
    with (
        mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")),
        pytest.raises(HolisticConsistencyError, match="can't be written"),
    ):
        add_model("liver", str(trainer))
    assert not list(store.glob("*"))


def test_a_model_with_code_is_kept_whole_and_never_run(tmp_path, store):
    folder = write_model(tmp_path / "polyps")
    for name in ("lib/table.txt", "data/patient.png", ".git/HEAD"):
        (folder / name).parent.mkdir()
        (folder / name).write_text("x")
    if os.name == "posix":
        (folder / "lib" / "loop").symlink_to(folder)
    added = add_model("polyps", str(folder))
    assert files_in(added.model.path) == {
        *("model.json", "0.pt", "1.pt", "tiny_net.py", "lib/table.txt")
    }
    assert "left out (1)" in added.notes[0]
    assert all_about(added.model.path, allow_code=True) == all_about(folder, allow_code=True)


def test_a_description_must_be_right_and_hold_its_weights(tmp_path, store):
    def refused(**fields):
        return refusal(store, write_model(tmp_path / "model", **fields))

    assert "2.pt is missing" in refused(members=[{"weights": "2.pt"}])
    assert "members[0].weights" in refused(members=[{"weights": "../model/0.pt"}])
    assert "source is" in refused(source=str(tmp_path))
    assert "did you mean activation" in refused(activatoin="sigmoid")
    assert "Update Holistic Consistency" in refused(format=2)


def test_of_two_at_once_the_second_finds_the_name_taken(trainer, store):
    def overtake(fraction, message):
        if message.startswith("Trying"):
            add_model("LIVER", str(trainer / "fold_0" / "checkpoint_final.pth"))

    with pytest.raises(HolisticConsistencyError, match="is taken"):
        add_model("liver", str(trainer), progress=overtake)
    assert [model.name for model in list_models()[0]] == ["LIVER"]
    assert [path.name for path in store.iterdir()] == ["liver"]
