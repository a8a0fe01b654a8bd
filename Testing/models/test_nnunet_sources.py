"""The forms in which an nnU-Net model arrives, and what its folder says of its training."""

import json
import shutil
import zipfile

import pytest
import torch

from holistic_consistency.core.errors import ModelError
from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.predict.opening import open_ensemble
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.nnunet import plans as nnunet_plans
from holistic_consistency.models.nnunet.cases import training_data
from holistic_consistency.models.reference import ModelReference
from holistic_consistency.models.summary import summary_of_model
from holistic_consistency.models.unet import UNet
from holistic_consistency.models.weights import without_aliases
from support.nnunet_models import edit_checkpoint, nnunet_network, write_cascade
from support.shared import shared_path

TRAINER = "Dataset900_Tiny/nnUNetTrainer__nnUNetPlans__3d_fullres"


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "results" / TRAINER)


def zipped(tmp_path):
    return tmp_path / shutil.make_archive(tmp_path / "model", "zip", tmp_path / "results")


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def hold_out(folder, fold, cases):
    (folder / f"fold_{fold}/validation").mkdir(parents=True)
    entries = [{"prediction_file": f"C:\\results\\{case}.nii.gz"} for case in cases]
    summary = json.dumps({"metric_per_case": entries})
    (folder / f"fold_{fold}/validation/summary.json").write_text(summary)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.module.state_dict(), second.module.state_dict())


def test_nnunets_own_export_is_read_in_place(folder, tmp_path, monkeypatch):
    from nnunetv2.model_sharing import model_export

    for fold, cases in enumerate(["ab", "cd"]):
        hold_out(folder, fold, cases)
        (folder / f"fold_{fold}/progress.png").touch()
    (folder / "dataset_fingerprint.json").write_text("{}")
    monkeypatch.setattr(model_export, "nnUNet_results", str(tmp_path / "results"))
    monkeypatch.setattr(model_export, "get_output_folder", lambda *_: str(folder))
    file = tmp_path / "model.zip"
    model_export.export_pretrained_model("Dataset900_Tiny", file, ("3d_fullres",), folds=(0, 1))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(tmp_path.rglob("*"))
    model, original = load_model(file), load_model(folder)
    assert set(tmp_path.rglob("*")) == before
    assert (model.sha256, model.ensemble) == (original.sha256, "cross-validation")
    assert_same_weights(model.networks[1], original.networks[1])
    assert load_model(model.path).sha256 == model.sha256


def test_a_cascade_counts_as_several_and_finds_its_first_stage(tmp_path):
    first, second = write_cascade(tmp_path / "results/Dataset900_Tiny", folds=(0,))
    file = zipped(tmp_path)
    for given in (first.parent, file):
        with pytest.raises(ModelError, match=r"several models: .*cascade_fullres, .*lowres\. Cho"):
            load_model(given)
    inside = file / "Dataset900_Tiny"
    assert load_model(inside / second.name).first_stage.model.path == inside / first.name
    with pytest.raises(ModelError, match="does not exist"):
        load_model(inside / "other")
    shutil.rmtree(first)
    with pytest.raises(ModelError, match=f"beside it, named {first.name}"):
        load_model(second)
    with pytest.raises(ModelError, match="needs the masks of 3d_lowres"):
        load_model(shutil.copy(second / "fold_0/checkpoint_final.pth", tmp_path / "lone.pth"))


@pytest.mark.parametrize("name", ["../outside.txt", "/outside.txt", "C:\\a.txt", "a\\..\\..\\b"])
def test_a_zip_that_points_outside_is_refused(folder, tmp_path, name):
    with zipfile.ZipFile(zipped(tmp_path), "a") as archive:
        archive.writestr(name, "text")
    with pytest.raises(ModelError, match="points outside"):
        load_model(tmp_path / "model.zip")


@pytest.mark.parametrize(("count", "gib", "limit"), [(1, 9, 8), (10, 7, 64)])
def test_a_zips_size_is_judged_from_its_header(tmp_path, count, gib, limit):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for number in range(count):
            archive.writestr(f"{number}.pth", "")
            archive.filelist[-1].file_size = gib * 2**30
    with pytest.raises(ModelError, match=f"the limit is {limit} GiB"):
        load_model(tmp_path / "model.zip")


def test_a_damaged_zip_is_named(folder, tmp_path):
    file = zipped(tmp_path)
    content = file.read_bytes()
    middle = len(content) // 3
    for damaged in (content[:middle], content[:middle] + bytes(64) + content[middle + 64 :]):
        file.write_bytes(damaged)
        with pytest.raises(ModelError, match="not a readable zip"):
            load_model(file)


