"""The panel among the rest of Slicer: its window, its other modules and its saved scenes."""

import time
from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk

from holistic_consistency.demo.files import LEFT_SCAN
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import read_decisions
from holistic_consistency.results.record import CalibrationRecord, CaseEstimate, Estimate
from holistic_consistency.results.writing import write_result_file
from holistic_consistency.review.scene.nodes import NOT_IN_TREE
from support.results import REGIONS, finding, set_findings, write_result


def settled(user):
    user.wait_until(lambda: not user.session.loading)
    return user


def tree_of(scene):
    """What the Data module lists, as nested dictionaries. Segments are left out."""
    tree = scene.GetSubjectHierarchyNode()

    def is_listed(node):
        return not (node.GetHideFromEditors() or node.GetAttribute(NOT_IN_TREE))

    def under(parent):
        ids = vtk.vtkIdList()
        tree.GetItemChildren(parent, ids)
        nodes = {n: tree.GetItemDataNode(n) for n in map(ids.GetId, range(ids.GetNumberOfIds()))}
        shown = (n for n, node in nodes.items() if not node or is_listed(node))
        return {tree.GetItemName(n): None if nodes[n] else under(n) for n in shown}

    return under(tree.GetSceneItemID())


@pytest.mark.parametrize("way", ["reviewer", "ada"])
def test_the_score_the_place_and_accept_fit_a_laptop(request, way):
    user = settled(request.getfixturevalue(way))
    panel = user.panel
    needed = (panel.answer.score, panel.findings.line, panel.tools.undo, panel.decision.accept)
    assert all(map(user.sees_whole, needed))
    user.click(panel.tools.edit)
    user.wait_until(lambda: user.dock.verticalScrollBar().value > 0, 10)
    for widget in (panel.decision.accept, panel.editor.widget):
        top = widget.mapTo(user.dock.viewport(), user.qt.QPoint(0, 0)).y()
        assert 0 <= top <= user.dock.viewport().height - 100
    user.paint()
    user.wait_until_edits_count()
    assert all(map(user.sees_whole, needed))


def test_many_warnings_are_announced_and_push_nothing_off_the_screen(user, tmp_path):
    case = write_result(tmp_path / "out")
    path = case.folder / "result.json"
    warnings = ", ".join(f'"Structure {n} touches the edge of the scan."' for n in range(30))
    path.write_text(path.read_text().replace('"warnings": [', f'"warnings": [{warnings}'))
    user.open_folder(tmp_path / "out")
    assert "30 warnings below" in user.reads() and "Structure 29 touches" in user.reads()
    assert user.sees_whole(user.panel.decision.accept)


def test_a_case_chosen_far_down_the_panel_comes_into_view(ada):
    bar = ada.dock.verticalScrollBar()
    bar.setValue(bar.maximum)
    assert bar.value > 0
    ada.click_case("a")
    assert bar.value == 0


@pytest.mark.parametrize("way", ["user", "reviewer", "ada"])
def test_the_panel_looks_as_before_after_a_visit_elsewhere(request, way):
    user = settled(request.getfixturevalue(way))

    def looks():
        labels = user.labels()
        places = [label.mapTo(user.panel.widget, user.qt.QPoint(0, 0)) for label in labels]
        # Not the widths: Slicer can leave spare room below, and with it a scroll bar.
        sizes = [(label.text, label.height) for label in labels]
        return sizes, [(place.x(), place.y()) for place in places]

    def on_each_tab():
        for index in (0, 1, 0):
            user.panel.tasks.widget.setCurrentIndex(index)
            for _ in range(5):
                time.sleep(0.06)
                user.process_events()
            yield looks()

    before = list(on_each_tab())
    user.visit("Data")
    user.visit()
    assert list(on_each_tab()) == before


def test_an_emptied_path_means_none(user, tiny_model, tmp_path):
    panel, calibration = user.panel, tmp_path / "calibration.json"
    user.load_demo()
    user.choose_model(tiny_model)
    advanced = user.open_advanced()
    user.type(advanced.calibration, calibration)
    user.type(advanced.calibration, "")
    user.type(panel.inputs.model_folder, "")
    assert not panel.running.run.enabled and "Choose your model's folder." in user.reads()
    user.type(advanced.python_path, tmp_path / "python")
    user.type(advanced.python_path, "")

    user.restart()
    panel = user.panel
    assert (panel.inputs.model, panel.advanced.other_python) == (None, None)
    user.type(panel.inputs.model_folder, tiny_model)
    assert panel.advanced.settings.calibration is None


