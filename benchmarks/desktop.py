"""How long reviewing a CT of 512 x 512 x 300 takes in desktop Slicer, and what holds it up.

    python benchmarks/desktop.py SLICER CT LABELS [--keep DIR]

CT is a scan, as a file or a DICOM folder, and LABELS its many-organ label map. large_case.py makes
the cases from them, and desktop_steps.py works the panel.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from large_case import write_large_cases

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from desktop_slicer import installed_in

CASES = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("slicer", "ct", "labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the cases for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        cases = (arguments.keep or Path(temporary, "cases")).absolute()
        if not cases.exists():
            write_large_cases(arguments.ct, arguments.labels, cases, CASES)
        with installed_in(arguments.slicer) as slicer:
            slicer.run(Path(__file__).with_name("desktop_steps.py"), cases, seconds=600)


if __name__ == "__main__":
    main()
