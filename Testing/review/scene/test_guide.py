"""Visiting hot spots, adopting versions, undoing, and following strokes."""

import contextlib
import shutil
import threading

import numpy as np
import pytest
import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.results.case import HOT_SPOTS
from holistic_consistency.review.scene import case_files, follower
from holistic_consistency.review.scene.geometry import affine_of, voxels_of
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.nodes import nodes_of_class
from support import results
from support.guided import drawn, settle
from support.results import CYST, DOUBTED, KIDNEY, LIVER, MORE_LIVER, OBLIQUE, SHAPE
from support.scenes import paint

FAR_CORNER = np.s_[14:19, 22:28, 28:34]


@pytest.fixture
def guide(stage):
    guide = Guide(stage.scene, stage.bench)
    yield guide
    guide.close()


@pytest.fixture
def opened(bench, guide, case):
    bench.open_case(case.folder)
    settle(guide)


def where(*boxes):
    inside = np.zeros(SHAPE, bool)
    for box in boxes:
        inside[box] = True
    return inside


def stroke(bench, guide, name, box, *, erase=False):
    node = bench.begin_editing()
    paint(node, node.GetSegmentation().GetSegmentIdBySegmentName(name), OBLIQUE, box, erase=erase)
    guide.tick()


def go_to(guide, structure):
    guide.go_to_hot_spot(next(one.number for one in guide.hot_spots if one.structure == structure))


def heat(bench):
    return voxels_of(bench.state.node(bench.heatmap.kind).GetImageData())[..., 0]


def visit(guide, count):
    return [guide.next_hot_spot() and guide.hot_spot.number for _ in range(count)]


def test_hot_spots_come_with_a_tick_and_agreement_starts_at_the_stored_score(bench, guide, case):
    heard = []
    guide.on_change.append(lambda: heard.append(guide.loading))
    bench.open_case(case.folder)
    assert (guide.hot_spots, guide.agreement) == ([], None)
    settle(guide)
    guide.tick()
    assert heard == [True, False]
    assert (guide.agreement.value, guide.agreement.edited) == (case.result.hc, False)
    assert [one.sentence for one in guide.hot_spots] == [
        "1 of 2 sub-models sees cyst here, which the mask lacks, 0.071 ml",
        "The models are unsure that this is background, 0.32 ml",
        "1 of 2 sub-models sees more liver here, 0.74 ml",
    ]


@pytest.fixture
def slow_reading(monkeypatch):
    """Members are read only once this is set."""
    gate, load_live = threading.Event(), case_files.load_live
    monkeypatch.setattr(case_files, "load_live", lambda *given: gate.wait() and load_live(*given))
    yield gate
    gate.set()


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "searched for"])
def test_a_case_opens_at_its_first_hot_spot(stage, bench, guide, case, stored):
    if not stored:
        (case.folder / HOT_SPOTS).unlink()
    views = [stage.add_view(name, name) for name in ("Axial", "Coronal", "Sagittal")]
    bench.fit_views = lambda: [view.logic.FitSliceToAll() for view in views]
    bench.open_case(case.folder)
    planes = [affine_of(view.node.GetSliceToRAS())[:3] for view in views]
    point = np.linalg.solve([p[:, 2] for p in planes], [p[:, 2] @ p[:, 3] for p in planes])
    assert where(CYST)[tuple(np.rint(OBLIQUE.to_index(point)).astype(int))]
    assert bench.structure == "cyst"
    settle(guide)
    assert guide.hot_spot.number == 1
    assert np.array_equal(planes, [affine_of(view.node.GetSliceToRAS())[:3] for view in views])


def test_late_hot_spots_leave_the_reviewer_where_they_went(bench, guide, case, slow_reading):
    bench.open_case(case.folder)
    bench.jump_to("kidney")
    slow_reading.set()
    settle(guide)
    assert (guide.hot_spot, bench.structure) == (None, "kidney")


