"""How often the fix "remove this stray piece" raises a structure's Dice, on real failures.

    python benchmarks/stray_pieces.py RESULTS TRUE_MASKS [--labels 600,200,500]

The stored masks are checked again with no scan. `--labels` gives the true masks' values for the
result's structures, in their order, if they differ.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from holistic_consistency.images.mask_files import on_grid
from holistic_consistency.images.mask_sources import masks_in
from holistic_consistency.images.reading import read_image
from holistic_consistency.results.anatomy import load_anatomy
from holistic_consistency.results.case import Case
from holistic_consistency.scoring.findings.mask import check_mask


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--labels", type=lambda text: [int(n) for n in text.split(",")])
    options = parser.parse_args()
    truths, gains, cases = masks_in(options.truth), [], set()
    for folder in sorted((options.results / "cases").iterdir()):
        case = Case.open(folder)
        result, (mask, grid) = case.result, case.read_mask()
        (path,) = truths[result.case]
        truth = on_grid(path, read_image(path), grid, [])[0]
        findings, _ = check_mask(
            mask, grid, None, load_anatomy(), region=result.box, has_spacing=True
        )
        for finding in findings:
            if finding.fix and finding.fix.action == "remove" and finding.point:
                index = [one.name for one in mask.structures].index(finding.structure or "")
                value = options.labels[index] if options.labels else mask.structures[index].value
                inside = mask.binary(index)
                pieces, _ = ndimage.label(inside, np.ones((3, 3, 3)))
                fixed = inside & (pieces != pieces[finding.point])
                gains.append(dice(fixed, truth == value) - dice(inside, truth == value))
                cases.add(result.case)
                print(f"{result.case} {gains[-1]:+.4f} {finding.severity:.2f} {finding.text}")
    helped = sum(gain > 0 for gain in gains)
    print(f"Removing helped for {helped} of {len(gains)} pieces, in {len(cases)} cases.")


if __name__ == "__main__":
    main()
