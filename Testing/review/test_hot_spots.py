"""Hot spots of stored cases, with no scene."""

import numpy as np
import pytest
from scipy import ndimage

from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.wording import format_ml
from holistic_consistency.review import hot_spot_list
from holistic_consistency.review.live_case import LiveComparison
from holistic_consistency.scoring.live_mask import layers_of
from support.drawn_cases import ensemble, write_drawn_case

STRUCTURES = [Structure.of_label(name, n + 1) for n, name in enumerate(("liver", "kidney", "cyst"))]
MEMBERS = ensemble(cells=(8, 512))
FINE, COARSE = (1, 4, 7), (2, 5, 8)
LIVER, KIDNEY = np.s_[8:32, 8:32, 8:32], np.s_[10:20, 40:50, 10:20]


def organs():
    labels = np.zeros((40, 60, 50), np.uint8)
    labels[LIVER], labels[KIDNEY] = 1, 2
    return labels


@pytest.fixture
def live(tmp_path):
    """Each change is (the members that make it, a box, a label)."""

    def opened(*changes, labels=None, structures=STRUCTURES, **options):
        labels = organs() if labels is None else labels
        maps = [labels.copy() for _ in MEMBERS]
        for members, box, label in changes:
            for member in members:
                maps[member][box] = label
        mask = Mask.from_labels(labels, structures)
        return LiveComparison.open(write_drawn_case(tmp_path, mask, MEMBERS, maps, **options))

    return opened


def sentences(case):
    return [case.sentence(spot) for spot, _ in case.hot_spots.ranked()]


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (
            ((1, 2, 4, 5), np.s_[10:20, 10:20, 32:40], 1),
            "4 of 6 sub-models see more liver here, 0.80 ml",
        ),
        (
            ((0, 1, 4), np.s_[10:20, 10:20, 24:32], 0),
            "2 of 6 sub-models and 1 of 3 models see less liver here, 0.80 ml",
        ),
        (
            (FINE, np.s_[10:20, 10:20, 24:32], 2),
            "3 of 6 sub-models see kidney here, not liver, 0.80 ml",
        ),
        (
            ((4,), np.s_[2:3, 40:50, 30:40], 3),
            "1 of 3 sub-models sees cyst here, which the mask lacks, 0.10 ml",
        ),
        (
            (FINE, np.s_[20:21, 12:22, 12:22], 0),
            "3 of 6 sub-models see less liver here, 0.10 ml",
        ),
    ],
    ids=["more", "less", "another", "lacking and thin", "a thin hole"],
)
def test_a_difference_is_one_hot_spot_with_a_true_sentence(live, change, sentence):
    case = live(change)
    assert sentences(case) == [sentence]
    expected = np.zeros(case.comparison.shape, bool)
    expected[change[1]] = True
    assert np.array_equal(case.hot_spots.ranked()[0][0].voxels, np.flatnonzero(expected))


def test_members_that_each_differ_in_a_part_are_not_said_to_differ_throughout(live):
    parts = [((n, n + 1), np.s_[10:20, 8 + 2 * n : 14 + 2 * n, 32:42], 1) for n in FINE]
    assert sentences(live(*parts)) == [
        "6 of 6 sub-models see more liver in parts of this hot spot, 1.8 ml"
    ]


def test_doubt_alone_counts_unless_it_only_lines_a_boundary(live):
    liver = organs() == 1
    doubt = 110 * (ndimage.binary_dilation(liver) & ~ndimage.binary_erosion(liver)).view(np.uint8)
    assert sentences(live(doubt=doubt)) == []
    doubt[KIDNEY] = doubt[28:36, 45:55, 35:45] = 110
    assert sentences(live(doubt=doubt)) == [
        "The models are unsure that this is kidney, 1.0 ml",
        "The models are unsure that this is background, 0.80 ml",
    ]