@pytest.mark.parametrize("meanwhile", ["nothing", "a stroke", "another case"])
def test_a_step_while_loading_is_taken_later(
    bench, guide, case, monkeypatch, slow_reading, meanwhile
):
    monkeypatch.setattr(follower, "_PATIENCE_SECONDS", 0)
    bench.open_case(case.folder)
    assert not guide.next_hot_spot()
    guide.set_heatmap_structure("liver")
    assert guide.loading and "will jump" in guide.hot_spot_line
    assert "not limited" in guide.legend.meaning
    if meanwhile == "a stroke":
        stroke(bench, guide, "liver", FAR_CORNER)
    elif meanwhile == "another case":
        bench.open_case(case.folder)
    slow_reading.set()
    settle(guide)
    assert guide.hot_spot.number == (2 if meanwhile == "nothing" else 1)
    assert ("liver" in guide.legend.title) == (meanwhile != "another case")


def test_a_jump_takes_every_view_into_the_hot_spot(stage, bench, guide, case):
    views = [stage.add_view(name, name) for name in ("Axial", "Coronal", "Sagittal")]
    bench.open_case(case.folder)
    move = results.rigid((5, 10, -20), (30, -4, 9))
    bench.volume_node.SetAndObserveTransformNodeID(stage.add_transform(move).GetID())
    for box in (DOUBTED, MORE_LIVER, CYST, DOUBTED, MORE_LIVER):
        assert guide.next_hot_spot()
        for view in views:
            centre = np.linalg.inv(move) @ [*view.world_of_pixels()[160, 160], 1]
            assert where(box)[tuple(np.rint(OBLIQUE.to_index(centre[:3])).astype(int))]
    assert guide.hot_spot_line.startswith("Hot spot 3 of 3: 1 of 2 sub-models sees more liver")
    assert guide.previous_hot_spot()
    assert guide.hot_spot.number == 2


def test_dealing_with_hot_spots_neither_skips_nor_repeats_others(bench, guide, opened):
    assert guide.adopt("model1_head1")
    assert [one.status for one in guide.hot_spots] == ["settled", "new", "new"]
    assert visit(guide, 3) == [2, 3, 2]
    stroke(bench, guide, "liver", np.s_[5:15, 5:15, 14:16])
    stroke(bench, guide, "kidney", FAR_CORNER)
    assert "less kidney" in guide.hot_spots[3].sentence
    assert guide.hot_spots[2].volume_ml == pytest.approx(300 * OBLIQUE.voxel_ml)
    assert visit(guide, 3) == [3, 4, 2]
    bench.discard_edits()
    guide.tick()
    assert [one.status for one in guide.hot_spots] == ["seen", "seen", "seen", "settled"]
    assert guide.agreement.value == bench.result.hc


def test_versions_are_stepped_through_and_replace_each_other(bench, guide, opened):
    go_to(guide, "liver")
    assert [version.id for version in guide.versions] == [one.id for one in results.MEMBERS]
    with pytest.raises(InputError, match="No version is on show"):
        guide.adopt()
    assert not guide.adopt("model0_head0")
    assert bench.edit_node is None
    for expected in ("model0_head0", "model0_head1"):
        guide.next_version()
        assert guide.version.id == expected
    assert guide.version.change == "Adds 0.74 ml of liver"
    assert guide.adopt()
    assert np.array_equal(drawn(bench.edit_node, OBLIQUE)["liver"], where(LIVER, MORE_LIVER))
    assert "quality" not in guide.agreement.sentence
    assert guide.agreement.value < bench.result.hc
    assert guide.adopt("model0_head0")
    assert not bench.has_unsaved_edits
    # A member still differs there, but the reviewer has chosen.
    assert guide.hot_spot.status == "settled"
    stroke(bench, guide, "liver", np.s_[5:6, 5:6, 14:15])
    assert guide.hot_spot.status == "seen"
    guide.previous_version()
    assert guide.version.id == "model1_head1"
    with pytest.raises(InputError, match="no version"):
        guide.adopt("majority")


