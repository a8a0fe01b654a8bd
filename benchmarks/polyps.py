"""Train two polyp models, score their masks and PraNet's, and evaluate the scores.

    python benchmarks/polyps.py --kvasir IMAGES MASKS --clinicdb IMAGES MASKS \\
        --colondb IMAGES MASKS --pranet FOLDER --out WORK

The test images of Kvasir-SEG and CVC-ClinicDB are those for which PraNet published a mask, and the
other 1,450 train. Steps that are done are skipped: remove a folder in WORK to redo one.
The data are for research only: publish
figures, never the images or the weights.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

# The name of each set, and of its folder among PraNet's results.
SETS = {"kvasir": "Kvasir", "clinicdb": "CVC-ClinicDB", "colondb": "CVC-ColonDB"}
TEST_ONLY = "colondb"
RECIPE = ("--members", 2, "--size", 160, "--steps", 1000, "--batch-size", 12, "--mirror")


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    image: Path
    truth: Path
    pranet: Path | None


def find_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = []
    for key, source in SETS.items():
        images, truths, published = (
            {path.stem: path.resolve() for path in sorted(folder.iterdir())}
            for folder in (*getattr(arguments, key), arguments.pranet / source)
        )
        cases += [
            Case(f"{key}_{stem}", source, image, truths[stem], published.get(stem))
            for stem, image in images.items()
        ]
    return cases


def write_binary(mask: Path, folder: Path, name: str) -> None:
    """Kvasir's masks are JPEG and PraNet's are probabilities, so both are cut at one half."""
    folder.mkdir(parents=True, exist_ok=True)
    with Image.open(mask) as picture:
        picture.convert("L").point(lambda value: int(value > 127)).save(folder / f"{name}.png")


def lay_out(training: Sequence[Case], tests: Sequence[Case], out: Path) -> None:
    (out / "data/imagesTr").mkdir(parents=True, exist_ok=True)
    for case in training:
        copy = out / "data/imagesTr" / f"{case.name}_0000{case.image.suffix}"
        copy.write_bytes(case.image.read_bytes())
        write_binary(case.truth, out / "data/labelsTr", case.name)
    for case in tests:
        write_binary(case.truth, out / "truth", case.name)
        if case.pranet:
            write_binary(case.pranet, out / "pranet-masks", case.name)
    for run in ("own", "pranet"):
        with (out / f"{run}.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(["case", "image", "source", "mask"])
            for case in tests:
                if run == "own" or case.pranet:
                    mask = f"pranet-masks/{case.name}.png" if run == "pranet" else ""
                    table.writerow([case.name, case.image, case.source, mask])
    names = {
        "channel_names": {"0": "R", "1": "G", "2": "B"},
        "labels": {"background": 0, "Polyp": 1},
    }
    (out / "data/dataset.json").write_text(json.dumps(names), encoding="utf-8")


def run_unless(done: Path, *words: object) -> None:
    if not done.exists():
        print("holistic-consistency", *words, flush=True)
        command = [sys.executable, "-m", "holistic_consistency", *map(str, words)]
        subprocess.run(command, check=True)
        done.touch()


def main() -> None:
    parser = argparse.ArgumentParser(description="The polyp experiment.")
    for key in SETS:
        parser.add_argument(
            f"--{key}", type=Path, nargs=2, metavar=("IMAGES", "MASKS"), required=True
        )
    parser.add_argument("--pranet", type=Path, required=True, help="PraNet's results/PraNet")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--encoder", default="imagenet")
    parser.add_argument("--dropout-runs", type=int, default=0, help="10 adds HC_mc, slowly")
    arguments = parser.parse_args()
    out, model = arguments.out, arguments.out / "model"

    if not (out / "data/dataset.json").exists():
        cases = find_cases(arguments)
        tests = [case for case in cases if case.pranet or case.source == SETS[TEST_ONLY]]
        lay_out([case for case in cases if case not in tests], tests, out)
    options = ("--encoder", arguments.encoder, "--name", "Polyps", *RECIPE)
    run_unless(model / "model.json", "train", out / "data", "--out", model, *options)
    # As in the paper, the mask under review is the first model's.
    for run, target in (("own", ("--target", "first")), ("pranet", ())):
        results = out / f"results-{run}"
        scoring = ["--model", model, "--out", results, "--dropout-runs", arguments.dropout_runs]
        # Agreement under flips, and calibration, are measured only with this.
        scoring.append("--save-confidence")
        run_unless(results / ".scored", "score", out / f"{run}.csv", *scoring, *target)
        run_unless(results / ".evaluated", "evaluate", results, "--truth", out / "truth")
        print(f"Figures: {results / 'evaluation.json'}")


if __name__ == "__main__":
    main()
