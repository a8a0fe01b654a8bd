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

def note(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

def read(case):
    ScanFinder().read(case)
    return LiveCase.open(ensure_findings(case, None)).agreement()

sys.addaudithook(note)
background.result_of(background.start(read, Case.open(Path(sys.argv[1]))))
"""


def test_no_thread_imports_a_large_library(tmp_path):
    command = [sys.executable, "-c", READ_A_CASE, write_result(tmp_path, findings=None).folder]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[0] for name in imported} & {"scipy", "SimpleITK", "pydicom"} == set()
