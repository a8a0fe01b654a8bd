"""Several channels and colour pictures: the model sees what it sees on the command line."""

import numpy as np
import PIL.ExifTags
import PIL.Image
import pytest
import SimpleITK as sitk

from holistic_consistency import score
from holistic_consistency.core.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import read_with_itk, write_image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.decisions import read_decided_mask
from holistic_consistency.review.scene.channels import channels_of
from holistic_consistency.review.scene.geometry import slices_reversed, voxels_of
from holistic_consistency.review.scene.nodes import nodes_of_class
from holistic_consistency.review.scene.segmentations import add_segmentation, reference_grid
from holistic_consistency.review.scene.slice_views import shows
from holistic_consistency.review.scene.state import MASK
from holistic_consistency.review.scene.volumes import add_volume, volume_grid
from support.nnunet_models import make_plans, write_nnunet
from support.results import OBLIQUE, STRAIGHT, rigid, scan
from support.scans import phantom
from support.scenes import finish, paint

RED, GREEN, BLUE, GREY = (200, 30, 20), (20, 180, 40), (30, 40, 220), (90, 90, 90)


def load(stage, path):
    """slicer-core lacks ITK's picture readers, which Slicer uses, so SimpleITK's go first."""
    nrrd = path.with_suffix(".nrrd")
    if path != nrrd:
        sitk.WriteImage(sitk.ReadImage(path), nrrd)
    volume = stage.logics["Volumes"].AddArchetypeVolume(str(nrrd), path.stem, 4)
    volume.GetStorageNode().SetFileName(str(path))
    return volume


def scans_in(stage):
    volumes = nodes_of_class(stage.scene, "vtkMRMLScalarVolumeNode")
    return [node for node in volumes if not node.GetAttribute("HolisticConsistency.Role")]


def test_channels_are_scored_in_their_files_order_and_reopen_together(stage, session, tmp_path):
    model = write_nnunet(tmp_path / "model", make_plans(normalizations=["ZScoreNormalization"] * 2))
    # Slicer reverses the first as it loads it. The second is stored the other way round.
    stored = slices_reversed(Grid((16, 16, 16), np.eye(4)))
    voxels = np.stack([phantom(seed=1), phantom(seed=2)])
    write_image(tmp_path / "a.nrrd", voxels[0], stored)
    write_image(tmp_path / "b.nrrd", voxels[1, ::-1], slices_reversed(stored))
    first, second = load(stage, tmp_path / "a.nrrd"), load(stage, tmp_path / "b.nrrd")
    session.run.start(volume=first, channels=[second], model=str(model), out=tmp_path / "out")
    finish(session)
    assert session.shown.result, session.run.error
    view = stage.scene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    view.SetBackgroundVolumeID(second.GetID())
    assert shows(view, first), "The second channel would count as another scan."
    folder = session.shown.folder
    seen = read_with_itk(folder / "scan.nrrd")
    assert seen.grid.matches(stored) and np.array_equal(seen.voxels, voxels)

    session.shown.open_case(folder)
    loaded = channels_of(session.shown.volume_node)
    assert [node.GetName().split()[-1] for node in loaded] == ["T1", "T2"]
    assert np.array_equal([voxels_of(node.GetImageData())[..., 0] for node in loaded], voxels)
    session.shown.close_case()
    assert scans_in(stage) == [first, second]


def test_channels_that_may_be_misaligned_are_refused(stage, session, tmp_path):
    first = add_volume(stage.scene, "first", scan(), STRAIGHT)
    moved = add_volume(stage.scene, "moved", scan(), STRAIGHT)
    moved.SetAndObserveTransformNodeID(stage.add_transform(rigid(shift=(3, 0, 0))).GetID())
    for channel, cause in (
        (add_volume(stage.scene, "turned", scan(), OBLIQUE), '"turned" is on another grid'),
        (moved, "different transforms"),
        (first, "two channels"),
        (None, "No scan is chosen"),
    ):
        with pytest.raises(InputError, match=cause):
            session.run.start(volume=first, channels=[channel], model="demo", out=tmp_path)
    assert not session.run.running and not list(tmp_path.iterdir())


@pytest.mark.parametrize("cause", ["deleted", "changed"])
def test_every_channel_is_watched_during_the_run(stage, session, tmp_path, cause):
    (tmp_path / "masks").mkdir()
    for name in "ab":
        write_image(tmp_path / "masks" / f"a_{name}.nrrd", np.uint8(scan() > 160), STRAIGHT)
    first, second = (add_volume(stage.scene, name, scan(), STRAIGHT) for name in "ab")
    session.run.start(
        volume=first, channels=[second], model=f"masks:{tmp_path}/masks", out=tmp_path
    )
    if cause == "deleted":
        stage.scene.RemoveNode(second)
    else:
        voxels_of(second.GetImageData())[0, 0, 0] += 1
    finish(session)
    assert session.shown.result is None and cause in session.run.error


