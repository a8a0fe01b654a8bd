"""From folders and lists, as people have them, to cases."""

import shutil

import numpy as np
import pytest
from PIL import Image as Picture

from holistic_consistency import Settings, score
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.engine.inputs.finding import find_cases
from holistic_consistency.engine.inputs.scans import read_scan
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.images.reading import read_image
from holistic_consistency.models.channel import Channel
from holistic_consistency.results.case import Case
from holistic_consistency.results.scans import ScanFinder, ScanMissingError
from holistic_consistency.results.wording import describe_orientation
from support.dicom_series import PATIENT_ID, write_series
from support.nnunet_models import make_plans, nnunet_mask, nnunet_predictor, write_nnunet
from support.scans import dice, phantom, write_scan

QUICK = Settings(mirror=False)
MR = [Channel("T1"), Channel("T2"), Channel("FLAIR")]
RGB = [Channel(name) for name in "RGB"]


def names(*inputs, masks=None):
    return [case.name for case in find_cases(inputs, masks)]


def touch(folder, *files):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()


def test_each_series_is_a_case_and_nothing_else_is(tmp_path):
    write_series(tmp_path / "p1/study/ct")
    write_series(tmp_path / "p1/study/scout", [0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    slices = write_series(tmp_path / "p2", number=3)
    write_series(tmp_path / "p2", number=12)
    for modality in ("SEG", "SR", "RTDOSE"):
        write_series(tmp_path / "p2", [0], Modality=modality)
    write_series(tmp_path / ".trash")
    assert names(tmp_path) == ["p1", "p2_series3", "p2_series12"]
    assert names(*slices) == ["p2_series3"]
    (tmp_path / "a.csv").write_text("case,image,series\nx,p2,12\ny,p2,")
    chosen, open_choice = find_cases([tmp_path / "a.csv"])
    assert read_scan(chosen, ()).series == find_cases([tmp_path])[2].series
    with pytest.raises(InputError, match=r"series 3 \(6 slices\), 12"):
        read_scan(open_choice, ())


def test_dicom_cases_hold_nothing_of_the_patient_and_open_after_a_move(tiny_model, tmp_path):
    old, out = tmp_path / "old", tmp_path / "out"
    write_series(old / "Jürgen 1", uid="1.2.3.4.5.6.7")
    write_series(old / "Jürgen 1", range(9), number=2)
    write_series(old / "gaps", (0, 2, 6, 8))
    write_series(old / "twice", (0, 2, 2))
    for _ in range(2):
        entries = score(old, model=tiny_model, out=out, settings=QUICK)
    assert [entry.case for entry in entries if entry.status == "failed"] == ["twice"]
    assert len(list(out.glob("cases/*"))) == 4
    stored = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert not any(word.encode() in stored for word in ("Secret", PATIENT_ID, "1.2.3.4.5.6.7"))
    old.rename(tmp_path / "new")
    with pytest.raises(ScanMissingError):
        ScanFinder().read(Case.open(out / "cases/Jürgen 1_series1"))
    for name, slices in (("Jürgen 1_series1", 6), ("Jürgen 1_series2", 9), ("gaps", 5)):
        case = Case.open(out / "cases" / name)
        _, image = ScanFinder(tmp_path).read(case)
        assert (image.grid.matches(case.read_mask()[1]), image.grid.shape[0]) == (True, slices)


def test_another_series_in_the_same_place_gets_another_case(tiny_model, tmp_path):
    for _ in range(2):
        shutil.rmtree(tmp_path / "inbox", ignore_errors=True)
        write_series(tmp_path / "inbox")
        score(tmp_path / "inbox", model=tiny_model, out=tmp_path / "out", settings=QUICK)
    assert len(list(tmp_path.glob("out/cases/*/result.json"))) == 2


def test_numbered_files_are_channels_and_a_missing_one_is_named(tmp_path):
    for name in ("a_0000", "a_0001", "a_0002", "b_0000", "b_0002", "c_0000", "d_0001"):
        write_scan(tmp_path / f"{name}.nii.gz", phantom() + int(name[-1]))
    touch(tmp_path, "._a_0000.nii.gz")
    whole, *others = find_cases([tmp_path])
    assert whole.name == "a"
    assert read_scan(whole, MR).voxels.min(axis=(1, 2, 3)).tolist() == [20, 21, 22]
    for case, cause in zip(others, ("T2.*b_0001", "T2.*c_0001", "T1.*d_0000"), strict=True):
        with pytest.raises(InputError, match=cause):
            read_scan(case, MR)


def test_numbered_scans_are_not_channels(tmp_path):
    touch(tmp_path, "amos_0001.nii.gz", "amos_0004.nii.gz", "f_0000.png", "f_0120.png")
    assert names(tmp_path) == ["amos_0001", "amos_0004", "f_0000", "f_0120"]


def test_grey_and_colour_stand_for_each_other_only_where_nothing_is_lost(tmp_path):
    grey = phantom((8, 9)).astype(np.uint8)

    def read(pixels, channels):
        Picture.fromarray(pixels).save(tmp_path / "a.png")
        return read_scan(ScanInput("a", (tmp_path / "a.png",)), channels).voxels[:, 0].tolist()

    assert read(grey, RGB) == read(np.dstack([grey] * 4), RGB) == [grey.tolist()] * 3
    assert read(np.dstack([grey] * 3), MR[:1]) == [grey.tolist()]
    for pixels, channels in ((np.dstack([grey, grey, ~grey]), MR[:1]), (grey, MR)):
        with pytest.raises(InputError, match="the model takes"):
            read(pixels, channels)


def test_a_colour_picture_is_segmented_as_nnunet_does(tmp_path):
    steps = ("ZScoreNormalization",) * 3
    plans = make_plans(
        patch=(32, 32), spacing=(1, 1), normalizations=steps, reader="NaturalImage2DIO"
    )
    model = write_nnunet(tmp_path / "model", plans)
    pixels = np.dstack([phantom((40, 52), seed) for seed in range(3)]).astype(np.uint8)
    Picture.fromarray(pixels).save(path := tmp_path / "a_0000.png", dpi=(300, 300))
    theirs = np.asarray(
        Picture.open(nnunet_mask(nnunet_predictor(model), [path], tmp_path / "m.png"))
    )
    score(path, model=model, out=tmp_path, settings=Settings(exact=True))
    case = Case.open(tmp_path / "cases/a")
    ours = case.read_mask()[0].to_labels()[0]
    assert len(np.unique(theirs)) > 1
    assert all(dice(ours == value, theirs == value) >= 0.995 for value in np.unique(theirs))
    assert np.array_equal(ScanFinder().read(case)[1].voxels[2, 0], pixels[..., 2])
    assert case.result.scan.orientation is None and not describe_orientation(case.result)


@pytest.mark.parametrize(
    ("shape", "value", "cause"),
    [
        ((1, 8, 8, 8), np.nan, "1 NaN or infinite voxel"),
        ((1, 8, 8, 8), np.inf, "1 NaN or infinite voxel"),
        ((3, 4, 4, 4), 1, r"3 channels \(4 x 4 x 4 x 3\)"),
    ],
)
def test_voxels_that_the_model_cannot_take_are_refused(tmp_path, shape, value, cause):
    grid = read_image(write_scan(tmp_path / "a.nrrd", np.zeros(shape[1:]))).grid
    voxels = np.zeros(shape, np.float32)
    voxels.flat[5] = value
    write_image(tmp_path / "a.nrrd", voxels, grid)
    with pytest.raises(InputError, match=cause):
        read_scan(ScanInput("a", (tmp_path / "a.nrrd",)), MR[:1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_list_as_a_spreadsheet_saves_it(tmp_path, encoding, separator):
    touch(tmp_path, "scans/Müller 1.nii", "scans/b.nii")
    rows = [
        "Cohort of May||",
        "||",
        " CASE |Image_2|Image|Subject",
        r"Müller||scans\Müller 1.nii|007",
        "",
        r'"b; c, d"|D:\study\scans\c.nii|D:\study\scans\b.nii|',
    ]
    text = "\r\n".join(rows).replace("|", separator)
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert find_cases([tmp_path / "a.csv"]) == [
        ScanInput(
            "Müller", (tmp_path / "scans/Müller 1.nii",), subject="007", is_named_in_list=True
        ),
        ScanInput(
            "b; c, d", (tmp_path / "scans/b.nii", tmp_path / "scans/c.nii"), is_named_in_list=True
        ),
    ]


def test_a_series_number_as_pandas_writes_it_and_a_uid_as_it_is(tmp_path):
    (tmp_path / "a.csv").write_text("image,series\na,120.0\nb,\nc,1.2.840.0")
    assert [case.series for case in find_cases([tmp_path / "a.csv"])] == ["120", None, "1.2.840.0"]


def test_a_bad_row_or_folder_fails_alone_and_no_case_replaces_another(tiny_model, tmp_path):
    write_scan(tmp_path / "x/a.nii")
    write_scan(tmp_path / "y/a.nii", phantom(seed=1))
    touch(tmp_path, "empty/notes.pdf")
    (tmp_path / "a.csv").write_text("case,image\nsame,x/a.nii\nblank,\nlong,x/a,b.nii")
    (tmp_path / "b.csv").write_text("case,image\nsame,y/a.nii")
    options = {"model": tiny_model, "out": tmp_path / "out", "settings": QUICK}
    entries = score([tmp_path / "a.csv", tmp_path / "empty"], **options)
    assert [entry.case for entry in entries if entry.status == "failed"] == [
        "blank",
        "long",
        "empty",
    ]
    assert "Row 3" in (tmp_path / "out/worklist.csv").read_text()
    assert [entry.case for entry in score(tmp_path / "b.csv", **options)] == ["same_scan"]
    # No folder's name joins one that a list gave, and a case that has one already is found again.
    assert [entry.case for entry in score(tmp_path / "b.csv", **options)] == ["same_scan"]
    (tmp_path / "out/cases/same_scan").rename(tmp_path / "out/cases/y_same")
    assert [entry.case for entry in score(tmp_path / "b.csv", **options)] == ["y_same"]


def test_masks_are_files_or_folders_named_like_their_cases(tmp_path):
    touch(tmp_path / "scans", "a_0000.nii", "b.png", "c.nii")
    touch(tmp_path / "masks", "a/liver.nii.gz", "b.jpg", "._b.png", "c.nii", "c.nrrd")
    b, c, a = sorted(
        find_cases([tmp_path / "scans"], tmp_path / "masks"), key=lambda c: c.name == "a"
    )
    assert (a.mask.name, b.mask.name, "c.nii and c.nrrd" in c.problem) == ("a", "b.jpg", True)
    assert find_cases([tmp_path / "scans/c.nii"], a.mask)[0].mask == a.mask
    touch(tmp_path, "other/b.seg.nrrd")
    assert not find_cases([tmp_path / "scans/c.nii"], tmp_path / "other")[0].mask.exists()


def test_a_scan_that_resampling_would_make_enormous_is_refused(tiny_model, tmp_path):
    scan = write_scan(tmp_path / "microns.nrrd", spacing=(1000, 1000, 1000))
    score(scan, model=tiny_model, out=tmp_path, settings=QUICK)
    assert "more than the limit" in (tmp_path / "worklist.csv").read_text()


def test_members_may_be_folders_of_structures_or_pictures(tmp_path):
    scan = write_scan(tmp_path / "a.nii.gz")
    Picture.fromarray(phantom((16, 16)).astype(np.uint8)).save(tmp_path / "b.png")
    for member, (rows, white) in enumerate(((4, 1), (6, 255), (8, 255))):
        inside = (np.indices((16, 16, 16))[1] < rows).astype(np.uint8)
        write_scan(tmp_path / f"folders/{member}/a/liver.nii.gz", inside)
        touch(tmp_path, f"pictures/{member}/b.png")
        Picture.fromarray(inside[0] * np.uint8(white)).save(tmp_path / f"pictures/{member}/b.png")
    for path, kind, name in (
        (scan, "folders", "liver"),
        (tmp_path / "b.png", "pictures", "label 1"),
    ):
        (entry,) = score(path, model=f"masks:{tmp_path / kind}", out=tmp_path / "out")
        assert entry.weakest_structure == name
        assert entry.hc == pytest.approx((8 / 10 + 1 + 12 / 14) / 3)
