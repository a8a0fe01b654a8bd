"""The fast path against --exact, on trained models.

    python benchmarks/fast_path.py --hippocampus TEST --abdomen CT LABELS --out WORK

TEST holds images/ and labels/. For many classes, two small models are fitted to the one CT, at half
its resolution in-plane, and then score that CT and copies with simulated faults.
"""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from degradations import degraded
from experiment import train
from faults import cases_in, write_degraded
from tables import print_table

from holistic_consistency import Settings
from holistic_consistency.core.settings import ScanInput
from holistic_consistency.demo.files import MODEL_NAME
from holistic_consistency.engine.predict import devices, logits, network_ensemble
from holistic_consistency.engine.predict.ensemble import MIN_MEMBER_VOXELS
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.itk_files import write_image
from holistic_consistency.images.reading import read_image
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.scoring.consistency import count_overlap

SCORES = ("hc_core", "combined", "soft_dice")
FAULTS = (("noise", 0.1), ("blur", 0.3), ("rotation", 0.2))
HIPPOCAMPUS_SCANS = 20


def scored(model: Path | str, scans: Sequence[Path], out: Path, **options: Any) -> list[Case]:
    """Each scan's result, on the CPU."""
    scorer = Scorer(model, Settings(device="cpu", calibration="none", **options))
    for number, scan in enumerate(scans):
        scorer.score(ScanInput(str(number), (scan,)), out)
    return [Case.open(case_folder(out, str(number))) for number in range(len(scans))]


def compared(exact: Sequence[Case], fast: Sequence[Case]) -> list[object]:
    """The table's row, after its names."""
    means, gaps, differing, drawn = [], [], 0, 0
    for ours, theirs in zip(fast, exact, strict=True):
        mask, labels = theirs.read_mask()[0], ours.read_mask()[0].to_labels()
        overlap = count_overlap(mask, [labels])
        sizes = np.maximum(overlap.mask, overlap.members[0])
        means.append([overlap.dice[0][sizes >= least].mean() for least in (1, MIN_MEMBER_VOXELS)])
        differing += int(np.count_nonzero(mask.to_labels() != labels))
        drawn += overlap.mask.sum()
        gaps.append(
            [abs((ours.result.scores[n] or 0) - (theirs.result.scores[n] or 0)) for n in SCORES]
        )
    return [
        *(f"{dice:.4f}" for dice in np.min(means, axis=0)),
        f"{differing:,} of {drawn:,}",
        *(f"{gap:.4f}" for gap in np.max(gaps, axis=0)),
    ]


def rows_of(name: str, model: Path | str, scans: Sequence[Path], out: Path) -> list[list[object]]:
    """By default, in bfloat16 if this processor has it, and with a GPU's float16 emulated."""
    exact, rows = scored(model, scans, out / "exact", exact=True), []
    ways: dict[str, list[Any]] = {"float32": []}
    if devices.has_native_bfloat16():
        ways["bfloat16"] = [mock.patch.dict(os.environ, {devices.BFLOAT16: "1"})]
    as_gpu = devices.Device("cpu", torch.float16, False, "as on CUDA")
    ways["float16"] = [mock.patch.object(network_ensemble, "choose_device", return_value=as_gpu)]
    if logits.Shortcuts(len(exact[0].result.structures), exact=False).is_lean:
        # As a scan too large for any runner-up, and then as models four times as confident.
        ways["float32, no runners-up"] = [mock.patch.object(logits, "KEPT_LOGITS", 0)]
        narrow = mock.patch.object(logits, "_MARGIN", 1)
        ways["the same, with a margin of 1"] = [*ways["float32, no runners-up"], narrow]
    for way, patches in ways.items():
        with ExitStack() as stack:
            for patch in patches:
                stack.enter_context(patch)
            rows.append([name, way, *compared(exact, scored(model, scans, out / "fast"))])
    return rows


def fitted_to(ct: Path, labels: Path, out: Path) -> Path:
    """Train two small models on this one CT, and return their folder."""
    for folder, image in (("images", read_image(ct)), ("labels", read_image(labels))):
        voxels = np.ascontiguousarray(image.voxels[0, :, ::2, ::2])
        grid = Grid(voxels.shape, image.grid.affine @ np.diag([2, 2, 1, 1]))
        (out / "data" / folder).mkdir(parents=True, exist_ok=True)
        write_image(out / "data" / folder / "abdomen.nrrd", voxels, grid)
    train(out / "data", out / "model", "--members", 2, "--steps", 500, "--batch-size", 1, "--ct")
    return out / "model"


def with_faults(ct: Path, out: Path) -> list[Path]:
    """The CT, then a copy with each of FAULTS."""
    scan = read_image(ct)
    for kind, strength in FAULTS:
        write_image(out / f"{kind}.nrrd", degraded(scan, kind, strength, seed=0).voxels, scan.grid)
    return [ct, *(out / f"{kind}.nrrd" for kind, _ in FAULTS)]


def main() -> None:
    parser = argparse.ArgumentParser(description="The fast path against --exact.")
    parser.add_argument("--hippocampus", type=Path)
    parser.add_argument("--abdomen", type=Path, nargs=2, metavar=("CT", "LABELS"))
    parser.add_argument("--out", type=Path, required=True)
    given, rows = parser.parse_args(), []
    if given.hippocampus:
        out = given.out / "hippocampus"
        write_degraded(cases_in(given.hippocampus)[:HIPPOCAMPUS_SCANS], out)
        rows += rows_of("Demo", MODEL_NAME, sorted((out / "images").iterdir()), out)
    if given.abdomen:
        (ct, labels), out = given.abdomen, given.out / "abdomen"
        rows += rows_of("Abdomen", fitted_to(ct, labels, out), with_faults(ct, out), out)
    header = ["Model", "Run", "Lowest mean Dice", "... without specks", "Voxels that differ"]
    print_table("Fast against exact", [*header, *(f"Largest gap, {n}" for n in SCORES)], rows)


if __name__ == "__main__":
    main()
