"""One volume in each format, name and unit that people have it in."""

import gzip
import locale
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture

from holistic_consistency import Settings, score
from holistic_consistency.analysis.truth import CaseTruth
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.demo.files import LEFT_SCAN
from holistic_consistency.engine.inputs.finding import find_cases
from holistic_consistency.engine.inputs.fingerprints import InputFiles
from holistic_consistency.images.bundled_reading import read_with_bundled
from holistic_consistency.images.named_masks import read_named_mask
from holistic_consistency.images.reading import is_image_file, name_without_extensions, read_image
from holistic_consistency.results.case import Case
from support.scans import write_scan

VOXELS = np.arange(120, dtype=np.uint8).reshape(4, 5, 6)
SPACING = (2, 0.75, 0.5)
PLACE = {"spacing": SPACING, "origin": (3, 4, 5), "direction": (0, 1, 0, -1, 0, 0, 0, 0, 1)}
SAMPLES = Path(nibabel.__file__).parent / "tests/data"
PLACED = (".hdr", ".img.gz", ".nia", ".mnc", ".h5")
UNPLACED = (".gipl", ".gipl.gz", ".vtk", ".mrc", ".rec", ".spr", ".lsm", ".pic")


@pytest.fixture
def clean(tmp_path):
    return read_image(write_scan(tmp_path / "clean.nrrd", VOXELS, **PLACE))


def assert_same(image, clean):
    assert np.array_equal(image.voxels, clean.voxels)
    assert image.grid.matches(clean.grid)


def nrrd(path, *fields, data=True):
    lines = ["NRRD0005", "type: uint8", "dimension: 3", "sizes: 6 5 4", "encoding: raw", *fields]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + VOXELS.tobytes() * data)
    return path


def meta(path, *fields, data="LOCAL"):
    lines = ["ObjectType = Image", "NDims = 3", "DimSize = 6 5 4", *fields]
    text = "\r\n".join([*lines, "ElementType = MET_UCHAR", f"ElementDataFile = {data}", ""])
    path.write_bytes(text.encode() + VOXELS.tobytes() * (data == "LOCAL"))
    return path


@pytest.mark.parametrize("extension", PLACED + UNPLACED)
def test_what_itk_writes_is_read_and_copied_for_the_review(tmp_path, clean, extension):
    # ITK's writer of Stimulate garbles bytes.
    voxels = VOXELS.astype(np.int16) if extension == ".spr" else VOXELS
    path = write_scan(tmp_path / f"a{extension}", voxels, **PLACE)
    image = read_image(path)
    assert np.array_equal(image.voxels[0], VOXELS) and not image.loads_in_slicer
    assert image.grid.matches(clean.grid) == (extension in PLACED)
    assert bool(image.warnings) == (extension in UNPLACED)
    assert [name_without_extensions(f) for f in tmp_path.glob("a.*") if is_image_file(f)] == ["a"]


@pytest.mark.parametrize("extension", [".hdr", ".nia", ".gipl", ".gipl.gz", ".vtk", ".mrc", ".pic"])
def test_a_cut_file_is_refused(tmp_path, extension):
    path = write_scan(tmp_path / f"a{extension}", VOXELS)
    cut = path.with_suffix(".img") if extension == ".hdr" else path
    cut.write_bytes(cut.read_bytes()[:-9])
    with pytest.raises(InputError, match="whole"):
        read_image(path)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nibabel.MGHImage, "a.mgz"),
        (nibabel.MGHImage, "a.mgh"),
        (nibabel.Nifti2Image, "a.nii"),
        (nibabel.Nifti2Pair, "a.img"),
        (nibabel.Spm99AnalyzeImage, "a.hdr"),
    ],
)
def test_what_nibabel_writes_lies_where_it_says(tmp_path, clean, kind, name):
    kind(VOXELS.T, clean.grid.affine).to_filename(tmp_path / name)
    assert_same(read_image(tmp_path / name), clean)


