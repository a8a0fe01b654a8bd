"""Whether any mix of scoring, reviewing, exporting, kills and a full disk loses a correction.

Run: python benchmarks/corrections.py [--steps 10000] [--seed 0]
"""

import argparse
import gc
import importlib
import sys
from pathlib import Path

from tables import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    machine = importlib.import_module("support.review_machine")
    # VTK leaves so many objects that each full collection would take long.
    gc.freeze()
    steps, events = machine.run_machine(options.steps, options.seed)
    for title, counts in (("Step", steps), ("Event", events)):
        print_table(f"{title}s", [title, "Times"], sorted(counts.items()))
    print(f"No rule was broken in {steps.total():,} steps.")


if __name__ == "__main__":
    main()
