"""The scans that the demo scores: two real crops, and copies with simulated faults."""

from pathlib import Path

from holistic_consistency.demo.degradations import degraded
from holistic_consistency.demo.files import LEFT_SCAN, RIGHT_SCAN
from holistic_consistency.images.image import Image
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.images.reading import name_without_extensions, read_image
from holistic_consistency.results.files import atomic_write

# Picked to show masks from slightly to badly wrong: an illustration of the score, not evidence.
SIMULATED = (
    (LEFT_SCAN, "noise"),
    (RIGHT_SCAN, "blur"),
    (LEFT_SCAN, "ghost"),
    (RIGHT_SCAN, "shading"),
)


def write_demo_scans(folder: Path) -> list[Path]:
    """Write the real crops, then the simulated copies, and return their paths in that order."""
    paths = [_write(read_image(path), folder / path.name) for path in (LEFT_SCAN, RIGHT_SCAN)]
    for source, kind in SIMULATED:
        scan = degraded(read_image(source), kind, strength=1, seed=0)
        name = f"{name_without_extensions(source)}_simulated_{kind}.nii.gz"
        paths.append(_write(scan, folder / name))
    return paths


def _write(scan: Image, path: Path) -> Path:
    with atomic_write(path) as temporary:
        write_image(temporary, scan.voxels, scan.grid)
    return path