def test_the_data_module_has_one_folder_with_plain_names(ada):
    settled(ada).click(ada.panel.findings.next)
    ada.click(ada.panel.members.switches["model0_head1"])
    (member,) = (one.name for one in ada.session.overlays.members if one.visible)
    own = ["b", "Mask of b", "Doubt of b", f"{member} of b"]
    assert tree_of(ada.scene) == {"b": dict.fromkeys(own)}
    ada.click(ada.panel.decision.accept)
    ada.wait_until(lambda: ada.session.worklist.case == "c")
    assert list(tree_of(ada.scene)) == ["c"]


def test_the_nodes_of_a_users_own_scan_take_its_name(reviewer):
    name = reviewer.session.shown.volume_node.GetName()
    assert name != reviewer.session.shown.result.case
    assert reviewer.overlays_on_show()[0].GetName() == f"Mask of {name}"


@pytest.mark.parametrize("edited_before", [False, True])
def test_slicers_own_editor_works_on_the_copy_and_accept_takes_it(ada, folder, edited_before):
    settled(ada).click(ada.panel.views.outlines)
    if edited_before:
        ada.click(ada.panel.tools.edit)
        ada.paint(((1, 3), (1, 3), (1, 3)))
    ada.visit("SegmentEditor")
    ada.wait_until(lambda: ada.session.edits.node is not None, 10)
    ada.wait_until(lambda: ada.editor.segmentationNode() is ada.session.edits.node, 10)
    assert ada.editor.sourceVolumeNode() is ada.session.shown.volume_node
    ada.paint(((17, 19), (26, 29), (30, 34)), segment=None)
    ada.visit()
    ada.click(ada.panel.decision.accept)
    ada.wait_until(lambda: ada.session.worklist.case == "c", 10)
    (decision,) = read_decisions(folder / "cases/b")
    assert sum(decision.changed_voxels.values()) == 24 + 8 * edited_before

    # Now that editor exists, and has picked whatever came into the scene first.
    ada.visit("SegmentEditor")
    ada.wait_until(lambda: ada.session.edits.node is not None, 10)
    ada.wait_until(lambda: ada.editor.segmentationNode() is ada.session.edits.node, 10)


def test_slicers_own_editor_keeps_regions_whole_on_a_mask_that_is_being_edited(user, tmp_path):
    write_result(tmp_path / "out", structures=REGIONS)
    user.open_folder(tmp_path / "out")
    settled(user).click(user.panel.tools.edit)
    user.visit("SegmentEditor")
    choices = user.editor.mrmlSegmentEditorNode()
    user.wait_until(lambda: choices.GetOverwriteMode() == choices.OverwriteNone, 5)
    # From then on it is the user's choice.
    choices.SetOverwriteMode(choices.OverwriteVisibleSegments)
    time.sleep(0.1)
    user.process_events()
    assert choices.GetOverwriteMode() == choices.OverwriteVisibleSegments


def test_taking_all_edits_back_leaves_no_trace_of_them(reviewer):
    user = settled(reviewer)
    user.click(user.panel.tools.edit)
    user.paint()
    user.wait_until(lambda: "before edits" in user.reads(), 10)
    user.wait_until(lambda: user.panel.tools.undo.enabled, 10)
    user.click(user.panel.tools.undo)
    user.wait_until(lambda: "before edits" not in user.reads(), 10)
    assert not user.session.edits.may_be_unsaved
    user.paint()
    user.wait_until(lambda: "before edits" in user.reads(), 10)
    assert user.session.edits.may_be_unsaved


def test_each_model_gets_a_named_view_of_what_red_showed(reviewer):
    user = settled(reviewer)
    user.click_row(0)
    red = user.view("Red").mrmlSliceNode()
    offset, (width, height, _) = red.GetSliceOffset(), red.GetFieldOfView()
    for _ in range(2):
        user.click(user.panel.members.side_by_side)
        views = user.session.views.side_by_side.views
        assert len(views) == 3
        for view in views:
            widget = user.view(view.tag)
            node = widget.mrmlSliceNode()
            shares = np.divide(node.GetFieldOfView()[:2], (width, height))
            assert node.GetSliceOffset() == pytest.approx(offset)
            assert shares.min() == pytest.approx(1, abs=0.02)
            assert user.picture(view.tag).mean() > 10
            label = widget.findChild(user.qt.QLabel, "ViewLabel")
            assert label.text == view.title and label.width >= label.sizeHint.width()
        first, *others = (user.view(view.tag).mrmlSliceNode() for view in views)
        across, down, depth = first.GetFieldOfView()
        first.SetFieldOfView(across / 2, down / 2, depth)
        user.process_events()
        assert first.GetFieldOfView()[:2] == pytest.approx((across / 2, down / 2))
        for node in others:
            shares = np.divide(node.GetFieldOfView()[:2], (across / 2, down / 2))
            assert shares.min() == pytest.approx(1, abs=0.02)
        user.click(user.panel.members.side_by_side)


