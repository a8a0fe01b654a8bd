"""Masks between files, nodes and arrays."""

import numpy as np
import pytest
import slicer
import vtk
from scipy import ndimage

from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import read_with_itk
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.seg_nrrd import write_seg_nrrd
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.segments import digest, mask_of, segments_of
from holistic_consistency.review.scene.geometry import voxels_of
from holistic_consistency.review.scene.segmentations import add_segmentation, read_segments
from holistic_consistency.review.scene.volumes import add_volume, export_volume, volume_grid
from support import results
from support.results import OBLIQUE, STRAIGHT, rigid

FOREIGN = (
    Structure("Größe: 肝臓 := a|b", (1, 5), 1, "#56b4e9"),
    Structure.of_label("почка", 5),
    Structure.of_label("absent", 300),
)


@pytest.mark.parametrize("structures", [results.STRUCTURES, FOREIGN], ids=["flat", "layers"])
def test_slicers_own_reader_loads_our_files(stage, tmp_path, structures):
    mask = Mask.from_labels(results.labels(), structures)
    write_seg_nrrd(tmp_path / "mask.seg.nrrd", mask, OBLIQUE)
    node = stage.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(tmp_path / "mask.seg.nrrd"))
    assert storage.ReadData(node)

    drawn = read_segments(node, OBLIQUE, None)
    assert [
        (item.structure.name, item.structure.value, item.structure.color) for item in drawn
    ] == [(structure.name, structure.value, structure.color) for structure in structures]
    assert digest(drawn) == digest(segments_of(mask))
    assert node.GetSegmentation().GetNumberOfLayers() == len(mask.layers)


@pytest.mark.parametrize("seed", range(8))
def test_segments_reach_another_grid_under_another_parent(stage, seed):
    random = np.random.default_rng(seed)
    own, parent, turn = (rigid(random.uniform(-25, 25, 3), random.uniform(-3, 3, 3)) for _ in "123")
    target = Grid((24, 28, 30), turn @ np.diag([1.3, 1.2, 1.1, 1]))
    mask = Mask.from_labels(results.labels(), results.REGIONS)
    node = add_segmentation(stage.scene, "given", mask, STRAIGHT)
    node.SetAndObserveTransformNodeID(stage.add_transform(own).GetID())

    found = mask_of(read_segments(node, target, stage.add_transform(parent)), target.shape)
    back = np.linalg.inv(own @ STRAIGHT.affine) @ parent @ target.affine
    for index in range(2):
        expected = ndimage.affine_transform(
            mask.binary(index), back[2::-1, 2::-1], back[2::-1, 3], target.shape, order=0
        )
        assert (found.binary(index) != expected).sum() <= 1
    assert found.sizes()[0] > 100


def test_a_segmentation_that_overhangs_the_grid_is_clipped(stage):
    mask = Mask.from_labels(results.labels(), results.STRUCTURES)
    node = add_segmentation(stage.scene, "given", mask, OBLIQUE)
    box = np.s_[8:20, 0:20, 6:30]
    grid = OBLIQUE.cropped(box)
    found = mask_of(read_segments(node, grid, None), grid.shape)
    assert np.array_equal(found.to_labels(), results.labels()[box])


def test_surfaces_are_rasterised_without_changing_the_node(stage):
    sphere = vtk.vtkSphereSource(radius=6, theta_resolution=40, phi_resolution=40)
    sphere.Update()
    node = stage.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "ball")
    centre = OBLIQUE.to_ras(np.array([10, 14, 20]))
    node.SetAndObserveTransformNodeID(stage.add_transform(rigid(shift=centre)).GetID())

    inside = mask_of(read_segments(node, OBLIQUE, None), OBLIQUE.shape).binary(0)
    assert inside.sum() * OBLIQUE.voxel_ml == pytest.approx(4 / 3 * np.pi * 0.6**3, rel=0.05)
    assert ndimage.center_of_mass(inside) == pytest.approx((10, 14, 20), abs=0.2)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "int16", "uint16", "int32", "float32", "float64"]
)
def test_an_exported_volume_has_the_nodes_voxels_and_grid(stage, tmp_path, dtype):
    voxels = (results.scan() - 100).astype(dtype)
    export_volume(add_volume(stage.scene, "scan", voxels, OBLIQUE), OBLIQUE, tmp_path / "scan.nrrd")
    image = read_with_itk(tmp_path / "scan.nrrd")
    assert image.voxels.dtype == dtype
    assert np.array_equal(image.voxels[0], voxels)
    assert np.allclose(image.grid.affine, OBLIQUE.affine)


def test_a_colour_volume_keeps_its_channels(stage, tmp_path):
    volume = add_volume(stage.scene, "scan", results.scan(), OBLIQUE)
    volume.GetImageData().AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 3)
    voxels_of(volume.GetImageData())[:] = (1, 2, 3)
    export_volume(volume, volume_grid(volume), tmp_path / "scan.nrrd")
    assert read_with_itk(tmp_path / "scan.nrrd").voxels[:, 4, 5, 6].tolist() == [1, 2, 3]
