"""A file that was cut short is an error that names it, and never an image."""

import gzip

import numpy as np
import pytest
import SimpleITK as sitk

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.bundled_reading import read_with_bundled
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.images.reading import read_image
from support import results

VOXELS = np.random.default_rng(0).integers(1, 5, (12, 30, 36)).astype(np.int16)


@pytest.mark.parametrize("structures", [results.STRUCTURES, results.REGIONS])
def test_a_stored_mask_that_lacks_even_one_byte(tmp_path, structures):
    case = results.write_result(tmp_path, structures=structures)
    path = case.folder / "segmentation.seg.nrrd"
    whole = path.read_bytes()
    for missing in (*range(1, 12), 100, len(whole) // 2, len(whole)):
        path.write_bytes(whole[:-missing])
        with pytest.raises(InputError, match=r"segmentation\.seg\.nrrd"):
            case.read_mask()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("read", [read_image, read_with_bundled])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.tif"])
def test_a_scan_that_lacks_voxels(tmp_path, name, read):
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS.astype(np.uint8)), path, True)
    whole = path.read_bytes()
    assert np.array_equal(read(path).voxels[0], VOXELS)
    for tenths in range(1, 10):
        path.write_bytes(whole[: len(whole) * tenths // 10])
        with pytest.raises(InputError, match=name):
            read(path)


def test_several_streams_and_stray_bytes_are_whole(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "plain.nii")
    plain = (tmp_path / "plain.nii").read_bytes()
    for content in (
        gzip.compress(plain[:999]) + gzip.compress(plain[999:]),
        gzip.compress(plain) + b"stray",
    ):
        (tmp_path / "a.nii.gz").write_bytes(content)
        assert np.array_equal(read_with_bundled(tmp_path / "a.nii.gz").voxels[0], VOXELS)


@pytest.mark.parametrize("missing", [2, 100])
def test_a_disk_that_fills_while_writing(tmp_path, missing):
    resource = pytest.importorskip("resource")
    path = tmp_path / "a.nrrd"
    write_image(path, results.labels(), results.STRAIGHT)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - missing, limits[1]))
    try:
        with pytest.raises(OSError, match="incomplete"):
            write_image(path, results.labels(), results.STRAIGHT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
