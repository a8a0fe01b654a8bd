"""Installs the real engine for the Python that runs this, then uses, damages and repairs it.

    PYTHON Testing/install/real_engine.py [WHEELS]

PYTHON is that of an environment like Slicer's: see docs/installing.md. Without a folder of wheels,
everything comes from pip's own index. It needs about 15 GB in the temporary folder.
"""

import ast
import hashlib
import os
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT / "HolisticConsistency"), str(ROOT / "Testing")]
SCAN = ROOT / "HolisticConsistency/holistic_consistency/demo/scans/colin27_left.nii.gz"


def own_packages():
    files = Path(sysconfig.get_path("purelib")).rglob("*")
    return {
        path: hashlib.sha256(path.read_bytes()).digest()
        for path in files
        if path.is_file() and path.suffix != ".pyc"
    }


def finish(installer, cancel_at=None):
    stage = None
    while installer.needs_polling:
        installer.poll()
        if progress := installer.progress:
            if stage != (stage := (progress.message.split()[0], round(progress.fraction, 1))):
                print(f"  {progress.fraction:.0%} {progress.message}")
            if cancel_at and progress.fraction > cancel_at:
                installer.cancel()
        time.sleep(0.1)
    assert installer.error is None, (installer.error, installer.log)


def score(out, name):
    from holistic_consistency.core.job import Job
    from holistic_consistency.core.settings import ScanInput, Settings
    from holistic_consistency.core.worker_client import WorkerClient
    from holistic_consistency.install.store import engine_environment

    job = Job(ScanInput(name, (SCAN,)), "demo", out, Settings(copy_scans=True))
    worker = WorkerClient(job, out.parent, python=sys.executable, environment=engine_environment())
    while not (worker.done or worker.error):
        worker.poll()
        time.sleep(0.1)
    worker.stop()
    worker.reap(wait=True)
    print(f"Scoring {name}: {worker.error or 'done'}")
    return worker.error


def import_what_slicer_does():
    """All that the panel and the review import from the package, but for what needs Slicer."""
    source = ROOT / "HolisticConsistency"
    for folder in ("HolisticConsistencyLib", "holistic_consistency/review"):
        for file in (source / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                line = ast.unparse(node) if isinstance(node, ast.ImportFrom) else ""
                try:
                    exec(line if line.startswith("from holistic_consistency") else "", {})
                except ModuleNotFoundError as error:
                    if error.name not in ("slicer", "vtk", "vtkmodules"):
                        raise


def read_as_slicer_does(out):
    from holistic_consistency.images.bundled_reading import read_with_bundled
    from holistic_consistency.results.case import Case
    from holistic_consistency.results.scans import ScanFinder

    import_what_slicer_does()
    case = Case.open(out / "cases" / "first")
    assert case.read_mask()[1].shape == ScanFinder().read(case)[1].grid.shape
    assert read_with_bundled(out.parent / "dicom").grid.shape == (6, 12, 14)
    assert "torch" not in sys.modules
    print("This Python's own packages open the result and a DICOM series.")


def write_dicom(folder):
    """With the engine's pydicom, since the tests' writer needs version 3."""
    import subprocess

    from holistic_consistency.install.store import Store

    code = (
        "import sys, pathlib, support.dicom_series as s; s.write_series(pathlib.Path(sys.argv[1]))"
    )
    path = os.pathsep.join([str(Store().current().folder), str(ROOT / "Testing")])
    subprocess.run(
        [sys.executable, "-c", code, folder], env=os.environ | {"PYTHONPATH": path}, check=True
    )


def main(folder, wheels):
    os.environ["HOLISTIC_CONSISTENCY_HOME"] = str(folder / "Zoë's data")
    # As Slicer's launcher does, which puts its packages before all others.
    os.environ["PYTHONPATH"] = sysconfig.get_path("purelib")
    from holistic_consistency.install.installer import Installer
    from holistic_consistency.install.store import Store

    before, out = own_packages(), folder / "results"
    installer, store = Installer(torch_index=""), Store()
    plan = installer.plan(wheels=wheels)
    print(installer.need, plan.description, sep="\n")
    installer.install(plan)
    finish(installer)
    first = store.current()
    size = sum(path.stat().st_size for path in first.folder.rglob("*"))
    print(f"{size / 1e9:.1f} GB", first.versions, installer.probe.found["devices"])
    assert installer.need is None

    print("A cancelled repair")
    installer.install(plan)
    finish(installer, cancel_at=0.7)
    assert [path for path in store.folder.iterdir() if path.is_dir()] == [first.folder]
    assert score(out, "first") is None
    write_dicom(folder / "dicom")
    read_as_slicer_does(out)

    next((first.folder / "torch" / "lib").glob("*torch_cpu.*")).unlink()
    assert "Repair the engine" in score(out, "damaged")
    installer.check()
    finish(installer)
    print(*installer.probe.problems)
    assert not installer.probe.works
    installer.install(plan)
    finish(installer)
    assert not first.folder.exists()
    assert score(out, "repaired") is None

    assert own_packages() == before
    print(f"All {len(before)} files of this Python's own packages are unchanged.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]) if sys.argv[1:] else None)