@pytest.mark.parametrize("structures", [results.STRUCTURES, results.REGIONS], ids=["one", "two"])
def test_adopting_is_right_in_one_layer_and_in_two(bench, guide, tmp_path, structures):
    labels = results.labels()
    labels[KIDNEY] = 0
    labels[7:13, 18:25, 18:21] = 1
    case = results.write_result(tmp_path, grid=OBLIQUE, structures=structures, drawn=labels)
    bench.open_case(case.folder)
    for _ in range(8):
        guide.next_hot_spot()
        guide.adopt("model0_head0")
    now = drawn(bench.edit_node, OBLIQUE)
    for structure in structures:
        assert np.array_equal(now[structure.name], np.isin(results.labels(), structure.labels))


def test_adopting_spares_the_users_own_segment_and_restores_a_deleted_one(bench, guide, opened):
    segmentation = bench.begin_editing().GetSegmentation()
    segmentation.AddEmptySegment("mine", "mine")
    segmentation.RemoveSegment(segmentation.GetSegmentIdBySegmentName("cyst"))
    stroke(bench, guide, "mine", np.s_[6:9, 6:9, 15:18])
    for structure, version in (("liver", "model0_head1"), ("cyst", "model1_head1")):
        go_to(guide, structure)
        assert guide.adopt(version)
    now = drawn(bench.edit_node, OBLIQUE)
    assert np.array_equal(now["liver"], where(LIVER, MORE_LIVER))
    assert np.array_equal(now["cyst"], where(CYST))
    assert np.array_equal(now["kidney"], where(KIDNEY))
    assert np.array_equal(now["mine"], where(np.s_[6:9, 6:9, 15:18]))


def desktop_undo(node, _volume):
    """What qMRMLSegmentEditorWidget keeps its states in."""
    history = slicer.vtkSegmentationHistory()
    history.SetSegmentation(node.GetSegmentation())
    history.SetMaximumNumberOfStates(10)

    @contextlib.contextmanager
    def undoable():
        history.SaveState()
        yield

    return undoable, history.RestorePreviousState, history.RestoreNextState


def browser_undo(node, volume):
    library = pytest.importorskip("trame_slicer.segmentation.segmentation_undo_command")
    from trame_slicer.segmentation import Segmentation
    from undo_stack import UndoStack

    stack = UndoStack()
    wrapped = Segmentation(node, volume, undo_stack=stack)
    command = library.SegmentationLabelMapUndoCommand
    return lambda: command.push_state_change(wrapped), stack.undo, stack.redo


@pytest.mark.parametrize("front_end", [desktop_undo, browser_undo])
def test_undo_interleaves_adopting_with_strokes(bench, guide, opened, front_end):
    guide.undoable, undo, redo = front_end(bench.begin_editing(), bench.volume_node)

    def now():
        guide.tick()
        masks = {name: one.tobytes() for name, one in drawn(bench.edit_node, OBLIQUE).items()}
        return masks, guide.agreement, heat(bench).tobytes()

    states = [now()]
    for structure, version, box in (
        ("liver", "model0_head1", FAR_CORNER),
        ("cyst", "model1_head1", np.s_[6:9, 6:9, 6:9]),
    ):
        go_to(guide, structure)
        assert guide.adopt(version)
        states.append(now())
        with guide.undoable():
            stroke(bench, guide, "kidney", box)
        states.append(now())
    assert len({agreement.value for _, agreement, _ in states}) == 5
    for expected in states[-2::-1]:
        undo()
        assert now() == expected
    for expected in states[1:3]:
        redo()
        assert now() == expected
    go_to(guide, "liver")
    assert guide.adopt("model0_head0")
    undo()
    assert now() == states[2]


