"""How well each score finds the bundled model's bad masks, on clean and on degraded scans.

python benchmarks/hippocampus.py FOLDER --out WORK, where FOLDER holds images/ and labels/.
Each scan is degraded once, by one of five faults at a random strength.
"""

import argparse
import sys
from pathlib import Path

from experiment import evaluated
from faults import cases_in, write_clean, write_degraded
from halves import head_of
from tables import print_scores

from holistic_consistency.demo.files import MODEL_FOLDER, MODEL_NAME
from holistic_consistency.models.described.description import Description


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--dropout-runs", type=int, default=10)
    given = parser.parse_args()

    cases = cases_in(given.folder)
    members = Description.read(MODEL_FOLDER).members
    trained = {head_of(name) for member in members for name in member.cases}
    if seen := trained.intersection(head_of(case.name) for case in cases):
        sys.exit(f"The model was trained on {len(seen)} of these subjects. Leave them out.")

    # As in the paper, the mask under review is the first model's.
    options = ("--target", "first", "--dropout-runs", given.dropout_runs)
    for table, truth in (
        (write_degraded(cases, given.out / "degraded"), given.out / "degraded/labels"),
        (write_clean(cases, given.out / "clean"), given.folder / "labels"),
    ):
        evaluation = evaluated(table, MODEL_NAME, truth, table.parent / "results", *options)
        print_scores(table.parent.name, evaluation)


if __name__ == "__main__":
    main()