def test_the_models_views_have_an_orientation_to_go_back_to(reviewer):
    user = settled(reviewer)
    user.click(user.panel.members.side_by_side)
    nodes = [user.view(one.tag).mrmlSliceNode() for one in user.session.views.side_by_side.views]
    user.click(user.panel.members.side_by_side)
    for node in nodes:
        node.SetSliceToRASByNTP(0, 0.6, 0.8, 1, 0, 0, 0, 0, 0, 0)
        assert node.GetOrientation() == "Reformat"
        # As desktop Slicer does when the scene closes.
        node.SetOrientationToDefault()
    assert {node.GetOrientation() for node in nodes} == {"Axial"}


def test_show_it_again_finds_the_place_after_a_scan_that_lies_elsewhere(ada):
    settled(ada).click(ada.panel.findings.next)
    before = ada.view("Red").mrmlSliceNode().GetSliceOffset()
    slicer.util.loadVolume(str(LEFT_SCAN), {"name": "other", "singleFile": True})
    slicer.util.resetSliceViews()
    assert ada.view("Red").mrmlSliceNode().GetSliceOffset() != before
    ada.wait_until(lambda: ada.sees(ada.panel.answer.show_again), 10)
    ada.click(ada.panel.answer.show_again)
    assert ada.view("Red").mrmlSliceNode().GetSliceOffset() == pytest.approx(before)


def test_structures_are_listed_by_the_figure_on_show(user, tmp_path):
    case = write_result(tmp_path / "out")
    estimates = (Estimate(dice, 0.1, 0.95) for dice in (0.9, 0.2, 0.5, 0.7))
    structures = [
        replace(one, scores={"combined": 0.1 * place}, estimate=estimate)
        for place, (one, estimate) in enumerate(zip(case.result.structures, estimates, strict=True))
    ]
    estimate = CaseEstimate(0.5, 0.1, 0.95, "check", "", 0.9, CalibrationRecord("own", "0"))
    write_result_file(case.folder, replace(case.result, structures=structures, estimate=estimate))
    user.open_folder(tmp_path / "out")
    assert [row[-2][:4] for row in user.rows()] == ["0.20", "0.50", "0.70", "0.90"]
    settled(user).click(user.panel.tools.edit)
    user.paint(((0, 20), (20, 30), (0, 36)))
    user.wait_until_edits_count()
    figures = [float(row[-2]) for row in user.rows() if row[-2][0].isdigit()]
    assert len(figures) > 1 and figures == sorted(figures)


def test_the_3d_view_shows_the_structure_under_review(ada):
    def surface():
        ada.process_events()
        models = ada.nodes("vtkMRMLModelNode")
        return next((one for one in models if one.GetAttribute("HolisticConsistency.Role")), None)

    def centre():
        return np.reshape(surface().GetPolyData().GetBounds(), (3, 2)).mean(axis=1)

    mask, grid = settled(ada).session.shown.state.case().read_mask()
    for index in np.flatnonzero(mask.sizes()):
        structure = mask.structures[index]
        ada.click_row([row[0] for row in ada.rows()].index(structure.name))
        ada.wait_until(
            lambda name=structure.name: surface().GetName() == f"{name.capitalize()} of b", 10
        )
        voxels = np.argwhere(mask.binary(index))
        wanted = grid.to_ras((voxels.min(axis=0) + voxels.max(axis=0)) / 2)
        assert centre() == pytest.approx(wanted, abs=0.3)
        assert surface().GetDisplayNode().GetVisibility()
    ada.session.shown.close_case()
    assert surface() is None


@pytest.mark.parametrize("name", ["scene.mrb", "scene.mrml"])
def test_a_saved_scene_reopens_with_no_error(user, case, tmp_path, name):
    """In desktop Slicer, any error in its log fails the test."""
    set_findings(Case.open(case), [finding("Anterior hippocampus")])
    user.session.shown.open_case(case, user.load_demo())
    settled(user)
    user.visit("Data")
    user.visit()
    user.click(user.panel.findings.next)
    user.click(user.panel.corrections.compare)
    user.click(user.panel.views.outlines)
    user.click(user.panel.tools.edit)
    user.paint()
    user.click(user.panel.members.side_by_side)
    before, structure = tree_of(user.scene), user.session.structures.current
    user.save_scene(tmp_path / name)
    user.restart()
    user.load_scene(tmp_path / name)
    assert tree_of(slicer.mrmlScene) == before
    assert user.session.edits.are_unsaved and user.session.structures.current == structure
    settled(user).click(user.panel.decision.accept)
    user.wait_until(lambda: user.session.shown.decision is not None, 10)
    assert sum(user.session.shown.decision.changed_voxels.values()) == 64
