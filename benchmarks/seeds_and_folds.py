"""Five seeds against five folds, on hippocampus scans and on QUBIQ's seven raters.

    python benchmarks/seeds_and_folds.py --hippocampus TRAIN TEST --qubiq ZIP --out WORK

TRAIN and TEST hold images/ and labels/. QUBIQ is for research only: publish figures, never the
images or the weights.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import qubiq
from experiment import evaluated, train, write_csv
from faults import cases_in, write_clean, write_degraded
from halves import head_of
from tables import Evaluation, counts_of, print_table, resampled_metric, values_of

from holistic_consistency.analysis.evaluation import wording
from holistic_consistency.analysis.evaluation.bootstrap import difference, estimate, resampled_means

KINDS = ("seeds", "folds")
HIPPOCAMPUS = (
    *("--steps", 900, "--batch-size", 1, "--mirror", "--name", "Hippocampus"),
    *("--structures", "Anterior hippocampus,Posterior hippocampus"),
)
QUBIQ = ("--size", 128, "--steps", 300, "--batch-size", 4, "--encoder", "imagenet")
# Lost in the Folds detects failures with the Dice between models.
DETECTION = (("pairwise_dice", "aurc"), ("pairwise_dice", "spearman"), ("hc", "spearman"))


def train_both(data: Path, out: Path, *options: object) -> None:
    for kind in KINDS:
        subjects = ("--subjects", out / "subjects.csv") if kind == "folds" else ()
        train(data, out / kind / "model", "--ensemble", kind, "--members", 5, *subjects, *options)


def compare(title: str, cases: Path, truth: Path, out: Path) -> None:
    seeds, folds = (
        figures_of(evaluated(cases, out / kind / "model", truth, out / kind / title))
        for kind in KINDS
    )
    rows = [
        [
            name,
            *(wording.with_interval(estimate(own[name, key]), key) for own in (seeds, folds)),
            wording.with_interval(difference(seeds[name, key], folds[name, key]), key),
        ]
        for name, key in seeds
    ]
    print_table(title, ["Figure", "Seeds", "Folds", "Seeds minus folds"], rows)


def figures_of(evaluation: Evaluation) -> Mapping[tuple[str, str], np.ndarray]:
    """By title and key, in every resample."""
    titles, counts = {"dice": "Dice"} | wording.MEAN_TITLES, counts_of(evaluation)
    figures = {
        (titles[key], key): resampled_means(values_of(evaluation, key), counts)
        for key in ("dice", *evaluation["calibration"], *evaluation["agreement"])
    }
    for score, metric in DETECTION:
        title = f"{wording.METRIC_TITLES[metric]} of {wording.score_title(score)}"
        figures[title, metric] = resampled_metric(evaluation, score, metric)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description="Five seeds against five folds.")
    parser.add_argument("--hippocampus", type=Path, nargs=2, metavar=("TRAIN", "TEST"))
    parser.add_argument("--qubiq", type=Path, help="brain_growth_alpha.zip")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    if given.hippocampus:
        (training, test), out = given.hippocampus, given.out / "hippocampus"
        subjects = [{"case": c.name, "subject": head_of(c.name)} for c in cases_in(training)]
        write_csv(out / "subjects.csv", subjects)
        train_both(training, out, *HIPPOCAMPUS)
        degraded = write_degraded(cases_in(test), out / "degraded")
        compare("degraded", degraded, out / "degraded/labels", out)
        compare("clean", write_clean(cases_in(test), out / "clean"), test / "labels", out)
    if given.qubiq:
        out = given.out / "qubiq"
        qubiq.lay_out(given.qubiq, out)
        train_both(out / "data", out, *QUBIQ)
        compare("qubiq", out / "cases.csv", out / "truth", out)


if __name__ == "__main__":
    main()