def test_minc_is_in_ras_and_par_rec_is_read():
    """nibabel's own samples hold one volume in both versions of MINC."""
    old, new = (read_image(SAMPLES / f"minc{n}_1_scale.mnc") for n in (1, 2))
    ends = [np.sort(one.grid.to_ras(one.grid.corners()), axis=0) for one in (old, new)]
    np.testing.assert_allclose(*ends)
    theirs = nibabel.load(SAMPLES / "phantom_EPI_asc_CLEAR_2_1.PAR")
    ours = read_image(SAMPLES / "phantom_EPI_asc_CLEAR_2_1.REC")
    np.testing.assert_allclose(ours.voxels.T, theirs.get_fdata())
    np.testing.assert_allclose(ours.grid.affine, theirs.affine)


@pytest.mark.parametrize("order", ["RAS", "LPS"])
def test_a_scan_that_lost_its_directions_gets_the_mask_of_the_original(tmp_path, order):
    scan = sitk.DICOMOrient(sitk.ReadImage(LEFT_SCAN), order)
    for name in ("a.nrrd", "b.gipl"):
        sitk.WriteImage(scan, tmp_path / name)
    settings = Settings(mirror=False, members=["0"])
    score(tmp_path, model="demo", out=tmp_path / ".out", settings=settings)
    a, b = (Case.open(tmp_path / ".out/cases" / name).read_mask()[0].layers for name in "ab")
    assert a.any() and np.array_equal(a, b)


def test_a_mask_with_no_directions_is_laid_on_its_scan(tmp_path, clean):
    labels = (VOXELS % 7 == 0).astype(np.uint8)
    write_scan(tmp_path / "a.gipl", labels, **PLACE)
    nibabel.AnalyzeImage(labels.T, clean.grid.affine).to_filename(tmp_path / "a.hdr")
    for name in ("a.gipl", "a.hdr"):
        mask, warnings = read_named_mask(tmp_path / name, clean.grid)
        assert np.array_equal(mask.layers[0], labels) and "voxel for voxel" in warnings[-1]


def test_a_scan_with_no_directions_takes_the_mask_and_the_truth_of_its_original(tmp_path):
    scan, labels = write_scan(tmp_path / "a.vtk", VOXELS, **PLACE), np.uint8(VOXELS % 7 == 0)
    score(scan, masks=(mask := write_scan(tmp_path / "a.nii", labels, **PLACE)), out=tmp_path)
    found = CaseTruth.read(Case.open(tmp_path / "cases/a"), [mask], "majority")
    assert np.array_equal(found.mask.layers[0], labels)
    assert np.array_equal(found.truth.layers[0], labels)


@pytest.mark.parametrize(
    ("real", "name", "times_gzipped"),
    [
        (".nii", "b.nii.gz", 0),
        (".nii", "b.nii", 1),
        (".nii", "b.nii.gz", 2),
        (".nii", "b.NII.gz", 1),
        (".nii", "b.gz", 1),
        (".nii", "b", 0),
        (".nii", "b.img", 0),
        (".nii", "b.nrrd", 0),
        (".nrrd", "b.nii.gz", 0),
        (".nrrd", "b.NRRD", 0),
        (".nrrd", "b.nrrd.gz", 1),
        (".mha", "b.MHA", 0),
        (".mha", "b.nii", 0),
    ],
)
def test_the_content_decides_and_not_the_name(tmp_path, clean, real, name, times_gzipped):
    content = write_scan(tmp_path / f"a{real}", VOXELS, **PLACE).read_bytes()
    for _ in range(times_gzipped):
        content = gzip.compress(content)
    (path := tmp_path / name).write_bytes(content)
    assert is_image_file(path) and name_without_extensions(path) == "b"
    assert_same(image := read_image(path), clean)
    if image.loads_in_slicer:
        assert_same(read_with_bundled(path), clean)


@pytest.mark.parametrize("shape", [(3, 5, 2), (3, 5, 8), (3, 8, 8), (3, 22, 8)])
@pytest.mark.parametrize("extension", [".gipl", ".mrc", ".pic", ".hdr", ".mhd"])
def test_a_file_that_starts_like_bare_dicom_by_chance_is_none(tmp_path, extension, shape):
    voxels = np.resize(np.uint8([8, 0, 5, 0, 0, 0, 0, 0]), shape)
    path = write_scan(tmp_path / f"a{extension}", voxels)
    assert [case.images for case in find_cases([tmp_path])] == [(path,)]
    assert np.array_equal(read_image(path).voxels[0], voxels)


