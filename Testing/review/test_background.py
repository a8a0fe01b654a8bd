import subprocess
import sys

from support.results import write_result

READ_A_CASE = """
import sys, threading
from pathlib import Path
from holistic_consistency.results.case import Case
from holistic_consistency.results.checking import ensure_findings
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.review import background
from holistic_consistency.review.live_case import LiveCase

importers = set()

def note(event, arguments):
    if event == "import" and arguments[0].split(".")[0] in ("scipy", "SimpleITK", "pydicom"):
        importers.add(threading.get_ident())

def label():
    from scipy.sparse.csgraph import connected_components
    from scipy import ndimage

sys.addaudithook(note)
case = Case.open(Path(sys.argv[1]))
jobs = [background.start(ScanFinder().read, case), background.start(label)]
for job in [*jobs, background.start(LiveCase.open, case)]:
    background.result_of(job)
print(len(importers))
"""


def test_only_one_thread_imports_the_large_libraries(tmp_path):
    command = [sys.executable, "-c", READ_A_CASE, write_result(tmp_path).folder]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "1\n"
