"""Scoring with someone else's network, against the same steps done by hand."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image as Picture
from torch.nn import functional

from holistic_consistency.core.errors import ModelError
from holistic_consistency.core.settings import Settings
from holistic_consistency.engine.predict.devices import Device
from holistic_consistency.engine.predict.fallbacks import with_fallbacks
from holistic_consistency.engine.predict.opening import open_ensemble
from holistic_consistency.models.described.schema import HeadSection
from holistic_consistency.models.loading import load_model
from holistic_consistency.models.model import Network
from holistic_consistency.models.reference import ModelReference
from holistic_consistency.results.case import Case, case_folder
from support.command_line import run_command
from support.described_models import CODE, network, with_arguments, write_model, write_slice
from support.predictors import aligned_head, dense_logits, predictor_for
from support.scans import dice, phantom, write_scan

DOCS = Path(__file__).parents[2] / "docs" / "other-networks.md"
MEAN, STD = [0.5, 0.4, 0.45], [0.02, 0.04, 0.03]
COLOUR = {
    "channels": [
        {"name": name, "normalization": "fixed-rgb", "mean": mean, "std": std}
        for name, mean, std in zip("rgb", MEAN, STD, strict=True)
    ]
}


def run(scan, model, *options):
    return run_command("score", scan, "--model", model, "--out", model / "out", *options)


def scored(scan, model, *options):
    ended = run(scan, model, "--allow-code", "--exact", *options)
    assert ended.status == 0, ended.out + ended.err
    return Case.open(case_folder(model / "out", scan.name.partition(".")[0]))


def labels_of(case):
    return case.read_mask()[0].to_labels()


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_picture_is_resized_and_its_heads_summed_as_by_hand(tmp_path, mode):
    pixels = np.stack([phantom((60, 27), seed) for seed in range(3)], -1).astype(np.uint8)
    pixels[:6] = 0
    picture = Picture.fromarray(pixels).convert(mode)
    if mode == "RGB":
        picture.save(scan := tmp_path / "a.png")
    else:
        scan = write_scan(tmp_path / "a.nrrd", np.asarray(picture)[None])
    steps = COLOUR | {"repeat_grey": True}
    write_model(tmp_path, steps=steps, network=with_arguments(channels=3))
    case = scored(scan, tmp_path, "--members", "0")

    small = np.asarray(picture.convert("RGB").resize((32, 24), Picture.Resampling.BILINEAR))
    batch = torch.tensor((small / 255 - MEAN) / STD).float().permute(2, 0, 1)[None]
    first, second, _ = network(0, channels=3)(batch)
    whole, *parts = (
        functional.interpolate(logits, (60, 27), mode="bilinear")[0].detach().numpy() > 0
        for logits in (first + second, first, second)
    )
    assert 0.05 < whole.mean() < 0.95
    np.testing.assert_array_equal(labels_of(case), whole)
    assert case.result.hc_sum == pytest.approx(0.1 + sum(dice(part, whole) for part in parts))


def test_a_grey_scan_is_refused_unless_the_description_allows_it(tmp_path):
    write_model(tmp_path, steps=COLOUR, network=with_arguments(channels=3))
    ended = run(write_slice(tmp_path / "a.nrrd"), tmp_path, "--allow-code")
    assert ended.status != 0
    assert "1 channel" in " ".join((ended.out + ended.err).split())


@pytest.mark.parametrize(
    ("alignment", "mode"),
    [("centred", "area"), ("nearest", "nearest"), ("nearest-exact", "nearest-exact")],
)
def test_each_alignment_undoes_its_way_of_shrinking(alignment, mode):
    def module(tiles, seed):
        return [tiles.clone(), functional.interpolate(tiles, (4, 4), mode=mode)]

    head = HeadSection(output=1, alignment=alignment, stride=(4, 4)).head(1, 2)
    slope = torch.arange(256.0).view(1, 16, 16)
    aligned = aligned_head(Network(0, "", module, (head,)), slope)
    torch.testing.assert_close(aligned[:, 4:-4, 4:-4], slope[:, 4:-4, 4:-4])


def test_nothing_of_theirs_is_loaded_without_leave(tmp_path, monkeypatch):
    scan = write_slice(tmp_path / "a.nrrd")
    for loader in ("torch.load", "torch.export.load"):
        monkeypatch.setattr(loader, lambda *_, **__: pytest.fail("loaded"))
    for kind in (with_arguments(), {"kind": "exported"}):
        ended = run(scan, write_model(tmp_path, network=kind))
        assert ended.status == 2
        assert "--allow-code" in ended.err
    assert not (tmp_path / "imported").exists()


def test_an_exported_program_scores_as_its_code_does(tmp_path):
    def export(module, name):
        torch.export.save(torch.export.export(module, (torch.ones(1, 1, 24, 32),)), tmp_path / name)

    scan = write_slice(tmp_path / "a.nrrd")
    by_code = scored(scan, write_model(tmp_path), "--members", "1").result.hc
    export(network(1), "a.pt2")
    members = [{"weights": "a.pt2"}]
    write_model(tmp_path, network={"kind": "exported"}, members=members)
    assert scored(scan, tmp_path).result.hc == by_code < 1
    write_model(tmp_path, network={"kind": "exported"}, members=members, half_precision=True)
    assert run(scan, tmp_path, "--allow-code").status == 0
    refused = run(scan, tmp_path, "--allow-code", "--dropout-runs", "1")
    assert (refused.status, "dropout" in refused.err) == (2, True)
    export(network(1).train(), "a.pt2")
    with pytest.raises(ModelError, match="training mode"):
        load_model(tmp_path, allow_code=True)


def test_dropout_is_seeded_and_stated_as_it_is_done(tmp_path):
    scan = write_slice(tmp_path / "a.nrrd")
    assert run(scan, write_model(tmp_path), "--allow-code", "--dropout-runs", "1").status == 2
    write_model(tmp_path, dropout={"after": ["stem"], "rate": 0.5})
    first, again = (scored(scan, tmp_path, "--dropout-runs", "2").result for _ in range(2))
    assert first.hc != first.scores["hc_mc"] == again.scores["hc_mc"]
    stated = first.settings["dropout"]
    assert (stated["rate"], stated["place"]) == (0.5, "whole channels of the output of stem")

    module, seen = load_model(tmp_path, allow_code=True).networks[0].module, []
    module.network.module.first.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    for seed in (None, *range(20), None):
        module(torch.ones(1, 1, 2, 2), seed)
    ratios = torch.cat(seen[1:-1]) / seen[0]
    assert set(ratios.unique().tolist()) == {0, 2}
    assert 0.4 < (ratios == 0).float().mean() < 0.6
    assert torch.equal(seen[-1], seen[0])


@pytest.mark.parametrize(("quirk", "dtype"), [("view", torch.float32), ("numpy", torch.bfloat16)])
def test_a_network_that_needs_plain_float32_gets_it(tmp_path, quirk, dtype):
    write_model(tmp_path, steps=COLOUR, network=with_arguments(channels=3, quirk=quirk))
    model, voxels = load_model(tmp_path, allow_code=True), torch.rand(3, 1, 24, 32)
    member, notes = replace(model.networks[0], heads=()), []

    def attempt(device):
        channels = model.labelling.channels
        predictor = predictor_for(member, voxels, (24, 32), channels=channels, device=device)
        return dense_logits(predictor, member)

    found = with_fallbacks(attempt, Device("cpu", dtype, True, ""), notes.append)
    expected = sum(network(0, channels=3)(voxels[None, :, 0])[:2])
    torch.testing.assert_close(found[:, 0], expected[0])
    assert len(notes) == 1
    assert "went on in float32" in notes[0]


@pytest.mark.parametrize(
    ("fields", "precision"), [({}, "float32"), ({"half_precision": True}, "bfloat16")]
)
def test_half_precision_is_used_only_if_the_description_asks(
    tmp_path, monkeypatch, fields, precision
):
    monkeypatch.setattr(
        "holistic_consistency.engine.predict.devices.has_native_bfloat16", lambda: True
    )
    monkeypatch.setenv("HOLISTIC_CONSISTENCY_BFLOAT16", "1")
    settings = Settings(device="cpu", allow_code=True)
    assert (
        open_ensemble(
            ModelReference.parse(write_model(tmp_path, **fields)), settings
        ).device.precision
        == precision
    )


def test_probabilities_in_place_of_logits_are_noticed(tmp_path):
    assert not load_model(write_model(tmp_path), allow_code=True).warnings
    write_model(tmp_path, network=with_arguments(quirk="probabilities"))
    assert "probabilities" in load_model(tmp_path, allow_code=True).warnings[0]


def test_two_projects_with_one_module_name_stay_apart(tmp_path):
    negated = CODE.replace("return first,", "return -first,")
    one = load_model(write_model(tmp_path / "a"), allow_code=True)
    other = load_model(write_model(tmp_path / "b", code=negated), allow_code=True)
    ours, theirs = (m.networks[0].module(torch.ones(1, 1, 4, 4))[1] for m in (one, other))
    torch.testing.assert_close(ours, -theirs)
    (tmp_path / "a" / "tiny_net.py").write_text(negated)
    assert load_model(tmp_path / "a", allow_code=True).sha256 != one.sha256


def test_the_docs_dynunet_gives_monais_own_mask(tmp_path):
    from monai import transforms
    from monai.networks.nets import DynUNet

    for language, name in (("python", "my_network.py"), ("json", "model.json")):
        text = re.search(f"```{language}\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[1]
        (tmp_path / name).write_text(text)
    description = json.loads(text)
    scan = write_scan(tmp_path / "a.nii.gz", phantom((32, 48, 32)))
    image = transforms.LoadImage(ensure_channel_first=True)(scan)
    in_ras = transforms.Orientation("RAS", labels=None)(image)
    batch = transforms.NormalizeIntensity()(in_ras).as_tensor()[None]
    logits = []
    for seed, member in enumerate(description["members"]):
        torch.manual_seed(seed)
        theirs = DynUNet(**description["network"]["arguments"])
        torch.save(theirs.state_dict(), tmp_path / member["weights"])
        with torch.no_grad():
            logits.append(theirs.eval()(batch)[0])
            supervised = theirs.train()(batch)[0]

    case = scored(scan, tmp_path, "--dropout-runs", "1")
    # The file is stored as LPS, and indexed z, y, x.
    expected = sum(logits).argmax(0).flip(0, 1).numpy().T
    assert min(dice(labels_of(case) == value, expected == value) for value in (1, 2)) > 0.999
    assert [m.kind for m in case.result.members] == ["model", "sub-model", "sub-model"] * 2
    ours = load_model(tmp_path, members=["1"], allow_code=True).networks[0].module(batch)
    for output, in_training in zip(ours, supervised, strict=True):
        torch.testing.assert_close(functional.interpolate(output, (32, 48, 32))[0], in_training)