def test_half_a_pair_names_the_other_half_and_a_mesh_is_no_image(tmp_path):
    write_scan(tmp_path / "a.hdr", VOXELS)
    before = InputFiles(ScanInput("a", (tmp_path / "a.hdr",))).content()
    (tmp_path / "a.img").write_bytes(bytes(120))
    assert InputFiles(ScanInput("a", (tmp_path / "a.hdr",))).content() != before
    shutil.move(tmp_path / "a.img", tmp_path / "b.img")
    for name, missing in (("a.hdr", "img"), ("b.img", "hdr")):
        with pytest.raises(InputError, match=f"its .{missing} is missing"):
            read_image(tmp_path / name)
    (tmp_path / "a.vtk").write_text("# vtk DataFile Version 4.2\nliver\nASCII\nDATASET POLYDATA\n")
    assert not is_image_file(tmp_path / "a.vtk")


@pytest.mark.parametrize(("unit", "scale"), [("cm", 10), ("m", 1000), ("µm", 1e-3), ("", 1)])
def test_stated_units_become_millimetres(tmp_path, unit, scale):
    a, b, c = (size / scale for size in SPACING[::-1])
    units = f'"{unit}" ' * 3
    placed = [
        nrrd(
            tmp_path / "a.nrrd",
            "space: left-posterior-superior",
            f"space directions: ({a},0,0) (0,{b},0) (0,0,{c})",
            f"space origin: ({a},{b},{c})",
            f"space units: {units}",
        ),
        meta(
            tmp_path / "a.mha",
            f"ElementSpacing = {a} {b} {c}",
            f"Offset = {a} {b} {c}",
            f"DistanceUnits = {unit or '?'}",
        ),
    ]
    for image in map(read_image, placed):
        np.testing.assert_allclose(image.grid.spacing, SPACING)
        np.testing.assert_allclose(image.grid.affine[:3, 3], (-0.5, -0.75, 2))
        assert image.loads_in_slicer == (scale == 1)
    bare = nrrd(tmp_path / "b.nrrd", f"spacings: {a} {b} {c}", f"units: {units}")
    np.testing.assert_allclose(read_image(bare).grid.spacing, SPACING)


@pytest.mark.parametrize("is_placed", [True, False])
@pytest.mark.parametrize("name", ["a.nii", "a.hdr"])
def test_nifti_in_microns(tmp_path, name, is_placed):
    image = nibabel.Nifti1Image(VOXELS.T, np.diag([500, 750, 2000, 1]) if is_placed else None)
    image.header.set_zooms((500, 750, 2000))
    image.header.set_xyzt_units("micron", "sec")
    nibabel.save(image, tmp_path / name)
    np.testing.assert_allclose(read_image(tmp_path / name).grid.spacing, SPACING)