def quarters():
    pixels = np.empty((40, 48, 3), np.uint8)
    pixels[:20, :24], pixels[:20, 24:], pixels[20:, :24], pixels[20:, 24:] = RED, GREEN, BLUE, GREY
    return pixels


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGBA"), ("a.jpg", "RGB"), ("a.tif", "L")])
def test_a_picture_is_scored_as_on_the_command_line_and_shown_as_it_is(
    stage, session, tmp_path, name, mode
):
    picture = PIL.Image.fromarray(quarters()).convert(mode)
    picture.save(tmp_path / name, dpi=(96, 96), quality=100)
    channels = ["ZScoreNormalization"] * (1 if mode == "L" else 3)
    plans = make_plans(
        patch=(32, 32), spacing=(1, 1), normalizations=channels, reader="NaturalImage2DIO"
    )
    model = write_nnunet(tmp_path / "model", plans)
    [entry] = score(tmp_path / name, model=model, out=tmp_path / "command")
    expected = Case.open(case_folder(tmp_path / "command", entry.case))
    view = stage.add_view()

    session.run.start(volume=load(stage, tmp_path / name), model=str(model), out=tmp_path / "panel")
    finish(session)
    assert session.shown.result, session.run.error
    assert session.shown.result.mask_sha256 == expected.result.mask_sha256
    assert session.shown.result.hc == expected.result.hc

    # On the user's own volume, the mask's pixels are as large as the picture's.
    grid = volume_grid(session.shown.volume_node)
    assert reference_grid(session.shown.state.node(MASK)).matches(grid)
    assert grid.spacing[1] != 1 or name.endswith(".png")

    for folder in (session.shown.folder, expected.folder):
        session.shown.open_case(folder)
        session.overlays.set_mask_visible(False)
        session.overlays.set_heatmap(None)
        view.fit()
        corners = view.render()[[110, 110, 210, 210], [100, 220, 100, 220]].astype(int)
        if mode == "L":
            brightness = np.asarray(picture)[[5, 5, 30, 30], [5, 40, 5, 40]]
            assert np.array_equal(corners[:, 0].argsort(), brightness.argsort())
        else:
            assert np.abs(corners - [RED, GREEN, BLUE, GREY]).max() <= 4
        plain = view.render()
        session.overlays.set_mask_visible(True)
        assert (view.render() != plain).any()


def test_a_picture_that_slicer_leaves_on_its_side_is_refused(stage, session, tmp_path):
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    PIL.Image.fromarray(quarters()).save(tmp_path / "a.jpg", exif=exif)
    with pytest.raises(InputError, match="EXIF"):
        session.run.start(volume=load(stage, tmp_path / "a.jpg"), model="demo", out=tmp_path)


def test_a_mask_drawn_on_a_picture_is_scored_edited_and_stored_pixel_by_pixel(
    stage, session, tmp_path
):
    PIL.Image.fromarray(quarters()).save(tmp_path / "a.tif", dpi=(300, 300))
    volume, drawn = load(stage, tmp_path / "a.tif"), np.zeros((1, 40, 48), np.uint8)
    grid = volume_grid(volume)
    drawn[0, 5:15, 20:40] = 1
    voxels_of(volume.GetImageData())[0, 0, 0] = 7
    (tmp_path / "masks").mkdir()
    for name in "ab":
        PIL.Image.fromarray(drawn[0]).save(tmp_path / "masks" / f"a_{name}.png")
    mask = Mask.from_labels(drawn, [Structure.of_label("label 1", 1)])
    given = add_segmentation(stage.scene, "mine", mask, grid)
    session.run.start(
        volume=volume, segmentation=given, model=f"masks:{tmp_path}/masks", out=tmp_path
    )
    finish(session)
    assert session.shown.result and session.shown.result.hc == 1, session.run.error
    assert read_with_itk(session.shown.folder / "scan.nrrd").voxels[:, 0, 0, 0].tolist() == [
        7,
        7,
        7,
    ]
    paint(session.edits.begin(), "label_1", grid, np.s_[:, 30:33, 2:6])
    drawn[:, 30:33, 2:6] = 1
    stored, stored_grid = read_decided_mask(
        Case.open(session.shown.folder), session.decisions.decide("accepted")
    )
    assert np.array_equal(stored.to_labels(), drawn) and stored_grid.spacing == (1, 1, 1)
