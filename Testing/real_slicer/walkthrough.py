"""A new user's first hour, in a desktop Slicer. It ends by taking the README's picture.

python Testing/real_slicer/walkthrough.py SLICER RESULTS --case NAME [--finding N] [--picture FILE]

It installs the archive and sets up the real engine, which downloads gigabytes. It then scores,
corrects and accepts the demo scan, restarts Slicer, and reviews a copy of the folder RESULTS.
"""

import argparse
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from desktop_slicer import installed_in  # noqa: E402
from slicer_log import our_errors  # noqa: E402

STEPS = Path(__file__).with_name("walkthrough_steps.py")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slicer", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--case", required=True)
    parser.add_argument("--finding", type=int, default=1, help="the number of the finding")
    parser.add_argument("--picture", type=Path, default=ROOT / "Resources/Screenshots/panel.png")
    given = parser.parse_args()
    with installed_in(given.slicer) as slicer:
        results = shutil.copytree(given.results, slicer.folder / "results")
        for step, *words in (
            ("score_the_demo",),
            ("reopen_and_review", results, given.case, given.finding, given.picture.resolve()),
        ):
            slicer.run(STEPS, step, slicer.folder, *words)
            if errors := our_errors(slicer.log):
                sys.exit("\n".join([f"Errors in Slicer's log of {step}:", *errors]))


if __name__ == "__main__":
    main()
