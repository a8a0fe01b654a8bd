import shutil

import numpy as np
import pytest

from holistic_consistency.core.errors import StorageError
from holistic_consistency.review.scene.nodes import is_in, nodes_of_class
from holistic_consistency.review.scene.state import state_nodes
from holistic_consistency.review.scene.workbench import Workbench
from support import results
from support.results import OBLIQUE
from support.scenes import paint

FAR = np.s_[17:19, 26:29, 30:34]
MOVE = results.rigid((5, 0, 20), (9, -4, 2))
CENTRE = (MOVE @ [*OBLIQUE.to_ras(np.array([10, 15, 18])), 1])[:3]


@pytest.fixture(params=["scene.mrml", "scene.mrb"])
def path(request, tmp_path):
    (tmp_path / "saved").mkdir()
    return tmp_path / "saved" / request.param


@pytest.mark.parametrize(
    "structures", [results.STRUCTURES, results.REGIONS], ids=["flat", "layers"]
)
def test_a_scene_reopens_as_it_was(stage, bench, open_stage, path, tmp_path, structures):
    case = results.write_result(tmp_path / 'ü "&" %20', grid=OBLIQUE, structures=structures)
    view = stage.add_view()
    bench.open_case(case.folder)
    bench.volume_node.SetAndObserveTransformNodeID(stage.add_transform(MOVE).GetID())
    decision = bench.decide("rejected", comment='línea 1\n<"2">')
    paint(bench.begin_editing(), "label_5", OBLIQUE, FAR)
    bench.show_members(["model0_head1"])
    bench.set_heatmap_threshold(0.2)
    view.look_at(CENTRE)
    before = view.render()
    stage.save(path)

    later = open_stage()
    view = later.add_view()
    assert later.load(path)
    view.look_at(CENTRE)
    assert np.abs(view.render().astype(int) - before).max() <= 3
    assert (later.bench.result, later.bench.decision) == (case.result, decision)
    assert (later.bench.heatmap, later.bench.members) == (bench.heatmap, bench.members)
    assert later.bench.notice is None
    assert later.bench.has_unsaved_edits
    assert later.bench.decide("accepted").changed_voxels == {"kidney": 24}


def test_without_its_folder_a_scene_still_shows_the_score(stage, bench, case, path):
    bench.open_case(case.folder)
    stage.save(path)
    stage.scene.Clear(False)
    assert bench.result is None
    shutil.rmtree(case.folder)

    assert stage.load(path)
    assert bench.result == case.result
    assert bench.mask_visible
    assert bench.heatmap.kind == "disagreement"
    assert "no decision can be stored" in bench.notice
    paint(bench.begin_editing(), "label_2", OBLIQUE, FAR)
    with pytest.raises(StorageError, match="no longer in"):
        bench.decide("accepted")
    assert bench.has_unsaved_edits
    assert not case.folder.exists()


def test_nodes_whose_files_were_not_saved_are_read_from_the_folder(stage, bench, case, tmp_path):
    bench.open_case(case.folder)
    stage.save(tmp_path / "scene.mrml")
    stage.scene.Clear(False)
    for file in tmp_path.glob("* of phantom*"):
        file.unlink()
    stage.load(tmp_path / "scene.mrml")
    assert bench.mask_visible
    assert bench.heatmap.kind == "disagreement"
    assert not bench.decide("accepted").edited


def test_importing_a_result_replaces_the_last_but_keeps_its_unsaved_edits(
    stage, bench, case, path, tmp_path
):
    bench.open_case(case.folder)
    stage.save(path)
    stage.scene.Clear(False)
    bench.open_case(results.write_result(tmp_path, case="other").folder)
    copy = bench.begin_editing()
    paint(copy, "label_2", results.STRAIGHT, FAR)

    assert stage.load(path)
    assert bench.result == case.result
    assert bench.volume_node.GetName() == "phantom"
    assert not bench.has_unsaved_edits
    assert is_in(stage.scene, copy)
    assert len(nodes_of_class(stage.scene, "vtkMRMLSegmentationNode")) == 2


@pytest.mark.parametrize(
    ("name", "value", "message"), [("format", "2", "newer version"), ("result", "{", "damaged")]
)
def test_a_result_that_cannot_be_read_is_explained(stage, bench, case, name, value, message):
    bench.open_case(case.folder)
    bench.close()
    state_nodes(stage.scene)[0].SetParameter(name, value)
    stage.bench = Workbench(stage.scene)
    assert stage.bench.result is None
    assert message in stage.bench.error
