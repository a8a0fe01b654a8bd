"""A colour picture in the browser."""

import base64
import io

import numpy as np
from PIL import Image

from holistic_consistency import score
from serve.visitor import Server

TOP, BOTTOM = (200, 30, 20), (30, 40, 220)


def test_a_colour_picture_is_shown_upright_and_in_colour(tmp_path, visit):
    pixels, drawn = np.empty((40, 48, 3), np.uint8), np.zeros((40, 48), np.uint8)
    pixels[:20], pixels[20:], drawn[2:8, 2:8] = TOP, BOTTOM, 1
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    (tmp_path / "masks").mkdir()
    for name in "ab":
        Image.fromarray(drawn).save(tmp_path / "masks" / f"photo_{name}.png")
    score(tmp_path / "photo.png", model=f"masks:{tmp_path}/masks", out=tmp_path / "results")
    with Server(tmp_path / "results") as server:
        ada = visit(server, "Ada")
        ada.sees("photo")
        ada.settle()
        shown = Image.open(io.BytesIO(base64.b64decode(ada.picture().split(",")[1])))
    found = [shown.getpixel((shown.width // 2, shown.height * n // 5))[:3] for n in (2, 3)]
    assert np.abs(np.subtract(found, [TOP, BOTTOM])).max() <= 8
