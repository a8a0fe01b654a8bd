"""One run of the worker on nodes of the scene."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import slicer

from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import InputError, ModelError
from holistic_consistency.core.files import explained_write_errors, unique_name
from holistic_consistency.core.job import Job
from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.core.worker_client import WorkerClient
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.mask import MAX_LABEL
from holistic_consistency.images.pictures import picture_grid
from holistic_consistency.images.seg_nrrd import write_seg_nrrd
from holistic_consistency.models.reference import kind_of
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.overlays import HEATMAP_TITLES
from holistic_consistency.results.segments import NOTHING, digest, mask_of
from holistic_consistency.review.region import Region, region_within
from holistic_consistency.review.scene.channels import aligned_readings
from holistic_consistency.review.scene.geometry import points_filling
from holistic_consistency.review.scene.nodes import is_in
from holistic_consistency.review.scene.pictures import export_picture, holds_picture
from holistic_consistency.review.scene.segmentations import has_content, read_segments
from holistic_consistency.review.scene.state import ROLE_ATTRIBUTE
from holistic_consistency.review.scene.volumes import export_volume, has_voxels, readings


def checked_volume(
    scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLScalarVolumeNode | None
) -> slicer.vtkMRMLScalarVolumeNode:
    if volume is None or not is_in(scene, volume):
        raise InputError("No volume is chosen. Load a scan and choose it.")
    if not has_voxels(volume):
        raise InputError("The chosen volume holds no voxels. Choose a scan.")
    if volume.GetAttribute(ROLE_ATTRIBUTE) in HEATMAP_TITLES:
        raise InputError("The chosen volume is a heatmap. Choose the scan under it.")
    return volume


class Run:
    """Exports the nodes and starts the worker. A node's own file may be stale or missing.

    An `idle` worker, left by an earlier run, is used in place of a new one.
    """

    def __init__(
        self,
        *,
        volumes: Sequence[slicer.vtkMRMLScalarVolumeNode],
        model: str,
        out: Path,
        settings: Settings,
        segmentation: slicer.vtkMRMLSegmentationNode | None,
        roi: slicer.vtkMRMLMarkupsROINode | None,
        python: str,
        environment: Mapping[str, str] | None,
        idle: WorkerClient | None = None,
    ) -> None:
        if not model.strip():
            raise InputError('No model is chosen. Choose a model folder, or "demo".')
        self.volumes = volumes
        self.volume = volume = volumes[0]
        self.segmentation = segmentation
        self._exported = aligned_readings(volumes)
        grid = self._exported[0].grid
        region = _region_of(roi, volume, grid) if roi else None
        # Never the node's name, which can hold the patient's. A new name can't meet an old case.
        name = f"scan-{unique_name()}"
        out = Path(out).expanduser().absolute()
        self.folder = case_folder(out, name)
        self._temporary: Path | None = None
        try:
            with explained_write_errors(out):
                self.folder.mkdir(parents=True)
            with explained_write_errors(Path(tempfile.gettempdir())):
                self._temporary = Path(tempfile.mkdtemp(prefix="hc-"))
            mask = self._temporary / "mask.seg.nrrd"
            as_pictures = all(map(holds_picture, volumes))
            if segmentation:
                stated = picture_grid(grid.shape) if as_pictures else grid
                self._exported_digest = _export_segmentation(
                    segmentation, volume, grid, mask, stated
                )
            scans = tuple(_export_channels(volumes, grid, self._temporary, as_pictures))
            known_as = volume.GetName() if kind_of(model) == "masks" else None
            case = ScanInput(name, scans, mask if segmentation else None, region, known_as=known_as)
            job = Job(case, model, out, replace(settings, copy_scans=True))
            if idle:
                idle.send(job, self._temporary)
            self.worker = idle or WorkerClient(
                job, self._temporary, python=python, environment=environment
            )
        except BaseException:
            self._tidy(keep_case=False)
            raise

    def poll(self) -> Case | None:
        """The case once it is complete. Raises if there will be none."""
        self.worker.poll()
        if self.worker.error:
            raise ModelError(self.worker.error)
        if not self.worker.done:
            return None
        for volume, exported in zip(self.volumes, self._exported, strict=True):
            moved_apart = volume.GetTransformNodeID() != self.volume.GetTransformNodeID()
            if moved_apart or not any(map(exported.matches, readings(volume))):
                raise InputError(
                    "The volume changed during the run, so the result was dropped. Score it again."
                )
        if self.segmentation and is_in(self.volume.GetScene(), self.segmentation):
            parent = self.volume.GetParentTransformNode()
            drawn = read_segments(self.segmentation, self._exported[0].grid, parent)
            if digest(drawn) != self._exported_digest:
                raise InputError(
                    "The segmentation changed during the run, so the result was dropped. "
                    "Score it again."
                )
        return Case.open(self.folder)

    def end(self, *, keep_case: bool) -> bool:
        """Whether the worker stays for another run. If it was still at work, it is stopped."""
        if self.worker.is_idle:
            self._tidy(keep_case=keep_case)
            return True
        self.worker.stop(lambda: self._tidy(keep_case=keep_case))
        return False

    def _tidy(self, *, keep_case: bool) -> None:
        for folder in (self._temporary, None if keep_case else self.folder):
            if folder:
                busy_files.discard(folder)


def _export_channels(
    volumes: Sequence[slicer.vtkMRMLVolumeNode], grid: Grid, folder: Path, as_pictures: bool
) -> Iterator[Path]:
    for number, volume in enumerate(volumes):
        path = folder / f"scan{number or ''}.nrrd"
        if as_pictures:
            path = export_picture(volume, path)
        else:
            export_volume(volume, grid, path)
        yield path


def _region_of(
    roi: slicer.vtkMRMLMarkupsROINode, volume: slicer.vtkMRMLVolumeNode, grid: Grid
) -> Region:
    if min(roi.GetSize()) <= 0:
        raise InputError("The region of interest has no size. Draw it in a view, or choose none.")
    points = points_filling(roi, volume.GetParentTransformNode())
    if region := region_within(grid.to_index(points), grid.shape):
        return region
    raise InputError(
        "The region of interest holds none of the volume's voxels. "
        "Move it onto the scan, or choose none."
    )


def _export_segmentation(
    node: slicer.vtkMRMLSegmentationNode,
    volume: slicer.vtkMRMLVolumeNode,
    grid: Grid,
    path: Path,
    stated: Grid,
) -> str:
    """Read on `grid`, and written as on `stated`. Returns the digest of what was written."""
    segments = read_segments(node, grid, volume.GetParentTransformNode())
    if not segments:
        raise InputError("The chosen segmentation has no segments. Choose another, or none.")
    if all(segment.patch is NOTHING for segment in segments) and has_content(node):
        raise InputError(
            "The chosen segmentation lies outside the volume. "
            "Check that it belongs to this scan, and check the transforms of both."
        )
    for structure in (segment.structure for segment in segments):
        if not 0 < structure.value <= MAX_LABEL:
            raise InputError(
                f'The segment "{structure.name}" has the label value {structure.value}. '
                f"Give it one from 1 to {MAX_LABEL}."
            )
    with explained_write_errors(path):
        write_seg_nrrd(path, mask_of(segments, grid.shape), stated)
    return digest(segments)
