import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.dicom.series import series_frames
from holistic_consistency.images.reading import read_image
from support.dicom_series import slice_at, tissue, write_series
from support.shared import shared_path

TILTED = (1, 0, 0, 0, np.cos(0.3), np.sin(0.3))


def errors(image):
    """How far each voxel's value is from that of the place where the grid puts it."""
    ras = image.grid.to_ras(np.moveaxis(np.indices(image.grid.shape), 0, -1))
    return np.abs(image.voxels[0] - tissue(ras * [-1, -1, 1]))


def edit(file, **tags):
    data = pydicom.dcmread(file)
    data.update(tags)
    data.save_as(file)


@pytest.mark.parametrize("seed", range(5))
def test_every_voxel_lies_where_its_header_says(tmp_path, seed):
    random = np.random.default_rng(seed)
    axes = Rotation.random(random_state=random).as_matrix()
    for name, k in enumerate(order := random.permutation(5)):
        position = (4, -2, 7) + 2.5 * k * axes[:, 2]
        data = slice_at(position, axes[:, :2].T.ravel(), uid="1.2", slope=(1, 0.5)[k % 2])
        data.save_as(tmp_path / f"{name}", enforce_file_format=True)
    image = read_image(tmp_path)
    assert errors(image).max() < 0.6
    assert (image.warnings, image.loads_in_slicer) == ((), True)
    assert [int(frame.file.name) for frame in series_frames(tmp_path, None)] == np.argsort(
        order
    ).tolist()


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, "no preamble"])
def test_any_encoding_gives_the_same_voxels(tmp_path, syntax):
    files = write_series(tmp_path)
    plain = read_image(tmp_path).voxels
    for file in files:
        data = pydicom.dcmread(file)
        if syntax == "no preamble":
            pydicom.dcmwrite(file, pydicom.Dataset(dict(data)), implicit_vr=True)
        else:
            data.compress(syntax)
            data.save_as(file)
    assert np.array_equal(read_image(tmp_path).voxels, plain)


def test_each_frame_of_one_file_has_its_own_place_and_scale(tmp_path):
    slices = [slice_at((0, 0, z), uid="1.2", slope=s) for z, s in ((4, 1), (0, 0.5), (2, 0.25))]
    groups = [pydicom.Dataset() for _ in slices]
    for group, one in zip(groups, slices, strict=True):
        group.PlanePositionSequence = [one.group_dataset(0x20)]
        group.PixelValueTransformationSequence = [one[0x00281052:0x00281054]]
    data = slice_at((9, 9, 9), uid="1.2", PerFrameFunctionalGroupsSequence=groups)
    data.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    data.save_as(tmp_path / "all.dcm", enforce_file_format=True)
    image = read_image(tmp_path / "all.dcm")
    assert (image.grid.shape[0], errors(image).max() < 0.6) == (3, True)


@pytest.mark.parametrize("heights", [(0, 2, 6, 8, 10), (0, 1.25, 2.5, 3.75, 8.75, 13.75)])
def test_uneven_gaps_are_resampled_with_a_warning(tmp_path, heights):
    write_series(tmp_path, heights)
    image = read_image(tmp_path)
    assert errors(image).max() < 1.1
    assert image.grid.spacing[0] == pytest.approx(heights[1])
    assert "resampled" in image.warnings[0]
    assert not image.loads_in_slicer


def test_a_tilted_gantry_is_undone(tmp_path):
    write_series(tmp_path, orientation=TILTED)
    image = read_image(tmp_path)
    assert image.grid.shear < 1e-5
    assert "17.2 degrees" in image.warnings[0]
    # All rows but the two at each slice's rim are whole.
    assert ((errors(image) < 1.1).all(axis=2).sum(axis=1) >= 11).all()


@pytest.mark.parametrize(
    ("heights", "cause"), [((0, 2, 4, 40, 42), "gap of 36 mm"), ((0, 2, 2, 4), "where another")]
)
def test_what_is_no_volume_is_refused(tmp_path, heights, cause):
    write_series(tmp_path, heights)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path)


def test_copies_and_an_overview_picture_are_left_out(tmp_path):
    files = write_series(tmp_path, uid="1.2")
    shutil.copy(files[2], tmp_path / "copy")
    write_series(tmp_path, [3], (0, 1, 0, 0, 0, -1), uid="1.2")
    image = read_image(tmp_path)
    assert (image.grid.shape[0], len(image.warnings), errors(image).max() < 0.6) == (6, 2, True)


def test_a_cut_file_is_refused_or_reported(tmp_path):
    last = write_series(tmp_path)[-1]
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(InputError, match="can't be decoded"):
        read_image(tmp_path)
    last.write_bytes(last.read_bytes()[:400])
    assert "1 of the DICOM files can't be read" in read_image(tmp_path).warnings[0]


def test_too_many_voxels_are_refused_from_the_headers(tmp_path):
    for file in write_series(tmp_path):
        edit(file, Rows=30000, Columns=30000)
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path)


@pytest.mark.parametrize(
    "name",
    ["abdomen/example_ct_dicom", "files/dcmqi/ct-3slice", "files/dcmqi/23x38x3/multiframe/mf.dcm"],
)
def test_real_series_are_read_as_itk_reads_them(tmp_path, name):
    path = shared_path(f"data/{name}")
    if path.is_dir():
        for file in sorted(path.iterdir())[:3]:
            shutil.copy(file, tmp_path)
        path = tmp_path
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    sitk.WriteImage(sitk.ReadImage(files), tmp_path / "theirs.nrrd")
    ours, theirs = read_image(path), read_image(tmp_path / "theirs.nrrd")
    assert np.array_equal(ours.voxels, theirs.voxels)
    assert (ours.grid.matches(theirs.grid), ours.warnings) == (True, ())
