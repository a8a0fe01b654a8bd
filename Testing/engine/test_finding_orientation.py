"""A model that declares no orientation: it is found once, and remembered."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from holistic_consistency import score
from holistic_consistency.core.arguments import ORIENTATIONS
from holistic_consistency.core.errors import ModelError
from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.demo.files import LEFT_SCAN, MODEL_FOLDER
from holistic_consistency.engine import orientation_finder
from holistic_consistency.engine.cohort import cluster_tasks
from holistic_consistency.engine.predict import opening
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.channel import Channel
from holistic_consistency.models.model import Head, Labelling, Model, Network, Preprocessing
from holistic_consistency.results.case import Case
from holistic_consistency.results.setup import Setup
from holistic_consistency.results.wording import describe_orientation, orientation_caution
from support.scans import phantom, write_scan

SIDED = ("kidney_left", "kidney_right")
# Two organs, which only a flip of the last axis brings back to the same place.
ORGANS = np.zeros((16, 16, 16), bool)
ORGANS[1:5, 8:15, 1:7] = ORGANS[1:5, 8:15, 9:15] = True


class KnowsWhereOrgansLie(torch.nn.Module):
    """It draws what is bright, and labels by the side of the tile. Its head draws from memory."""

    def __init__(self, labels_by_side):
        super().__init__()
        self.labels = torch.tensor(labels_by_side).repeat_interleave(8)

    def forward(self, tiles, dropout_seed=None):
        drawn = tiles[:, 0] > 500, torch.from_numpy(ORGANS).expand(len(tiles), -1, -1, -1)
        one_hot = (torch.nn.functional.one_hot(each * self.labels, 3) for each in drawn)
        return [10.0 * each.movedim(-1, 1) for each in one_hot]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def trials(monkeypatch):
    """Gains an entry for each scan that is tried."""
    made, vote_of = [], orientation_finder.vote_of
    monkeypatch.setattr(orientation_finder, "vote_of", lambda *a: made.append(a) or vote_of(*a))
    return made


@pytest.fixture
def model(tmp_path, monkeypatch):
    def model(names=("a", "b"), labels_by_side=(1, 1), mirror_axes=()):
        head = Head(1, (1, 1, 1), (0, 0, 0), upsampled=True)
        made = Model(
            name="made up",
            path=tmp_path,
            summary="",
            networks=(Network(0, "only", KnowsWhereOrgansLie(labels_by_side), (head,)),),
            labelling=Labelling(tuple(map(Structure.of_label, names, (1, 2)))),
            preprocessing=Preprocessing(
                channels=(Channel("CT", "none"),),
                spacing=(2, 2, 2),
                patch_size=ORGANS.shape,
                mirror_axes=mirror_axes,
            ),
            ensemble="unknown",
            ensemble_reason="",
            sha256="0" * 64,
        )
        monkeypatch.setattr(opening, "load_model", lambda *_, **__: made)
        return tmp_path

    return model


def store(image, path, code):
    sitk.WriteImage(sitk.DICOMOrient(image, code), str(path))
    return path


@pytest.fixture
def scan(tmp_path):
    def scan(name, code, *, seed=0, trained_on="RAS", organs=ORGANS):
        """Stored as `code`. Its voxels suit the model once they are turned to `trained_on`."""
        image = sitk.GetImageFromArray(phantom(seed=seed) + np.float32(1000) * organs)
        image.SetSpacing([2, 2, 2])
        image.SetDirection(
            sitk.DICOMOrientImageFilter.GetDirectionCosinesFromOrientation(trained_on)
        )
        return store(image, tmp_path / f"{name}.nii.gz", code)

    return scan


def scored(scans, model, out, **settings):
    """The stored cases, in the order of the scans."""
    score(scans, model=model, out=out, settings=Settings(device="cpu", exact=True, **settings))
    return [Case.open(out / "cases" / path.name.split(".")[0]) for path in scans]


def found(case):
    return case.result.settings["found_orientation"]


def in_ras(case):
    mask = sitk.ReadImage(str(case.folder / "segmentation.seg.nrrd"))
    return sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "RAS"))


def test_all_48_storage_orders_give_one_mask_after_one_trial(model, scan, tmp_path, trials):
    scorer = Scorer(model(SIDED, (1, 2)), Settings(device="cpu", exact=True))
    assert len(set(ORIENTATIONS)) == 48
    for code in ORIENTATIONS[::-1]:
        scorer.score(ScanInput(code, (scan(code, code),)), tmp_path / "out")
        case = Case.open(tmp_path / "out" / "cases" / code)
        assert np.array_equal(in_ras(case), ORGANS * np.repeat([1, 2], 8))
    assert len(trials) == 1


def test_a_trained_network_gets_its_own_mask_however_the_scan_is_stored(tmp_path):
    silent = shutil.copytree(MODEL_FOLDER, tmp_path / "model")
    description = json.loads((silent / "model.json").read_text())
    del description["preprocessing"]["orientation"]
    (silent / "model.json").write_text(json.dumps(description))
    image, quick = sitk.ReadImage(str(LEFT_SCAN)), {"members": ["0"], "mirror": False}
    scans = [store(image, tmp_path / f"{code}.nii.gz", code) for code in ("PIL", "LAS", "RAS")]
    (declared,) = scored(scans[-1:], "demo", tmp_path / "declared", **quick)
    for case in scored(scans, silent, tmp_path / "out", **quick):
        assert np.array_equal(in_ras(case), in_ras(declared))
        assert "as RAS" in describe_orientation(case.result)
        assert not orientation_caution(case.result)


@pytest.mark.parametrize("trained_on", ["RAS", "LAS", "LPS", "LSP"])
def test_left_and_right_structures_tell_the_side(model, scan, tmp_path, trained_on):
    sided = model(SIDED, (1, 2) if trained_on[0] == "R" else (2, 1))
    (case,) = scored([scan("a", "RPI", trained_on=trained_on)], sided, tmp_path / "out")
    assert found(case) == trained_on
    assert set(np.unique(in_ras(case)[..., :8])) == {0, 1}


def test_only_a_model_with_sides_stops_where_the_side_is_open(model, scan, tmp_path, home):
    scans = [scan("a", "LAS")]
    with pytest.raises(ModelError, match=r"left and right structures.*--orientation"):
        scored(scans, model(SIDED), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert scored(scans, model(SIDED), tmp_path / "given", orientation="RAS")[0].result.hc == 1
    assert found(*scored(scans, model(SIDED, mirror_axes=(2,)), tmp_path / "flips")) == "RAS"
    shutil.rmtree(home)
    assert found(*scored(scans, model(), tmp_path / "plain")) == "RAS"


def test_a_bad_first_scan_settles_nothing_and_good_ones_end_the_search(
    model, scan, tmp_path, trials
):
    out, plain = tmp_path / "out", model()
    noise = scan("noise", "LPS", organs=np.zeros_like(ORGANS))
    assert "none was found" in orientation_caution(scored([noise], plain, out)[0].result)
    assert found(*scored([scan("wrong", "LPS", trained_on="RPI")], plain, out)) == "RPI"
    for seed in range(1, 7):
        assert found(*scored([scan(f"good{seed}", "LPS", seed=seed)], plain, out)) == "RAS"
    assert len(trials) == 2 + 4


def test_resuming_scores_again_only_what_was_fed_in_another_order(
    model, scan, tmp_path, monkeypatch, home
):
    scans, plain, out = [scan("a", "RAS"), scan("b", "LPS", seed=1)], model(), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(orientation_finder, "vote_of", lambda *_: [])
        before = [case.result for case in scored(scans, plain, out)]
    shutil.rmtree(home)
    after = [case.result for case in scored(scans, plain, out)]
    assert after[0].run == before[0].run
    assert before[1].hc < 0.5 < after[1].hc
    # So a calibration that was made before still fits.
    assert Setup.of(after[1]) == Setup.of(before[1])
    shutil.rmtree(home)
    assert [case.result for case in scored(scans, plain, out)] == after


def test_a_damaged_or_unwritable_memory_only_costs_another_trial(model, scan, tmp_path, home):
    scans = [scan("a", "LPS")]
    scored(scans, model(), tmp_path / "first")
    (vote,) = home.glob("orientations/*/*.json")
    vote.write_text('{"format": 1, "time": 0, "orientations": ["XYZ"]}')
    assert found(*scored(scans, model(), tmp_path / "second")) == "RAS"
    shutil.rmtree(home)
    home.write_text("not a folder")
    assert found(*scored(scans, model(), tmp_path / "third")) == "RAS"


def test_a_worker_takes_the_cohorts_choice(model, scan, tmp_path, home, trials):
    settings, case = Settings(device="cpu"), ScanInput("a", (scan("a", "LPS"),))
    scorer = Scorer(model(), settings)
    scorer.finder.fix_for([case], scorer.ensemble.first_device, lambda *_: None)
    shutil.rmtree(home)
    job = scorer.with_orientation(Job(case, str(tmp_path), tmp_path / "out", settings))
    request = {"job": job.to_json(), "identity": cluster_tasks.identity(scorer, case)}
    request = json.loads(json.dumps(request | {"cohort": "c", "files": None}))
    assert cluster_tasks.score(request) == cluster_tasks.leave(request) == {}
    assert found(Case.open(tmp_path / "out" / "cases" / "a")) == "RAS"
    assert len(trials) == 1


def test_validation_masks_state_the_orientation(tiny_model, tmp_path, trials):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    mask = np.ones((4, 4, 4), np.uint8)
    write_scan(folder / "fold_0/validation/x.nii.gz", mask, direction=np.diag([1, -1, 1]))
    scans = [write_scan(tmp_path / "a.nii.gz")]
    (case,) = scored(scans, folder, tmp_path / "out")
    (given,) = scored(scans, tiny_model, tmp_path / "given", orientation="LAS")
    assert (found(case), case.result.mask_sha256) == ("LAS", given.result.mask_sha256)
    assert not trials


def test_a_single_slice_is_never_turned(model, scan, tmp_path):
    flat = write_scan(tmp_path / "flat.nii.gz", phantom()[:1] + 1000 * ORGANS[2:3])
    cases = scored([scan("a", "LPS"), flat], model(), tmp_path / "out")
    assert [found(case) for case in cases] == ["RAS", None]