def test_the_heatmap_follows_edits_and_limits(bench, guide, opened):
    gone = np.s_[7:13, 18:25, 18:20]
    stroke(bench, guide, "kidney", FAR_CORNER)
    stroke(bench, guide, "kidney", gone, erase=True)
    assert (heat(bench)[FAR_CORNER] == 100).all()
    for structure, side, boxes in (
        (None, "all", (CYST, MORE_LIVER, FAR_CORNER, gone)),
        (None, "missing", (CYST, MORE_LIVER, gone)),
        ("kidney", "all", (FAR_CORNER, gone)),
        ("kidney", "surplus", (FAR_CORNER,)),
        (None, "all", (CYST, MORE_LIVER, FAR_CORNER, gone)),
        ("kidney", "missing", (gone,)),
    ):
        guide.set_heatmap_structure(structure)
        guide.set_heatmap_side(side)
        assert np.array_equal(heat(bench) > 0, where(*boxes))
    assert guide.legend.title == "Votes: missing kidney"
    assert "members see kidney and the mask does not" in guide.legend.meaning

    bench.set_heatmap("doubt")
    assert not heat(bench).any()
    guide.set_heatmap_structure(None)
    painted = np.s_[7:13, 22:28, 4:6]
    stroke(bench, guide, "spleen", painted)
    assert np.array_equal(heat(bench) > 0, where(DOUBTED) & ~where(painted))
    assert "doubt is unknown" in guide.legend.meaning


def test_a_saved_scene_keeps_edits_but_no_limit_or_outline(
    stage, bench, guide, opened, open_stage, tmp_path
):
    stroke(bench, guide, "kidney", FAR_CORNER)
    guide.set_heatmap_structure("liver")
    go_to(guide, "liver")
    guide.next_version()
    stage.save(tmp_path / "scene.mrb")
    later = open_stage()
    again = Guide(later.scene, later.bench)
    assert later.load(tmp_path / "scene.mrb")
    settle(again)
    assert again.agreement == guide.agreement
    assert len(nodes_of_class(later.scene, "vtkMRMLSegmentationNode")) == 1
    # The grid is left-handed, so Slicer has reversed the slices.
    assert np.array_equal(heat(later.bench)[::-1] > 0, where(CYST, MORE_LIVER, FAR_CORNER))
    again.close()


def test_the_next_case_leaves_nothing_behind_but_the_window(stage, bench, guide, opened, case):
    guide.set_window("CT lung")
    guide.set_heatmap_side("surplus")
    go_to(guide, "liver")
    guide.next_version()
    bench.open_case(case.folder)
    assert len(nodes_of_class(stage.scene, "vtkMRMLSegmentationNode")) == 1
    assert (guide.hot_spot, guide.heatmap_filter.side, guide.window) == (None, "all", "CT lung")
    display = bench.volume_node.GetDisplayNode()
    assert (display.GetWindow(), display.GetLevel()) == (1500, -600)
    display.SetWindowLevel(10, 10)
    assert guide.window is None
    guide.next_hot_spot()
    stage.scene.Clear(False)
    guide.tick()
    assert (guide.hot_spots, guide.agreement, guide.notice) == ([], None, None)
    with pytest.raises(InputError, match="no result"):
        guide.next_hot_spot()


def test_a_lost_folder_is_a_notice_until_it_is_back(bench, guide, case, tmp_path, slow_reading):
    bench.open_case(case.folder)
    shutil.move(case.folder, tmp_path / "away")
    slow_reading.set()
    settle(guide)
    assert "no longer in" in guide.notice
    with pytest.raises(InputError, match="no longer in"):
        guide.next_hot_spot()
    shutil.move(tmp_path / "away", case.folder)
    assert guide.next_hot_spot()
    assert guide.notice is None


def test_painting_in_a_renamed_segment_is_not_taken_for_no_edit(bench, guide, opened):
    bench.begin_editing().GetSegmentation().GetSegment("label_2").SetName("tumour")
    stroke(bench, guide, "tumour", FAR_CORNER)
    assert bench.may_have_unsaved_edits
    assert bench.may_differ_from_scored


def test_a_decisions_edits_count_again_once_they_are_back_on_show(bench, guide, opened):
    stroke(bench, guide, "spleen", FAR_CORNER)
    bench.decide("accepted")
    stroke(bench, guide, "spleen", FAR_CORNER, erase=True)
    assert not bench.may_differ_from_scored
    bench.discard_edits()
    guide.tick()
    assert bench.may_differ_from_scored
