"""The lists of scans, masks and regions, and the self-test's need of PyTorch."""

import unittest

import pytest

from holistic_consistency.install.requirements import REQUIREMENTS
from holistic_consistency.review.scene.segmentations import add_segmentation
from holistic_consistency.review.scene.volumes import add_volume
from support.results import STRAIGHT, scan, write_result


def test_a_new_scan_does_not_inherit_the_mask_and_region(user, tmp_path):
    inputs = user.panel.inputs
    add_volume(user.scene, "Patient A", scan(), STRAIGHT)
    add_segmentation(user.scene, "Mask of A", *write_result(tmp_path).read_mask())
    roi = user.add_roi((5, 5, 5), (8, 8, 8))
    user.choose(inputs.segmentation, "Mask of A")
    user.choose(inputs.roi, roi.GetName())
    other = add_volume(user.scene, "Patient B", scan(), STRAIGHT)
    assert (inputs.volume.node.GetName(), inputs.roi.node) == ("Patient A", roi)

    user.choose(inputs.volume, "Patient B")
    assert (inputs.volume.node, inputs.segmentation.node, inputs.roi.node) == (other, None, None)
    assert user.panel.running.run.text == "Segment and score"


def test_heatmaps_and_outlines_are_neither_offered_nor_chosen(user, tmp_path):
    inputs, session = user.panel.inputs, user.session
    session.shown.open_case(write_result(tmp_path).folder)
    session.overlays.set_heatmap("doubt")
    session.overlays.show_members(member.id for member in session.overlays.members)
    _, scored = user.offered(inputs.segmentation)
    copy = session.edits.begin()
    assert len(user.nodes("vtkMRMLScalarVolumeNode")) > 1
    session.shown.volume_node.SetName("Renamed")
    assert user.offered(inputs.volume) == ["Renamed"]
    assert "mask" in scored.lower() and user.offered(inputs.segmentation)[1:] == [copy.GetName()]

    user.scene.RemoveNode(session.shown.volume_node)
    assert (user.offered(inputs.volume), inputs.volume.node) == ([], None)
    assert "Load a scan to begin." in user.reads()


def test_the_self_test_is_skipped_where_there_is_no_pytorch(newcomer, monkeypatch):
    user = newcomer
    user.open_module()
    volume = user.load_demo()
    monkeypatch.setitem(REQUIREMENTS, "torch", "torch>=1000")
    user.visit("Data")
    user.visit()
    with pytest.raises(unittest.SkipTest, match="set up the engine"):
        user.run_self_test()
    assert user.panel.inputs.volume.node is volume
