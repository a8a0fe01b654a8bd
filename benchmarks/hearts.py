"""Findings and the worklist's order on real failures: a small heart model, and another hospital.

    python benchmarks/hearts.py --acdc FOLDER --cmr FOLDER --out WORK

--acdc holds ACDC's volumes as HDF5, which needs h5py, and --cmr holds MS-CMRSeg's image_N.nii.gz
and label_N.nii.gz. docs/results.md says where both come from. With --development, only the cases
that rules may be tuned on are scored.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from experiment import evaluated, train, write_csv
from tables import print_findings, print_order

STRUCTURES = "Right ventricle,Myocardium,Left ventricle"
# By the patient's number modulo 5. The rest, and MS-CMRSeg's odd numbers, are kept for others.
PARTS = {1: "train", 2: "train", 3: "development", 4: "report"}
# The HDF5 files state no spacing. This is about ACDC's, along i, j and k.
ACDC_SPACING = (1.5, 1.5, 10.0)
TRAINING_PIXEL_MM = 2.5
CMR_LABELS = (600, 200, 500)

# The part, the case's name, and its image and labels.
Heart = tuple[str, str, sitk.Image, sitk.Image]


def acdc_hearts(folder: Path) -> Iterator[Heart]:
    import h5py  # type: ignore[import-not-found, import-untyped, unused-ignore]

    for path in sorted(folder.glob("patient*.h5")):
        if part := PARTS.get(int(path.name[7:10]) % 5):
            with h5py.File(path) as file:
                image, labels = as_images(file["image"][:], file["label"][:], ACDC_SPACING)
            if part == "train":
                image = coarser(image, sitk.sitkLinear)
                labels = coarser(labels, sitk.sitkNearestNeighbor)
            yield part, path.stem, image, labels


def cmr_hearts(folder: Path) -> Iterator[Heart]:
    """Laid out as ACDC's arrays are: the base first, and the chest wall at the top.

    ACDC's copies have lost their direction, so these lose theirs too. Else the engine would turn
    the oblique stack to another axis.
    """
    for path in sorted(folder.glob("image_*.nii.gz")):
        number = int(path.name.removeprefix("image_").removesuffix(".nii.gz"))
        if number % 2 == 0:
            scan = sitk.ReadImage(path)
            drawn = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"label_{number}.nii.gz"))
            labels = np.select([drawn == value for value in CMR_LABELS], [1, 2, 3])
            arrays = sitk.GetArrayFromImage(scan)[::-1, ::-1], labels[::-1, ::-1]
            yield "cmr", f"cmr{number:02}", *as_images(*arrays, scan.GetSpacing())


def as_images(
    voxels: np.ndarray, labels: np.ndarray, spacing: tuple[float, ...]
) -> tuple[sitk.Image, sitk.Image]:
    scan = sitk.GetImageFromArray(voxels.astype(np.float32))
    truth = sitk.GetImageFromArray(labels.astype(np.uint8))
    scan.SetSpacing(spacing)
    truth.SetSpacing(spacing)
    return scan, truth


def coarser(image: sitk.Image, interpolator: int) -> sitk.Image:
    """So that the model trains in minutes on a CPU."""
    spacing = (TRAINING_PIXEL_MM, TRAINING_PIXEL_MM, ACDC_SPACING[2])
    size = np.rint(np.multiply(image.GetSize(), ACDC_SPACING) / spacing).astype(int).tolist()
    return sitk.Resample(image, size, sitk.Transform(), interpolator, image.GetOrigin(), spacing)


def write_hearts(hearts: Iterator[Heart], out: Path) -> None:
    for part, name, *images in hearts:
        for kind, image in zip(("images", "labels"), images, strict=True):
            (out / part / kind).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(image, out / part / kind / f"{name}.nii.gz")


def listed(part: Path) -> Path:
    """Both frames of a patient are one subject."""
    names = sorted(path.name.removesuffix(".nii.gz") for path in (part / "images").iterdir())
    rows = [
        {"case": name, "image": f"images/{name}.nii.gz", "subject": name.split("_")[0]}
        for name in names
    ]
    return write_csv(part / "cases.csv", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Findings and the order, on hearts.")
    for option in ("--acdc", "--cmr", "--out"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--development", action="store_true")
    given = parser.parse_args()
    out = given.out
    if not (out / "report").exists():
        write_hearts(acdc_hearts(given.acdc), out)
    if not (out / "cmr").exists():
        write_hearts(cmr_hearts(given.cmr), out)
    train(out / "train", out / "model", "--members", 2, "--steps", 700, "--structures", STRUCTURES)
    parts = {"ACDC": "report", "MS-CMRSeg": "cmr"}
    if given.development:
        parts = {"ACDC, development": "development"}
    runs = {
        title: evaluated(
            listed(out / part), out / "model", out / part / "labels", out / f"results-{part}"
        )
        for title, part in parts.items()
    }
    print_order(runs)
    print_findings(runs)


if __name__ == "__main__":
    main()
