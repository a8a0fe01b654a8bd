"""`compare` on Touchstone's public per-case results, against the table on its poster.

python benchmarks/touchstone.py CHECKOUT POSTER [--out DIR]

CHECKOUT is MrGiovanni/Touchstone at f32135a. POSTER is the poster's text, with tabs between the
table's cells. Both are their authors' (Bassi and others, 2024), so neither is in this repository.
The exit status is 1 if a mean differs from the poster's in any but the three known cells.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from holistic_consistency.analysis.comparison.alignment import AVERAGE, align
from holistic_consistency.analysis.comparison.compare import compare_folders
from holistic_consistency.analysis.comparison.folders import read_models
from holistic_consistency.analysis.comparison.metadata import group_cases, read_metadata
from holistic_consistency.analysis.comparison.report import Comparison
from holistic_consistency.analysis.comparison.statistics import mean_of_present
from holistic_consistency.analysis.comparison.subgroups import ALL_MODELS, Series, compare_groups
from holistic_consistency.images.structure import comparable_name

# The poster's table has two blocks of rows. Each row ends with its five TotalSegmentator cells.
BLOCKS = (
    ("spleen", "kidney_right", "kidney_left", "gall_bladder", "liver"),
    ("stomach", "aorta", "postcava", "pancreas", AVERAGE),
)
KNOWN_DIFFERENCES = {
    ("unet", "kidney_left"),
    ("unest", "kidney_right"),
    ("swinunetrclip", "liver"),
}
COLUMNS = ("pathology", "institute", "manufacturer", "gender")


def poster_cells(poster: Path) -> dict[tuple[str, str], list[str]]:
    """The mean and the standard deviation as printed, by model and structure."""
    cells: dict[tuple[str, str], list[str]] = {}
    for line in poster.read_text(encoding="utf-8").splitlines():
        row = [cell.strip() for cell in line.split("\t") if cell.strip()]
        # The starred model's results are not public.
        if len(row) < 12 or "±" not in row[-1] or "*" in row[-12]:
            continue
        model = comparable_name(row[-12].split("[")[0])
        block = BLOCKS[(model, BLOCKS[0][0]) in cells]
        for structure, cell in zip(block, row[-5:], strict=True):
            cells[model, structure] = cell.split("±")
    return cells


def check_table(found: Comparison, poster: Path) -> bool:
    """Print each cell that differs. True if the means differ in the known cells alone."""
    printed = poster_cells(poster)
    ours = {
        (comparable_name(re.sub("^(MONAI|Vision_Language|nnU-Net)_", "", e.model)), r.structure): e
        for r in found.rankings
        if r.metric == "dice"
        for e in r.standings
    }
    if ours.keys() != printed.keys():
        sys.exit(f"The poster and the files have other cells: {ours.keys() ^ printed.keys()}")
    differing = {}
    for place, statistic in enumerate(("mean", "sd")):
        values = {cell: f"{100 * getattr(entry, statistic):.1f}" for cell, entry in ours.items()}
        wrong = differing[statistic] = {c for c in ours if values[c] != printed[c][place]}
        print(f"{statistic}: {len(ours) - len(wrong)} of {len(ours)} match to one decimal")
        for cell in sorted(wrong):
            print(f"  {', '.join(cell)}: {values[cell]} here, {printed[cell][place]} on the poster")
    return differing["mean"] == KNOWN_DIFFERENCES


def print_other_figures(found: Comparison, results: Path, metadata: Path, out: Path) -> None:
    pairs = found.ranking().pairs
    print(f"Significant on the average: {sum(p.significant for p in pairs)} of {len(pairs)} pairs")
    models = read_models([results], out, [])
    cases = sorted({case for model in models for case in model.tables["dice"]})
    dice = align(models, cases, None, [])[0]
    # `compare` takes the cases that every model has; this takes every case.
    overall = Series(ALL_MODELS, "dice", mean_of_present(dice.structures[AVERAGE]))
    columns = read_metadata(metadata, cases, {}, [])
    places = {case: place for place, case in enumerate(cases)}
    reported = {(test.column, test.model, test.measure): test.p for test in found.subgroups}
    for column in COLUMNS:
        grouping = group_cases(column, columns[column], [])
        p = compare_groups(grouping, overall, places, np.arange(len(cases)), 5).p
        shared = reported[column, ALL_MODELS, "dice"]
        print(f"Kruskal-Wallis by {column}: {p:.2g} on all cases, {shared:.2g} on the shared")

    organs = np.stack([values for name, values in dice.structures.items() if name != AVERAGE])
    unet = organs[:, dice.models.index("nnU-Net_U-Net")]
    unet = unet[~np.isnan(unet)]
    print(f"U-Net: of {unet.size}, {np.mean(unet < 0.5):.1%} below 0.5, {np.mean(unet == 0):.1%} 0")
    mednext = np.nanmean(organs[:, dice.models.index("nnU-Net_MedNeXt")], axis=1).mean()
    print(f"MedNeXt: the mean of its organs' means is {mednext:.1%}")
    for size in found.stability:
        if size.metric == "dice":
            print(f"{size.subjects} cases: same first model {size.same_first:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("poster", type=Path)
    parser.add_argument("--out", type=Path, help="Keep the report here.")
    options = parser.parse_args()
    results = options.checkout / "totalsegmentator_results"
    metadata = options.checkout / "utils" / "metaTotalSeg.csv"
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch)
        found = compare_folders([results], out=out, metadata=metadata)
        matches = check_table(found, options.poster)
        print_other_figures(found, results, metadata, out)
    sys.exit(0 if matches else 1)


if __name__ == "__main__":
    main()
