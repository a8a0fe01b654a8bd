"""The demo scan, which ships with the module and needs no network."""

import hashlib
from pathlib import Path

import slicer

from holistic_consistency.demo.files import LEFT_SCAN

NAME = "Colin27LeftHippocampus"
THUMBNAIL = Path(__file__).parents[1] / "Resources" / "Icons" / f"{NAME}.png"


def load() -> slicer.vtkMRMLScalarVolumeNode:
    """Add it to Slicer's scene, and put it in the views."""
    return slicer.util.loadVolume(str(LEFT_SCAN), {"name": NAME, "singleFile": True})


def register() -> None:
    """List it in Slicer's Sample Data module."""
    import SampleData

    # The module's button calls the downloader. SampleData.downloadSample() follows the URI.
    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="Holistic Consistency",
        sampleName=NAME,
        uris=LEFT_SCAN.resolve().as_uri(),
        fileNames=f"{NAME}.nii.gz",
        nodeNames=NAME,
        checksums=f"SHA256:{hashlib.sha256(LEFT_SCAN.read_bytes()).hexdigest()}",
        customDownloader=lambda source: load(),
        thumbnailFileName=str(THUMBNAIL),
    )
