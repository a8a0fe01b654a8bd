"""What stands in for report.html where it can't be rebuilt: Slicer lacks the libraries."""

from pathlib import Path

from holistic_consistency.core.files import atomic_write

REPORT = "report.html"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Report out of date</title>
<p>This folder's estimates have changed since its report was written. For a new one, run
<code>holistic-consistency estimate FOLDER --calibration FILE</code> with the file that you applied.
</html>
"""


def withdraw_report(folder: Path) -> None:
    """So that it shows no suggestion that the cases no longer hold."""
    if (folder / REPORT).exists():
        with atomic_write(folder / REPORT) as temporary:
            temporary.write_text(_PAGE, encoding="utf-8")
