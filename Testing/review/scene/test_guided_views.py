"""What the guide puts on screen, and keeps off it."""

import numpy as np
import pytest
import slicer

from holistic_consistency.results.overlays import rgb_of
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.slice_views import composites
from holistic_consistency.review.scene.volumes import add_volume
from support import results
from support.guided import settle
from support.results import STRAIGHT
from support.scenes import paint

# The legend is drawn to the right of this column.
SCAN_COLUMNS = np.s_[:, :230]
CENTRE = STRAIGHT.to_ras(np.array([10, 15, 18]))


@pytest.fixture
def guide(stage):
    guide = Guide(stage.scene, stage.bench)
    yield guide
    guide.close()


@pytest.fixture
def views(stage, bench, guide, tmp_path):
    views = [stage.add_view(name) for name in ("Red", "Green")]
    bench.open_case(results.write_result(tmp_path).folder)
    settle(guide)
    for view in views:
        view.look_at(CENTRE, 70)
    return views


def load_another_scan(stage, views):
    """As Slicer does on loading: the new volume behind, and nothing in front."""
    other = add_volume(stage.scene, "patient B", results.scan()[::-1, ::-1], STRAIGHT)
    for view in views:
        view.logic.GetSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
        view.logic.GetSliceCompositeNode().SetForegroundVolumeID(None)
    return other


def is_grey(view):
    return not np.ptp(view.render()[SCAN_COLUMNS], axis=-1).any()


def indices_in(view, color):
    """The voxel under each pixel that has the colour."""
    matches = np.abs(view.render() - 255 * np.array(rgb_of(color))).max(axis=-1) < 3
    return STRAIGHT.to_index(view.world_of_pixels()[SCAN_COLUMNS][matches[SCAN_COLUMNS]])


@pytest.mark.parametrize(
    "way_back", ["show again", "edit", "structure", "hot spot", "heatmap", "by hand", "stroke"]
)
def test_nothing_is_drawn_over_another_patients_scan(stage, bench, guide, views, way_back):
    bench.show_members(["model0_head1"])
    guide.go_to_hot_spot(3)
    if way_back == "stroke":
        bench.begin_editing()
    scan, heard = bench.volume_node, []
    guide.on_change.append(lambda: heard.append(guide.out_of_view))

    load_another_scan(stage, views)
    assert all(map(is_grey, views))
    guide.tick()
    assert heard == [True]
    assert "no longer show the scored scan" in guide.notice
    assert (bench.heatmap.kind, bench.mask_visible, guide.legend) == (None, False, None)

    {
        "show again": guide.show_again,
        "edit": bench.begin_editing,
        "structure": lambda: bench.jump_to("liver"),
        "hot spot": guide.next_hot_spot,
        "heatmap": lambda: bench.set_heatmap("disagreement"),
        "by hand": lambda: composites(stage.scene)[0].SetBackgroundVolumeID(scan.GetID()),
        "stroke": lambda: paint(bench.edit_node, segment_of(bench), STRAIGHT, np.s_[:2, :2, :2]),
    }[way_back]()
    guide.tick()
    assert (guide.out_of_view, guide.notice) == (False, None)
    assert (bench.heatmap.kind, bench.mask_visible) == ("disagreement", True)
    assert [member.id for member in bench.members if member.visible] == ["model0_head1"]
    for view in composites(stage.scene):
        assert view.GetBackgroundVolumeID() == scan.GetID()
        assert view.GetForegroundVolumeID() == bench.state.node("disagreement").GetID()
    assert not any(map(is_grey, views))


def segment_of(bench):
    return bench.edit_node.GetSegmentation().GetNthSegmentID(0)


def test_one_view_can_show_another_scan_without_the_overlays(stage, bench, guide, views):
    before = views[1].render()
    other = add_volume(stage.scene, "patient B", results.scan(), STRAIGHT)
    layers = views[1].logic.GetSliceCompositeNode()
    layers.SetBackgroundVolumeID(other.GetID())
    guide.tick()
    assert [is_grey(view) for view in views] == [False, True]
    assert not guide.out_of_view
    layers.SetBackgroundVolumeID(bench.volume_node.GetID())
    guide.tick()
    assert np.array_equal(views[1].render()[SCAN_COLUMNS], before[SCAN_COLUMNS])


def test_a_heatmap_that_no_view_shows_is_off(stage, bench, views):
    for view in composites(stage.scene):
        view.SetForegroundVolumeID(None)
    assert bench.heatmap.kind is None


def test_a_version_is_previewed_as_the_whole_outline_it_would_give(bench, guide, views):
    bench.set_heatmap(None)
    guide.go_to_hot_spot(3)
    views[0].look_at(CENTRE, 70)
    assert indices_in(views[0], "#ffffff")[:, 2].max() == pytest.approx(18.5, abs=0.5)
    for version, right_edge in (("model0_head1", 18.5), ("model0_head0", 13.5)):
        guide.preview(version)
        across = indices_in(views[0], guide.version.color)[:, 2]
        assert (across.min(), across.max()) == pytest.approx((3.5, right_edge), abs=0.5)
    color = guide.version.color
    guide.preview(None)
    assert not len(indices_in(views[0], color))


def test_each_model_has_a_linked_view_with_its_own_outline(stage, bench, guide, views):
    guide.set_side_by_side(True)
    layout = guide.side_by_side
    own = [stage.add_view(view.tag) for view in layout.views]
    guide.tick()
    for view, others in ((own[0], [1, 0]), (own[1], [0, 1]), (views[0], [0, 0])):
        assert [int(len(indices_in(view, one.color)) > 50) for one in layout.views] == others
    for view in own:
        layers = view.logic.GetSliceCompositeNode()
        assert layers.GetBackgroundVolumeID() == bench.volume_node.GetID()
        assert layers.GetForegroundVolumeID() == bench.state.node("disagreement").GetID()
    own[1].node.SetOrientation("Coronal")
    own[1].look_at((9, 8, 7), 40)
    assert np.allclose(own[0].world_of_pixels(), own[1].world_of_pixels())
    assert not np.allclose(own[0].world_of_pixels(), views[0].world_of_pixels())
    guide.set_side_by_side(False)
    assert guide.side_by_side is None
    assert not len(indices_in(own[0], layout.views[0].color))


def test_slicers_layout_logic_places_the_views_and_goes_back(stage, guide, views):
    logic = slicer.vtkMRMLLayoutLogic()
    logic.SetMRMLScene(stage.scene)
    node = logic.GetLayoutNode()
    node.SetViewArrangement(node.SlicerLayoutOneUpRedSliceView)
    guide.set_side_by_side(True)
    assert [view.GetLayoutLabel() for view in logic.GetViewNodes()] == ["Model 0", "Model 1"]
    guide.set_side_by_side(False)
    assert node.GetViewArrangement() == node.SlicerLayoutOneUpRedSliceView
    guide.set_side_by_side(True)
    node.SetViewArrangement(node.SlicerLayoutFourUpView)
    guide.tick()
    assert (guide.side_by_side, node.GetViewArrangement()) == (None, node.SlicerLayoutFourUpView)
    logic.SetMRMLScene(None)


def test_trame_slicer_reads_the_layout(guide, views):
    library = pytest.importorskip("trame_slicer.views")
    guide.set_side_by_side(True)
    placed = library.slicer_layout_to_vue(guide.side_by_side.description).get_views(True)
    assert [(view.singleton_tag, view.properties.label) for view in placed] == [
        (view.tag, view.title) for view in guide.side_by_side.views
    ]