def test_a_lone_checkpoint_describes_itself(folder, tmp_path):
    file = folder / "fold_1/checkpoint_final.pth"
    whole = load_model(folder)
    for model in map(load_model, (file, file.parent, shutil.copy(file, tmp_path / "liver.pth"))):
        assert (model.preprocessing, model.labelling) == (whole.preprocessing, whole.labelling)
        assert model.ensemble == "single model"
        assert_same_weights(model.networks[0], whole.networks[1])


def test_a_checkpoint_written_under_numpy_1(folder):
    file = folder / "fold_0/checkpoint_final.pth"
    with zipfile.ZipFile(file) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content.replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray\nscalar" in file.read_bytes()
    assert len(load_model(folder).networks) == 2


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (lambda c: c.update(inference_allowed_mirroring_axes=(0, 1)), "mirroring"),
        (lambda c: c["init_args"].update(configuration="3d_lowres"), "configuration"),
        (lambda c: c["init_args"]["dataset_json"]["labels"].update(liver=2, spleen=1), "labels"),
    ],
)
def test_folds_of_different_trainings_are_refused(folder, change, what):
    edit_checkpoint(folder, change, fold=1)
    with pytest.raises(ModelError, match=f"Folds 0 and 1 .* differ in {what}"):
        load_model(folder)
    assert len(load_model(folder, members=["0"]).networks) == 1


def test_a_copied_fold_is_pointed_out(folder):
    shutil.copytree(folder / "fold_0", folder / "fold_2")
    (warning,) = load_model(folder).warnings
    assert warning.startswith("Fold 2 is a copy of fold 0")


def test_version_1_is_named_with_the_way_forward(tmp_path):
    trainer = tmp_path / "results/3d_fullres/Task004/nnUNetTrainerV2__nnUNetPlansv2.1"
    (trainer / "fold_0").mkdir(parents=True)
    checkpoint = trainer / "fold_0/model_final_checkpoint.model"
    for file in (trainer / "plans.pkl", checkpoint):
        file.touch()
    for given in (trainer, trainer.parent, checkpoint, zipped(tmp_path)):
        with pytest.raises(ModelError, match=r"nnU-Net v1.*masks:FOLDER"):
            load_model(given)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda c: c.update(resampling_fn_data="my_resampling"), "my_resampling"),
        (lambda c: c["resampling_fn_data_kwargs"].update(mode="area"), "mode area"),
        (lambda c: c["architecture"]["arch_kwargs"].update(nonlin_first=True), "nonlinearity"),
        (lambda c: c["architecture"].update(network_class_name="a.Primus"), "Primus"),
        (lambda c: c.update(inherits_from="3d_fullres"), "inherits from itself"),
    ],
)
def test_what_cant_be_reproduced_is_named_with_the_way_forward(folder, change, named):
    edit_json(folder / "plans.json", lambda plans: change(plans["configurations"]["3d_fullres"]))
    with pytest.raises(ModelError, match=f"{named}.*model.json.*masks:FOLDER"):
        load_model(folder)


@pytest.mark.parametrize("step", [None, "n/a", 0, float("nan"), float("inf")])
def test_a_spacing_that_is_no_length_is_refused_on_loading(folder, step):
    def change(plans):
        plans["configurations"]["3d_fullres"]["spacing"][0] = step

    edit_json(folder / "plans.json", change)
    with pytest.raises(ModelError, match=r"plans\.json.*spacing must be numbers above 0"):
        load_model(folder)


def test_an_infinite_label_is_refused(folder):
    edit_json(folder / "dataset.json", lambda dataset: dataset["labels"].update(liver=float("inf")))
    for model in (folder, f"masks:{folder}"):
        with pytest.raises(ModelError, match=r"dataset\.json.*infinity"):
            open_ensemble(ModelReference.parse(model), Settings())


def test_the_summary_finds_a_model_wherever_loading_does(folder, tmp_path):
    for trainer in (folder, zipped(tmp_path) / TRAINER):
        for inner in ("plans.json", "fold_1", "fold_1/checkpoint_final.pth"):
            assert load_model(trainer / inner).networks[-1].name == "fold 1"
            assert summary_of_model(trainer / inner).channels == ("T1",)
        with pytest.raises(ModelError, match="does not exist"):
            load_model(trainer / "fold_1/other.pth")


def test_only_the_summary_gives_up_in_a_crowded_folder(folder, tmp_path):
    assert summary_of_model(tmp_path).channels
    for number in range(300):
        (tmp_path / str(number)).touch()
    assert not summary_of_model(tmp_path).channels
    assert load_model(tmp_path).path == folder


