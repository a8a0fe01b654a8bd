"""From nodes to the worker and back."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from holistic_consistency import score
from holistic_consistency.core import worker_client
from holistic_consistency.core.errors import InputError, StorageError
from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import Settings
from holistic_consistency.demo.files import LEFT_SCAN
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import segments_in
from holistic_consistency.results.case import Case
from holistic_consistency.review.scene.geometry import voxels_of, vtk_matrix
from holistic_consistency.review.scene.nodes import is_in, is_visible, nodes_of_class
from holistic_consistency.review.scene.segmentations import add_segmentation
from holistic_consistency.review.scene.volumes import add_volume, volume_grid
from support import results
from support.results import OBLIQUE, STRAIGHT, rigid, scan_paths
from support.scans import write_scan
from support.scenes import finish, paint

PATIENT = "Doe^Jane 4711"
TESTING = Path(__file__).parents[2]
# Stores the phantom's result, and keeps what it was sent beside this script.
PHANTOM_WORKER = f"""
import shutil, sys
from pathlib import Path
sys.path[:0] = {[str(TESTING), str(TESTING.parent / "HolisticConsistency")]!r}
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.core.job import Job
from support.results import write_result

job = Job.read(Path(sys.argv[1]))
shutil.copytree(Path(sys.argv[1]).parent, Path(__file__).with_name("sent"), dirs_exist_ok=True)
write_result(job.out, case=job.case.name, grid=read_with_itk(job.case.images[0]).grid)
print('{{"event": "done"}}')
"""


@pytest.fixture
def phantom_worker(tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text(PHANTOM_WORKER, encoding="utf-8")
    monkeypatch.setattr(worker_client, "WORKER_SCRIPT", tmp_path / "worker.py")
    return tmp_path / "sent"


@pytest.fixture
def volume(stage):
    return add_volume(stage.scene, PATIENT, results.scan(), OBLIQUE)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultats 2"


@pytest.fixture
def cases_in(session):
    def once_tidied(out):
        deadline = time.monotonic() + 60
        while not session.run.is_settled:
            assert time.monotonic() < deadline
            session.poll()
        return sorted(out.glob("cases/*"))

    return once_tidied


def test_the_worker_gets_the_nodes_as_they_are(
    stage, session, volume, out, phantom_worker, cases_in
):
    move = rigid((0, 0, 40), (7, 8, 9))
    volume.SetAndObserveTransformNodeID(stage.add_transform(move).GetID())
    mask = Mask.from_labels(results.labels(), results.REGIONS)
    given = add_segmentation(stage.scene, PATIENT, mask, OBLIQUE)
    given.ApplyTransformMatrix(vtk_matrix(move))
    # Voxels 4 to 12 along k, 3 to 17 along j and 10 to 20 along i, and a little more.
    roi = stage.add_roi((15, 10, 8), (10.4, 14.4, 8.4))
    roi.ApplyTransformMatrix(vtk_matrix(OBLIQUE.affine))
    roi.SetAndObserveTransformNodeID(stage.add_transform(move).GetID())

    session.run.start(volume=volume, model="demo", out=out, segmentation=given, roi=roi)
    finish(session)
    job = Job.read(phantom_worker / "job.json")
    assert job.case.region == ((4, 13), (3, 18), (10, 21))
    assert job.settings.copy_scans
    assert np.array_equal(read_with_itk(phantom_worker / "scan.nrrd").voxels[0], results.scan())
    sent = read_with_itk(phantom_worker / "mask.seg.nrrd")
    assert [(item.name, item.value) for item in segments_in(sent)] == [("organs", 1), ("kidney", 5)]
    assert np.array_equal(sent.voxels, mask.layers)
    assert sent.grid.matches(OBLIQUE)
    assert not any(b"Jane" in file.read_bytes() for file in phantom_worker.iterdir())

    assert session.run.error is None
    assert session.edits.begin().GetParentTransformNode() is volume.GetParentTransformNode()
    assert not is_visible(given)
    assert cases_in(out) == [session.shown.folder]
    assert not job.case.images[0].parent.exists()
    session.shown.close_case()
    assert is_visible(given)
    assert is_in(stage.scene, volume)


def test_a_segmentation_edited_during_the_run_has_no_result(
    stage, session, volume, out, phantom_worker, cases_in
):
    mask = Mask.from_labels(results.labels(), results.STRUCTURES)
    given = add_segmentation(stage.scene, "given", mask, OBLIQUE)
    session.run.start(volume=volume, model="demo", out=out, segmentation=given)
    paint(given, "label_2", OBLIQUE, np.s_[0:2, 0:2, 0:2])
    finish(session)
    assert "mask changed" in session.run.error
    assert session.shown.result is None
    assert is_visible(given)
    assert not cases_in(out)


def test_a_second_run_clears_the_first_and_spares_its_files(
    stage, session, volume, out, phantom_worker, cases_in
):
    session.run.start(volume=volume, model="demo", out=out)
    finish(session)
    first = session.shown.folder
    session.decisions.decide("accepted")
    copy = session.edits.begin()
    paint(copy, "label_2", OBLIQUE, np.s_[0:2, 0:2, 0:2])

    session.run.start(volume=volume, model="demo", out=out, segmentation=copy)
    assert session.shown.result is None
    assert nodes_of_class(stage.scene, "vtkMRMLSegmentationNode") == [copy]
    assert nodes_of_class(stage.scene, "vtkMRMLScalarVolumeNode") == [volume]
    with pytest.raises(InputError, match="under way"):
        session.run.start(volume=volume, model="demo", out=out)
    finish(session)
    assert session.shown.decision is None
    assert is_in(stage.scene, copy)
    assert cases_in(out) == sorted([first, session.shown.folder])
    assert len(list(first.glob("decisions/*.json"))) == 1


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda stage, volume: stage.scene.Clear(False), "scene was closed"),
        (lambda stage, volume: stage.scene.RemoveNode(volume), "scan was deleted"),
        (lambda stage, volume: voxels_of(volume.GetImageData()).fill(0), "scan changed"),
        (lambda stage, volume: volume.SetSpacing(2, 2, 2), "scan changed"),
        (lambda stage, volume: volume.SetAndObserveImageData(None), "scan changed"),
        (lambda stage, volume: stage.session.run.cancel(), None),
    ],
    ids=["closed", "deleted", "overwritten", "respaced", "emptied", "cancelled"],
)
def test_an_interrupted_run_has_no_result(
    stage, session, volume, out, phantom_worker, mishap, message, cases_in
):
    session.run.start(volume=volume, model="demo", out=out)
    heard = []
    session.on_change.append(lambda: heard.append(session.run.running))
    mishap(stage, volume)
    finish(session)
    assert heard[-1] is False
    assert session.shown.result is None
    assert message in session.run.error if message else session.run.error is None
    assert not cases_in(out)


def test_only_a_scan_can_be_scored(stage, session, case, out):
    session.shown.open_case(case.folder)
    heatmap = nodes_of_class(stage.scene, "vtkMRMLScalarVolumeNode")[-1]
    hollow = stage.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    for volume, message in [(heatmap, "heatmap"), (None, "No scan"), (hollow, "no voxels")]:
        with pytest.raises(InputError, match=message):
            session.run.start(volume=volume, model="demo", out=out)


def test_bad_choices_are_refused_and_leave_no_old_result(
    stage, session, volume, case, out, cases_in
):
    session.shown.open_case(case.folder, volume)
    mask = Mask.from_labels(results.labels(), results.STRUCTURES)
    elsewhere = add_segmentation(stage.scene, "given", mask, STRAIGHT)
    elsewhere.ApplyTransformMatrix(vtk_matrix(rigid(shift=(500, 0, 0))))
    refusals = [
        ({"model": " "}, "No model"),
        ({"roi": stage.add_roi((500, 0, 0), (9, 9, 9))}, "none of the scan's voxels"),
        ({"roi": stage.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")}, "no size"),
        ({"segmentation": elsewhere}, "outside the scan"),
        ({"segmentation": stage.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")}, "no segments"),
        ({"python": str(out / "python")}, "can't be started"),
        ({"out": case.folder / "result.json"}, "can't be written"),
    ]
    for choices, message in refusals:
        with pytest.raises((InputError, StorageError), match=message):
            session.run.start(**{"volume": volume, "model": "demo", "out": out} | choices)
        assert not session.run.running
        assert session.shown.result is None
    assert not cases_in(out)


def test_the_real_worker_scores_a_scan_and_then_its_edited_mask(stage, session, out):
    view = stage.add_view()
    image = read_with_itk(LEFT_SCAN)
    volume = add_volume(stage.scene, PATIENT, image.voxels[0], image.grid)
    volume.SetAndObserveTransformNodeID(stage.add_transform(rigid((9, 0, 20), (4, 5, 6))).GetID())
    run = {"volume": volume, "model": "demo", "out": out, "settings": Settings(mirror=False)}
    fractions = []
    session.on_change.append(
        lambda: session.run.progress and fractions.append(session.run.progress.fraction)
    )
    session.run.start(**run)
    finish(session)
    assert session.run.error is None, session.run.log
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0
    first = Case.open(session.shown.folder)
    assert np.array_equal(read_with_itk(scan_paths(first)[0]).voxels, image.voxels)
    view.fit()
    assert (np.ptp(view.render()[:, :250], axis=-1) > 0).sum() > 500

    copy = session.edits.begin()
    half = (slice(0, image.grid.shape[0] // 2), *(slice(0, size) for size in image.grid.shape[1:]))
    for segment in ("label_1", "label_2"):
        paint(copy, segment, image.grid, half, erase=True)
    edited = session.decisions.decide("accepted")
    session.run.start(**run, segmentation=copy)
    finish(session)
    assert session.shown.result.target == "given"
    assert session.shown.result.mask_sha256 == edited.edited_mask_sha256
    assert session.shown.result.hc < first.result.hc - 0.1
    assert not any(b"Jane" in file.read_bytes() for file in out.rglob("*") if file.is_file())


def test_a_left_handed_file_scores_as_on_the_command_line(
    stage, session, out, tiny_model, tmp_path
):
    path = write_scan(tmp_path / "a.nii.gz", direction=np.diag([1, -1, 1]))
    volume = stage.logics["Volumes"].AddArchetypeVolume(str(path), "scan")
    assert not volume_grid(volume).matches(read_with_itk(path).grid)
    session.run.start(volume=volume, model=str(tiny_model), out=out, settings=Settings(exact=True))
    finish(session)
    expected = score(path, model=tiny_model, out=tmp_path / "own", settings=Settings(exact=True))
    assert session.shown.result.hc == pytest.approx(expected[0].hc)
    assert session.shown.notice is None
    assert not session.decisions.decide("accepted").edited


def test_the_real_workers_refusal_is_shown_as_it_is(session, volume, out, tmp_path):
    session.run.start(volume=volume, model=str(tmp_path / "no model"), out=out)
    finish(session)
    assert "no model" in session.run.error
    assert "Traceback" not in session.run.error
    assert session.shown.result is None


def test_reviewing_imports_nothing_that_slicer_lacks():
    code = (
        "import sys, holistic_consistency.review.session;"
        "print({'torch', 'nibabel', 'matplotlib', 'qt', 'PySide6'} & set(sys.modules))"
    )
    folder = TESTING.parent / "HolisticConsistency"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=folder).strip() == b"set()"
