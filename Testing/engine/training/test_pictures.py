from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import holistic_consistency
from holistic_consistency.core.errors import InputError, ModelError
from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.training.batches import draw_picture
from holistic_consistency.engine.training.dataset import find_dataset
from holistic_consistency.engine.training.encoder import read_encoder
from holistic_consistency.engine.training.ensemble import train_ensemble
from holistic_consistency.engine.training.examples import prepare_example
from holistic_consistency.engine.training.options import TrainingOptions
from holistic_consistency.engine.training.planning import plan_model, survey_case
from holistic_consistency.models.described.description import Description
from holistic_consistency.models.resnet_unet import ResNetEncoder
from holistic_consistency.results.case import Case, case_folder
from support.command_line import run_command
from support.training_sets import red_disc, write_picture, write_picture_set, write_plain_set

BRIEFLY = TrainingOptions(members=1, steps=1, batch_size=1, size=96, device="cpu")


@pytest.fixture(scope="module")
def encoder_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoder") / "resnet.safetensors"
    torch.manual_seed(9)
    save_file(ResNetEncoder(3).state_dict() | {"fc.bias": torch.zeros(1000)}, path)
    return path


def planned(folder, options=BRIEFLY):
    dataset = find_dataset(folder)
    return dataset, plan_model(dataset, [survey_case(c, "RAS") for c in dataset.cases], options)


def test_the_command_learns_colour_pictures_that_score_then_segments(tmp_path):
    data, model = write_picture_set(tmp_path / "data", cases=8), tmp_path / "model"
    options = "--members 1 --steps 30 --batch-size 2 --size 96 --mirror"
    run = run_command("train", data, "--out", model, *options.split())
    assert "Pictures: red, green, blue, resized to 96 x 96." in run.out

    pixels, truth = red_disc(seed=99)
    picture = write_picture(tmp_path / "unseen.png", pixels)
    settings = Settings(dropout_runs=1)
    holistic_consistency.score(picture, model=model, out=tmp_path / "out", settings=settings)
    case = Case.open(case_folder(tmp_path / "out", "unseen"))
    found = case.read_mask()[0].to_labels()[0]
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.8
    assert 0.5 < case.result.hc < 1
    assert 0.5 < case.result.scores["hc_mc"] != case.result.hc


def test_grey_pictures_start_from_a_colour_encoder(tmp_path, encoder_file):
    data, out = write_picture_set(tmp_path / "data", colour=False), tmp_path / "model"
    train_ensemble(data, out, replace(BRIEFLY, encoder=str(encoder_file)))
    description = Description.read(out)
    assert description.training.encoder == "resnet.safetensors"
    assert [channel.name for channel in description.preprocessing.channels] == ["X-ray"]
    given, trained = load_file(encoder_file), load_file(out / "member_0.safetensors")
    # One step moves no weight by more than the learning rate.
    for name, start in (
        ("conv1.weight", given["conv1.weight"].sum(1, keepdim=True)),
        ("layer4.1.conv2.weight", given["layer4.1.conv2.weight"]),
    ):
        assert (trained[f"encoder.{name}"] - start).abs().max() < 0.002


def test_grey_and_transparent_pictures_join_colour_ones_and_keep_their_labels(tmp_path):
    data = write_picture_set(tmp_path / "data", cases=3)
    write_picture(data / "imagesTr/case1_0000.png", red_disc(1, colour=False)[0])
    pixels = red_disc(2)[0]
    write_picture(data / "imagesTr/case2_0000.png", np.dstack([pixels, pixels[..., 0]]))
    dataset, plan = planned(data, replace(BRIEFLY, mirror=True))
    random = np.random.default_rng(0)
    for case in dataset.cases:
        example = prepare_example(case, plan, tmp_path)
        for _ in range(10):
            pixels, classes = draw_picture(example, plan.preprocessing, random)
            assert pixels.shape == (3, 96, 96)
            red, disc = pixels[0] > pixels[0][classes == 1].median() / 2, classes == 1
            assert 2 * (red & disc).sum() / (red.sum() + disc.sum()) > 0.9


def test_options_that_do_not_suit_the_data_are_refused(tmp_path):
    scans = write_plain_set(tmp_path / "scans")
    with pytest.raises(InputError, match="--size is for 2D pictures"):
        planned(scans)
    with pytest.raises(InputError, match="--encoder is for 2D pictures"):
        planned(scans, TrainingOptions(encoder="imagenet"))
    with pytest.raises(InputError, match="colour pictures, not CT"):
        planned(write_picture_set(tmp_path / "pictures"), replace(BRIEFLY, ct=True))
    with pytest.raises(InputError, match="multiple of 32"):
        replace(BRIEFLY, size=100)


def test_an_encoder_is_asked_of_the_hub_by_name(encoder_file, monkeypatch):
    def download(name, file):
        if (name, file) != ("timm/resnet18.a1_in1k", "model.safetensors"):
            raise OSError("not found")
        return str(encoder_file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    encoder = read_encoder("imagenet")
    assert encoder.name == "timm/resnet18.a1_in1k"
    assert encoder.sha256 == read_encoder(str(encoder_file)).sha256
    with pytest.raises(ModelError, match="someone/else can't be downloaded"):
        read_encoder("someone/else")


def test_a_wrong_encoder_is_refused(tmp_path, encoder_file):
    weights, path = load_file(encoder_file), tmp_path / "other.safetensors"
    with pytest.raises(ModelError, match="can't be read"):
        read_encoder(str(path))
    with pytest.raises(ModelError, match="neither a file nor a name"):
        read_encoder("resnet")
    for name, why in (("layer1.2.bn1.bias", "it also has"), ("bn1.bias", "it has no")):
        save_file(weights | {name: torch.zeros(1)}, path)
        with pytest.raises(ModelError, match=f"{why} {name}"):
            read_encoder(str(path))