def test_ranking_is_by_dice_and_not_by_volume(live):
    case = live((FINE, np.s_[10:20, 10:20, 32:40], 1), (FINE, np.s_[10:20, 40:50, 20:24], 2))
    (kidney, first), (liver, second) = case.hot_spots.ranked()
    assert (kidney.structure, liver.structure) == (1, 0)
    # Coarse heads have no vote on the kidney.
    assert first == pytest.approx(3 / 3.3 * (1 - 2 * 1000 / 2400))
    assert second == pytest.approx(3 / 6.3 * (1 - 2 * 24**3 / (2 * 24**3 + 800)))


def test_each_head_is_allowed_the_rim_of_its_own_cells(live):
    one_voxel, three_voxels = np.s_[7:33, 7:33, 7:33], np.s_[5:35, 5:35, 5:35]
    assert sentences(live((range(9), one_voxel, 1), (COARSE, three_voxels, 1))) == []
    assert sentences(live((range(9), LIVER, 0), (range(9), np.s_[9:31, 9:31, 9:31], 1))) == []
    assert len(sentences(live((FINE, three_voxels, 1)))) == 1


def test_one_more_slice_counts_only_if_slices_are_thick(live):
    slice_above = (FINE, np.s_[32:33, 8:32, 8:32], 1)
    assert sentences(live(slice_above)) == []
    assert len(sentences(live(slice_above, spacing=(5, 0.7, 0.7)))) == 1
    assert sentences(live((FINE, np.s_[8:32, 7:33, 7:33], 1), spacing=(5, 0.7, 0.7))) == []


def test_a_flat_image_has_rims_and_hot_spots_in_its_plane(live):
    flat = organs()[15:16]
    assert sentences(live((FINE, np.s_[:, 7:33, 7:33], 1), labels=flat)) == []
    assert len(sentences(live((FINE, np.s_[:, 10:20, 32:42], 1), labels=flat))) == 1


def test_specks_and_lone_voices_are_no_hot_spots(live):
    speck, lone = (FINE, np.s_[2:4, 2:4, 44:46], 1), ((1,), np.s_[10:20, 10:20, 32:40], 1)
    assert sentences(live(speck, lone, ((4,), np.s_[2:4, 52:54, 2:4], 3))) == []


def test_nested_structures_send_the_reviewer_to_a_place_once(live):
    nested = [Structure("organs", (1, 2), 1, "#56b4e9"), STRUCTURES[1]]
    case = live((FINE, np.s_[10:20, 40:50, 20:28], 2), structures=nested)
    assert sentences(case) == ["3 of 3 sub-models see more kidney here, 0.80 ml"]


def test_volumes_keep_two_digits():
    volumes = [0, 0.0004, 0.004, 0.0421, 0.5, 3.14, 9.96, 1520.4]
    assert "; ".join(map(format_ml, volumes)) == (
        "0 ml; under 0.001 ml; 0.004 ml; 0.042 ml; 0.50 ml; 3.1 ml; 10 ml; 1,520 ml"
    )


def test_a_long_list_is_cut_and_fills_up_as_hot_spots_are_settled(live, monkeypatch):
    monkeypatch.setattr(hot_spot_list, "MOST_LISTED", 2)
    boxes = [np.s_[10:20, 8 * n : 8 * n + 7 - n, 32:42] for n in (1, 2, 3)]
    case = live(*((FINE, box, 1) for box in boxes))
    visits = hot_spot_list.HotSpotList(case)
    assert visits.line == "The 2 costliest of 3 hot spots."
    edited = organs()
    edited[boxes[0]] = 1
    case.update(layers_of(Mask.from_labels(edited, STRUCTURES)))
    visits.follow()
    listed = [visits.listed(tracked) for tracked in visits.all_tracked]
    assert [one.status for one in listed] == ["settled", "new", "new"]
    assert [one.volume_ml for one in listed] == pytest.approx([0.6, 0.5, 0.4])