def test_analyze_in_centimetres(tmp_path):
    image = nibabel.AnalyzeImage(VOXELS.T, np.diag([0.05, 0.075, 0.2, 1]))
    image.header["vox_units"] = b"cm"
    image.to_filename(tmp_path / "a.hdr")
    np.testing.assert_allclose(read_image(tmp_path / "a.hdr").grid.spacing, SPACING, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        (
            {"description": "ImageJ=1.54\nunit=micron\nspacing=2000\n", "resolution": 0.002},
            (2, 0.5),
        ),
        (
            {"description": 'PhysicalSizeX="500" PhysicalSizeY="500" PhysicalSizeZ="30"'},
            (0.03, 0.5),
        ),
        ({"resolution": 20, "resolution_unit": 3}, (1, 0.5)),
        ({"dpi": (300, 300)}, (1, 1)),
    ],
)
def test_a_tiff_stack_has_the_size_that_it_states(tmp_path, options, spacing):
    first, *pages = map(Picture.fromarray, VOXELS)
    first.save(tmp_path / "a.tif", save_all=True, append_images=pages, **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").grid.spacing[:2], spacing, rtol=1e-5)


def test_decimal_commas_with_one_meaning_are_read(tmp_path):
    for folder in (tmp_path, tmp_path / "with space"):
        folder.mkdir(exist_ok=True)
        (folder / "v.raw").write_bytes(VOXELS.tobytes())
    space, numbers = "space: left-posterior-superior", "ElementSpacing = 0,5 0,75 2"
    vectors = "space directions: (0,5,0,0) (0,0,75,0) (0,0,2)"
    for path in (
        nrrd(tmp_path / "a.nrrd", space, vectors, "space origin: (-1,5,2,0,3,25)"),
        nrrd(tmp_path / "b.nrrd", space, "space directions: (0,5;0;0) (0;0,75;0) (0;0;2)"),
        nrrd(tmp_path / "c.nrrd", "spacings: 0,5 0,75 2,0"),
        nrrd(tmp_path / "d.nhdr", "data file: v.raw", space, vectors, data=False),
        meta(tmp_path / "a.mha", numbers),
        meta(tmp_path / "b.mha", "ElementSpacing = 0.5, 0.75, 2"),
        meta(tmp_path / "with space/c.mhd", numbers, data="v.raw"),
    ):
        image = read_image(path)
        assert image.grid.spacing == SPACING and np.array_equal(image.voxels[0], VOXELS)
    assert read_image(tmp_path / "a.nrrd").grid.affine[:3, 3].tolist() == [1.5, -2, 3.25]


@pytest.mark.parametrize(
    ("write", "line", "field"),
    [
        (nrrd, "space origin: (4,5,3,2)", "space origin"),
        (nrrd, 'units: "cubit" "cubit" "cubit"', "units"),
        (meta, "Offset = 1,5,2,3", "Offset"),
        (meta, "ElementSpacing = 1mm 1mm 2mm", "ElementSpacing"),
    ],
)
def test_otherwise_the_error_names_the_field(tmp_path, write, line, field):
    with pytest.raises(InputError, match=f"field {field} of .*a.nrrd"):
        read_image(write(tmp_path / "a.nrrd", line))


def test_a_header_with_a_file_for_each_slice_is_fingerprinted_with_them(tmp_path):
    for number, plane in enumerate(VOXELS):
        (tmp_path / f"s{number:02}.raw").write_bytes(plane.tobytes())
    path = meta(tmp_path / "a.mhd", "ElementSpacing = 0,5 0,75 2", data="s%02d.raw 0 3 1")
    assert np.array_equal(read_image(path).voxels[0], VOXELS)
    before = InputFiles(ScanInput("a", (path,))).content()
    (tmp_path / "s03.raw").write_bytes(bytes(30))
    assert InputFiles(ScanInput("a", (path,))).content() != before


def test_vtk_in_ascii(tmp_path):
    header = "# vtk DataFile Version 3.0\na\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 6 5 4\n"
    header += "SPACING 0.5 0.75 2\nORIGIN 0 0 0\nPOINT_DATA 120\n"
    header += "SCALARS a double 1\nLOOKUP_TABLE default\n"
    (tmp_path / "a.vtk").write_text(header + " ".join(map(str, VOXELS.flat)) + "\n")
    assert np.array_equal(read_image(tmp_path / "a.vtk").voxels[0], VOXELS)
    assert (
        read_image(tmp_path / "a.vtk").grid.spacing[::-1]
        == sitk.ReadImage(tmp_path / "a.vtk").GetSpacing()
    )


def test_a_vtk_file_leaves_the_locale_as_it_was(tmp_path):
    """ITK's reader sets it to C, in which the caller's own text files are read as ASCII."""
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "a.vtk")
    before = locale.setlocale(locale.LC_ALL)
    read_image(tmp_path / "a.vtk")
    assert locale.setlocale(locale.LC_ALL) == before


def test_afni_is_read_as_nibabel_places_it(tmp_path):
    samples = Path(nibabel.__file__).parent / "tests/data"
    for file in samples.glob("scaled+tlrc.*"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    ours, theirs = (read(tmp_path / "scaled+tlrc.HEAD") for read in (read_image, nibabel.load))
    assert np.allclose(ours.voxels[0].T, theirs.get_fdata()[..., 0])
    assert np.allclose(ours.grid.affine, theirs.affine)
    (tmp_path / "scaled+tlrc.BRIK").unlink()
    with pytest.raises(InputError, match="BRIK is missing"):
        read_image(tmp_path / "scaled+tlrc.HEAD")
