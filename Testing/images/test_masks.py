import numpy as np
import pytest

from holistic_consistency.core.errors import InputError
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.mask_files import read_mask
from holistic_consistency.images.orientation import Reordering
from holistic_consistency.images.reading import read_image
from holistic_consistency.images.seg_nrrd import read_seg_nrrd, segments_in, write_seg_nrrd
from holistic_consistency.images.structure import Structure
from support.shared import shared_path

GRID = Grid((3, 4, 5), np.diag([0.7, 0.7, 2.5, 1]))
KNOWN = [Structure.of_label("left kidney", 1), Structure.of_label("Süßer\nTumor", 300)]
LABELS = np.zeros(GRID.shape, np.uint16)
LABELS[1, 1:3, 1:3], LABELS[2, 3, 2] = 1, 300


def read(tmp_path, voxels, grid=GRID, known=KNOWN):
    write_image(tmp_path / "mask.nii.gz", voxels, grid)
    mask, warnings = read_mask(tmp_path / "mask.nii.gz", GRID, known, known=known)
    return mask.to_labels(), warnings


def shifted(millimetres):
    affine = GRID.affine.copy()
    affine[0, 3] += millimetres
    return Grid(GRID.shape, affine)


def test_overlapping_structures_survive_a_file(tmp_path):
    mask = Mask.from_binaries([LABELS > 0, LABELS == 300], KNOWN)
    write_seg_nrrd(tmp_path / "a.seg.nrrd", mask, GRID)
    stored, grid = read_seg_nrrd(tmp_path / "a.seg.nrrd", KNOWN)
    given, warnings = read_mask(tmp_path / "a.seg.nrrd", GRID, KNOWN, known=KNOWN)
    assert (stored.layer_of, warnings, grid.matches(GRID)) == ((0, 1), [], True)
    assert stored.sizes().tolist() == [5, 1]
    assert stored.sha256() == given.sha256() == mask.sha256()


def test_labels_are_rounded_not_truncated(tmp_path):
    labels, warnings = read(tmp_path, np.maximum(LABELS - 0.0118, 0))
    assert (labels.tolist(), warnings) == (LABELS.tolist(), [])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (0.5, "not a label map"),
        (-1, "not a label map"),
        (np.nan, "not a label map"),
        (7, "have: 7"),
    ],
)
def test_other_values_are_refused(tmp_path, value, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, np.where(LABELS == 1, value, 0.0))


def test_255_is_the_one_structure_of_a_binary_model(tmp_path):
    labels, warnings = read(tmp_path, (LABELS == 1) * np.uint8(255), known=KNOWN[:1])
    assert labels.tolist() == (LABELS == 1).tolist()
    assert "255" in warnings[0]


def test_a_mask_stored_another_way_is_the_same_mask(tmp_path):
    reordering = Reordering((2, 0, 1), (1,))
    labels, warnings = read(tmp_path, reordering.apply(LABELS), reordering.apply_to_grid(GRID))
    assert (labels.tolist(), warnings) == (LABELS.tolist(), [])


def test_a_shifted_mask_is_resampled_with_a_warning(tmp_path):
    labels, warnings = read(tmp_path, LABELS, shifted(0.7))
    assert labels.tolist() == np.roll(LABELS, 1, axis=2).tolist()
    assert "resampled" in warnings[0]


def test_a_mask_that_lies_elsewhere_is_refused(tmp_path):
    with pytest.raises(InputError, match="outside its scan"):
        read(tmp_path, LABELS, shifted(100))


def read_segments(tmp_path, names, values):
    theirs = [Structure.of_label(name, value) for name, value in zip(names, values, strict=True)]
    write_seg_nrrd(
        tmp_path / "a.seg.nrrd", Mask.from_binaries([LABELS == 1, LABELS == 300], theirs), GRID
    )
    return read_mask(tmp_path / "a.seg.nrrd", GRID, KNOWN, known=KNOWN)


def test_names_win_over_values(tmp_path):
    mask, warnings = read_segments(tmp_path, ["table", "Left_Kidney"], [1, 2])
    assert mask.to_labels().tolist() == (LABELS == 300).tolist()
    assert "left out: table" in warnings[0]


def test_unnamed_segments_are_matched_by_value_with_a_warning(tmp_path):
    mask, warnings = read_segments(tmp_path, ["Segment_1", "Segment_2"], [1, 300])
    assert mask.to_labels().tolist() == LABELS.tolist()
    assert "Segment_1 as left kidney" in warnings[0]


def test_a_file_that_slicer_wrote():
    path = shared_path("data/files/slicerio/SegmentationOverlapping.seg.nrrd")
    image = read_image(path)
    segments = segments_in(image)
    known = [Structure.of_label(segment.name, n + 1) for n, segment in enumerate(segments)]
    mask, _ = read_mask(path, image.grid, known, known=known)
    assert len(mask.layers) == 2
    assert mask.sizes().tolist() == [(image.voxels[s.layer] == s.value).sum() for s in segments]
