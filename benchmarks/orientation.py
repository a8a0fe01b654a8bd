"""Dice of a model that declares no orientation, with its scans stored in other orders.

python benchmarks/orientation.py MODEL IMAGES LABELS [--cases N]

The scans must be stored as the training scans were. Each row starts with nothing remembered.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from holistic_consistency import Settings, score
from holistic_consistency.core.arguments import ORIENTATIONS
from holistic_consistency.core.user_folder import HOME_VARIABLE


def in_ras(path: Path) -> np.ndarray:
    """Its voxels, turned by ITK rather than by the code under test."""
    return sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(str(path)), "RAS"))


def masks(model: Path, scans: list[tuple[Path, str]], given: str | None = None) -> list[np.ndarray]:
    """Of each scan, stored as its code says."""
    with tempfile.TemporaryDirectory() as name:
        os.environ[HOME_VARIABLE], folder = name, Path(name)
        paths = [folder / f"{number}.nii.gz" for number in range(len(scans))]
        for path, (scan, code) in zip(paths, scans, strict=True):
            sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(str(scan)), code), str(path))
        score(paths, model=model, out=folder, settings=Settings(orientation=given))
        return [in_ras(folder / f"cases/{n}/segmentation.seg.nrrd") for n in range(len(scans))]


def mean_dice(found: list[np.ndarray], truths: list[np.ndarray]) -> float:
    """Over every structure of every true mask."""
    pairs = [
        (mask == label, truth == label)
        for mask, truth in zip(found, truths, strict=True)
        for label in np.unique(truth[truth > 0])
    ]
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "images", "labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()

    scans = sorted(options.images.iterdir())[: options.cases]
    truths = [in_ras(options.labels / scan.name) for scan in scans]
    print("| Stored as | Dice, taken as stored | Dice, with the orientation found |\n|---|---|---|")
    for code in ("RAS", "LPS", "LAS", "PIL"):
        stored = [(scan, code) for scan in scans]
        before, after = (mean_dice(masks(options.model, stored, c), truths) for c in (code, None))
        print(f"| {code} | {before:.3f} | {after:.3f} |", flush=True)
    (own,) = masks(options.model, [(scans[0], "RAS")], "RAS")
    turned = masks(options.model, [(scans[0], code) for code in ORIENTATIONS[::-1]])
    print(f"{sum(np.array_equal(own, mask) for mask in turned)} of 48 orders give the same mask.")


if __name__ == "__main__":
    main()
