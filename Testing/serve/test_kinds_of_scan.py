"""Scans of several channels, and pictures, from `score` to the page."""

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from holistic_consistency import score
from serve.visitor import Server
from support.nnunet_models import make_plans, write_nnunet
from support.scans import phantom, write_scan


def score_a_picture(folder):
    drawn = np.zeros((30, 40), np.uint8)
    drawn[5:15, 10:30] = 255
    (folder / "masks").mkdir()
    for name in ("picture", "masks/picture_a", "masks/picture_b"):
        Image.fromarray(drawn).save(folder / f"{name}.png")
    score(folder / "picture.png", model=f"masks:{folder}/masks", out=folder / "out")


def test_channels_can_be_switched_and_a_picture_is_measured_in_pixels(tmp_path, visit):
    plans = make_plans(normalizations=["ZScoreNormalization"] * 2)
    model = write_nnunet(tmp_path / "model", plans, mirror=False)
    scans = [tmp_path / f"{case}_000{n}.nii.gz" for case in "ab" for n in (0, 1)]
    for seed, path in enumerate(scans):
        write_scan(path, phantom(seed=seed))
    first, second = score(scans, model=model, out=tmp_path / "out")
    score_a_picture(tmp_path)
    with Server(tmp_path / "out") as server:
        ada = visit(server, "Ada")
        ada.sees(first.case)
        expect(ada["#notices"]).to_contain_text("records no orientation")
        ada.click("Hide")
        expect(ada["#notices"]).not_to_contain_text("records no orientation")
        expect(ada["#channel option"]).to_have_text(["T1", "T2"])
        before = ada.picture()
        place = ada["#views"].bounding_box()
        ada.choose("#channel", "T2")
        assert ada.picture() != before
        expect(ada["#notices"]).not_to_contain_text("no longer show")
        expect(ada["#mask"]).to_be_checked()

        ada.click("Paint")
        assert ada["#views"].bounding_box() == place

        ada["#window"].select_option(index=1)
        ada.settle()
        preset = ada["#window"].input_value()
        ada.click("Overlays", role="tab")
        ada.click("Doubt")
        expect(ada["#channel"]).to_have_value("1")
        ada.choose("#channel", "T1")
        expect(ada["#window"]).not_to_have_value(preset)
        ada.choose("#channel", "T2")
        ada.press("n")
        ada.sees(second.case)
        expect(ada["#channel"]).to_have_value("1")
        expect(ada["#brush-text"]).to_contain_text("mm")
        expect(ada[".view .side"].first).to_be_visible()

        ada["#rows .name"].filter(has_text="picture").click()
        ada.sees("picture")
        expect(ada["#structures"]).to_contain_text("200 pixels")
        expect(ada["#brush-text"]).to_contain_text("px")
        expect(ada["#channel"]).to_be_hidden()
        expect(ada[".view .title"]).to_contain_text("Picture")
        expect(ada[".view .side"].first).to_be_hidden()
