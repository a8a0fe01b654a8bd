"""The combined score, the order, findings and the estimated Dice, on held-out subjects.

    python benchmarks/combined.py --hippocampus TEST --polyps WORK --covid WORK --out WORK

TEST holds images/ and labels/. The two other folders are those of polyps.py and covid.py.
"""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from estimates import print_estimates
from experiment import evaluated
from faults import cases_in, write_clean, write_degraded
from halves import HELD_OUT, half_of_head, head_of
from matplotlib.figure import Figure
from tables import Evaluation, print_findings, print_order, print_table, resampled_metric

from holistic_consistency.analysis.evaluation.bootstrap import difference, estimate
from holistic_consistency.analysis.evaluation.measured import COMBINED, ESTIMATED, HC, ORDER
from holistic_consistency.analysis.evaluation.wording import number, score_title, with_interval
from holistic_consistency.analysis.evaluation.wrong_voxels import HEATMAPS
from holistic_consistency.demo.files import MODEL_NAME

Runs = Mapping[str, Evaluation]
# The first model's mask, judged by all the models and by that model alone.
FIRST, ALONE = ("--target", "first"), ("--members", 0)
SINGLE = ", one checkpoint"


def runs_of(given: argparse.Namespace) -> Iterator[tuple[str, Evaluation]]:
    """Each set's title and evaluation. What has not been scored yet is scored first."""
    if test := given.hippocampus:
        cases = [c for c in cases_in(test) if half_of_head(head_of(c.name)) == HELD_OUT]
        name, out = "Hippocampus, degraded", given.out / "degraded"
        degraded = (write_degraded(cases, out, every_fault=True), MODEL_NAME, out / "labels")
        yield name, evaluated(*degraded, out / "first", *FIRST)
        yield name + SINGLE, evaluated(*degraded, out / "alone", *ALONE)
        yield f"{name}, the ensemble's mask", evaluated(*degraded, out / "ensemble")
        clean = (write_clean(cases, given.out / "clean"), MODEL_NAME, test / "labels")
        yield "Hippocampus, clean", evaluated(*clean, given.out / "clean/first", *FIRST)
    for name, work, half, author in (
        ("Polyps", given.polyps, HELD_OUT, "PraNet"),
        ("COVID-19 CT", given.covid, "", "Inf-Net"),
    ):
        if work:
            out = work / half
            own = (out / "own.csv", work / "model", out / "truth")
            yield name, stored(out / "own")
            yield name + SINGLE, evaluated(*own, out / "alone", *ALONE)
            yield f"{name}, {author}'s masks", stored(out / author.lower())


def stored(results: Path) -> Evaluation:
    return dict(json.loads((results / "evaluation.json").read_text(encoding="utf-8")))


def print_ranking(runs: Runs) -> None:
    rows = []
    for name, run in runs.items():
        scores = run["scores"]
        others = (score for score in scores if score not in (ORDER, COMBINED, ESTIMATED))
        best = max(others, key=lambda score: scores[score]["spearman"]["value"] or 0)
        rows.append(
            [
                *(name, run["n"], with_interval(scores[COMBINED]["spearman"], "spearman")),
                number(scores[HC]["spearman"]["value"], "spearman"),
                f"{score_title(best)}, {number(scores[best]['spearman']['value'], 'spearman')}",
                with_interval(run["differences"][COMBINED][best]["spearman"], "gap"),
            ]
        )
    header = ["Set", "Cases", "Combined", "HC", "Best other score", "Combined minus that"]
    print_table("Spearman with true Dice", header, rows)

    rows = []
    for name in (name for name in runs if name + SINGLE in runs):
        alone = resampled_metric(runs[name + SINGLE], COMBINED, "spearman")
        pairs = resampled_metric(runs[name], "pairwise_dice", "spearman")
        both = [with_interval(estimate(figure), "spearman") for figure in (alone, pairs)]
        rows.append([name, *both, with_interval(difference(alone, pairs), "gap")])
    header = ["Set", "Combined, one checkpoint", "Dice between models", "Difference"]
    print_table("One checkpoint against several", header, rows)


def gains_of(run: Evaluation) -> dict[str, Evaluation]:
    review = run["review"]
    return {
        COMBINED: review["scores"][COMBINED],
        "random": review["random"],
        "ideal": review["ideal"],
    }


def print_gains(runs: Runs) -> None:
    rows = [
        [
            *(name, number(run["dice"]["value"])),
            *(number(gain["dice_20"]["value"]) for gain in gains_of(run).values()),
            with_interval(gains_of(run)[COMBINED]["share_of_ideal_20"], "share"),
        ]
        for name, run in runs.items()
    ]
    header = ["Set", "Before", "Combined", "Random", "Ideal", "Share of the ideal gain"]
    print_table("Mean Dice once 20% are corrected", header, rows)

    rows = [
        [name, *(with_interval(run["heatmaps"][kind]["auroc"], "auroc") for kind in HEATMAPS)]
        for name, run in runs.items()
    ]
    print_table("Finding wrong voxels", ["Set", "Votes, AUROC", "Doubt, AUROC"], rows)


def plot_gains(runs: Runs, path: Path) -> None:
    shown = [name for name in ("Hippocampus, degraded", "Polyps", "COVID-19 CT") if name in runs]
    figure = Figure((3.2 * len(shown), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        review = runs[name]["review"]
        for order, title, style in (
            (COMBINED, "Combined score", {"color": "#0b62a4", "linewidth": 2}),
            ("ideal", "Ideal order", {"color": "black", "linestyle": ":"}),
            ("random", "At random", {"color": "grey", "linestyle": "--"}),
        ):
            dice = [point["value"] for point in gains_of(runs[name])[order]["dice"]]
            axes.plot([100 * share for share in review["shares"]], dice, label=title)[0].set(
                **style
            )
        axes.set(title=name, xlabel="Cases corrected (%)", xlim=(0, 100), ylim=(0.72, 1))
    figure.axes[0].set_ylabel("The cohort's mean Dice")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description="The combined score on held-out subjects.")
    for option in ("--hippocampus", "--polyps", "--covid"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    runs = dict(runs_of(given))
    print_ranking(runs)
    print_order({name: run for name, run in runs.items() if not name.endswith(SINGLE)})
    print_findings(runs)
    print_estimates(runs)
    print_gains(runs)
    plot_gains(runs, given.out / "review-gain.png")


if __name__ == "__main__":
    main()