def test_a_postprocessing_pickle_is_never_opened(folder):
    results = folder / "crossval_results_folds_0_1"
    results.mkdir()
    (results / "postprocessing.pkl").write_bytes(b"not even a pickle")
    assert "postprocessing was not applied" in load_model(folder).warnings[0]
    steps = {"postprocessing_fns": ["fill_holes"], "postprocessing_kwargs": [{}]}
    (results / "postprocessing.json").write_text(json.dumps(steps))
    with pytest.raises(ModelError, match="fill_holes"):
        load_model(folder)


def test_too_many_classes_or_members_are_refused(folder, tmp_path):
    edit_json(folder / "dataset.json", lambda d: d.update(labels={str(n): n for n in range(1002)}))
    for model in (folder, f"masks:{folder}"):
        with pytest.raises(ModelError, match="1001 structures, and the limit is 1000"):
            open_ensemble(ModelReference.parse(model), Settings())
    for fold in range(2, 101):
        (folder / f"fold_{fold}").mkdir()
        (folder / f"fold_{fold}/checkpoint_final.pth").touch()
    for model in (folder, f"masks:{folder}"):
        with pytest.raises(ModelError, match="101 members, and the limit is 100"):
            open_ensemble(ModelReference.parse(model), Settings())


@pytest.mark.parametrize(
    ("held_out", "members", "trained_on"),
    [
        (("ab", "cd", "e"), None, "abcde"),
        (("ab", "cd", "e"), ["0"], "cde"),
        (("ab", "ab"), None, ""),
        (("ab", ""), ["1"], ""),
        (("ab", "cd"), ["all"], "abcd"),
    ],
)
def test_held_out_cases_are_not_training_cases(folder, held_out, members, trained_on):
    shutil.copytree(folder / "fold_0", folder / "fold_all")
    for fold, cases in enumerate(held_out):
        hold_out(folder, fold, cases)
    assert load_model(folder, members=members).training.cases == set(trained_on)


def test_a_splits_file_counts_unless_the_folds_contradict_it(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path))
    (tmp_path / "Dataset900_Tiny").mkdir()
    splits = [{"train": ["a", "b"], "val": ["c"]}] * 2 + [{"train": ["c"], "val": ["a"]}]
    (tmp_path / "Dataset900_Tiny/splits_final.json").write_text(json.dumps(splits))
    model = load_model(folder)
    assert (model.training.cases, model.ensemble) == ({"a", "b"}, "deep ensemble")
    hold_out(folder, 0, "a")
    assert not load_model(folder).training.cases


def test_the_training_scans_size_comes_from_the_plans(folder):
    medians = {
        "original_median_spacing_after_transp": [999, 0.5, 2],
        "original_median_shape_after_transp": [1, 100, 40],
    }
    edit_json(folder / "plans.json", lambda plans: plans.update(medians))
    training = load_model(folder).training
    assert (training.spacing, training.field_of_view) == ((0.5, 2), (50, 80))


@pytest.mark.filterwarnings("ignore:Detected old nnU-Net plans")
@pytest.mark.parametrize(
    ("file", "name", "channels"),
    [
        ("stenunet/plans.json", "2d", 1),
        ("nextou/nnUNetPlans.json", "3d_fullres_nextou", 1),
        ("nextou/nnUNetPlans.json", "3d_cascade_fullres", 2),
    ],
)
def test_published_plans_give_nnunets_network(file, name, channels):
    plans = json.loads(shared_path(f"data/nnunet-plans/{file}").read_text())
    dataset = {"channel_names": {"0": "scan"}, "labels": {"background": 0, "vessel": 1}}
    configuration = nnunet_plans.configuration_of(plans, name)
    with torch.device("meta"):
        theirs = without_aliases(nnunet_network(plans, dataset, name).state_dict())
        ours = UNet(nnunet_plans.unet_shape(configuration, batch_norm=False), channels, 2)
    assert {k: v.shape for k, v in ours.state_dict().items()} == {
        k: v.shape for k, v in theirs.items()
    }
    steps = nnunet_plans.preprocessing_of(plans, configuration, dataset, ())
    assert len(training_data(plans, frozenset()).spacing) == len(steps.spacing)


def test_published_plans_with_a_network_of_their_own_are_named(folder):
    plans = shared_path("data/nnunet-plans/pancreas_resencM/nnUNetResEncUNetMPlans.json")
    (folder / "plans.json").write_bytes(plans.read_bytes())
    with pytest.raises(ModelError, match="ResidualEncoderUNetWithClassifier"):
        load_model(folder)
