import os
import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image as Picture

from holistic_consistency.core.errors import InputError
from holistic_consistency.images import itk_files
from holistic_consistency.images.itk_files import read_with_itk, write_image
from holistic_consistency.images.pictures import picture_grid
from holistic_consistency.images.reading import read_image

RGBA = np.random.default_rng(0).integers(0, 256, (6, 9, 4), np.uint8)
PIXELS = {
    "grey": RGBA[..., 0],
    "deep grey": RGBA[..., 0] * np.uint16(251),
    "colour": RGBA[..., :3],
    "alpha": RGBA,
}


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("kind", [*PIXELS, "palette", "deep colour"])
def test_pictures_are_read_as_nnunet_reads_them(tmp_path, kind, extension):
    from nnunetv2.imageio.natural_image_reader_writer import NaturalImage2DIO

    path = tmp_path / f"a.{extension}"
    if kind == "deep colour":
        sitk.WriteImage(sitk.GetImageFromArray(RGBA[..., :3] * np.uint16(251), True), path)
    elif kind == "palette":
        Picture.fromarray(RGBA[..., :3]).quantize(16).save(path)
    else:
        Picture.fromarray(PIXELS[kind]).save(path, dpi=(300, 300))
    expected, _ = NaturalImage2DIO().read_images([str(path)])
    if (kind, extension) == ("palette", "tif"):
        # nnU-Net sees the indices here, which are not the picture.
        expected = np.moveaxis(np.asarray(Picture.open(path).convert("RGB")), -1, 0)[:, None]
    image = read_image(path)
    assert np.array_equal(image.voxels, expected)
    assert (image.grid.spacing, image.has_spacing, image.warnings) == ((1, 1, 1), False, ())


def test_a_picture_lies_where_itk_puts_it(tmp_path):
    Picture.fromarray(PIXELS["grey"]).save(path := tmp_path / "a.png")
    assert read_image(path).grid.matches(read_with_itk(path).grid)


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
def test_exif_orientation_is_followed(tmp_path, extension):
    pixels, exif = np.zeros((16, 32), np.uint8), Picture.Exif()
    pixels[:8, :8], exif[0x0112] = 255, 6
    Picture.fromarray(pixels).save(path := tmp_path / f"a.{extension}", exif=exif)
    image = read_image(path)
    assert np.array_equal(image.voxels[0, 0] > 127, np.rot90(pixels, -1) > 127)
    assert "EXIF" in image.warnings[0]


def test_the_pages_of_a_tiff_are_slices(tmp_path):
    stack = np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7)
    tifffile.imwrite(path := tmp_path / "a_0000.tif", stack, photometric="minisblack")
    assert np.array_equal(read_image(path).voxels[0], stack)
    assert "1 mm" in read_image(path).warnings[0]
    (tmp_path / "a.json").write_text('{"spacing": [5, 0.5, 0.25]}')
    assert (read_image(path).grid.spacing, read_image(path).warnings) == ((5, 0.5, 0.25), ())


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_cut_picture_is_refused(tmp_path, extension, share):
    Picture.fromarray(np.tile(RGBA[..., :3], (9, 9, 1))).save(path := tmp_path / f"a.{extension}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="is whole"):
        read_image(path)


def test_too_many_voxels_are_refused_from_any_header(tmp_path):
    Picture.fromarray(PIXELS["grey"]).save(tmp_path / "a.png")
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">2I", 60000, 60000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    files = {
        "a.png": png,
        "a.nrrd": b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\na",
        "a.mha": b"NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_UCHAR\n"
        b"ElementDataFile = LOCAL\na",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match="limit"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("ascii_only", [False, True])
@pytest.mark.parametrize("name", ["肝 é.seg.nrrd", "肝 é.nii.gz"])
def test_any_letters_in_a_path_work(tmp_path, monkeypatch, ascii_only, name):
    monkeypatch.setattr(itk_files, "ASCII_ONLY", ascii_only)
    (folder := tmp_path / "Jürgen's scans").mkdir()
    write_image(folder / name, RGBA, picture_grid(RGBA.shape))
    assert os.listdir(folder) == [name]  # noqa: PTH208
    assert np.array_equal(read_with_itk(folder / name).voxels[0], RGBA)
    with itk_files.name_for_itk(folder / name) as given:
        assert given.isascii() == ascii_only
