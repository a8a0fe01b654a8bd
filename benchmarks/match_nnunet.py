"""Dice between our masks and nnUNetPredictor's, with a trained model on real scans.

python benchmarks/match_nnunet.py MODEL IMAGES [--cases N]

Each scan is tried as it is, with every fourth slice, and doubled so that it needs several tiles.
"""

import argparse
import contextlib
import io
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

from holistic_consistency.core.settings import ScanInput, Settings
from holistic_consistency.engine.scorer import Scorer
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.scoring.consistency import count_overlap


def variants(image: sitk.Image) -> dict[str, sitk.Image]:
    """The scan itself, and forms that need resampling or several tiles."""
    doubled = sitk.MirrorPad(image, [0, 0, 0], [0, 0, image.GetDepth()])
    return {"as stored": image, "thick slices": image[:, :, ::4], "several tiles": doubled}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--cases", type=int)
    options = parser.parse_args()

    with contextlib.redirect_stdout(io.StringIO()):
        predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(options.model), None)
    reader = predictor.plans_manager.image_reader_writer_class()
    scorers = [Scorer(options.model, Settings(device="cpu", exact=e)) for e in (True, False)]
    lowest = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        out, scan = Path(name), Path(name) / "scan.nii.gz"
        for path in sorted(options.images.glob("*.nii.gz"))[: options.cases]:
            for variant, image in variants(sitk.ReadImage(path)).items():
                sitk.WriteImage(image, scan)
                theirs = predictor.predict_single_npy_array(*reader.read_images([str(scan)]))
                for scorer in scorers:
                    scorer.score(ScanInput("case", (scan,)), out)
                    mask, _ = Case.open(case_folder(out, "case")).read_mask()
                    mode = "--exact" if scorer.settings.exact else scorer.ensemble.device.precision
                    lowest[variant, mode].append(count_overlap(mask, [theirs]).dice.min())
    print("Dice of each case's worst structure")
    for (variant, mode), dices in lowest.items():
        print(
            f"{variant:14}{mode:9} n={len(dices)} mean {np.mean(dices):.4f} lowest {min(dices):.4f}"
        )


if __name__ == "__main__":
    main()
