"""The archives, against the steps that docs/packaging.md lists for Slicer's installer."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import slicer

from extension import cmake_lists
from holistic_consistency.core.version import VERSION

ROOT = Path(__file__).parents[2]
NAME = "HolisticConsistency"

# The editable install would otherwise stand in for the unpacked copy.
SELF_TEST = """
import sys
from pathlib import Path

modules, root, home = map(Path, sys.argv[1:])
sys.path[:0] = [str(modules), str(root / "Testing")]
from standin.desktop import Desktop
from support.scenes import Stage

stage = Stage()
with Desktop(stage.scene, home, main_window=False, module_folder=modules) as desktop:
    desktop.open_module()
    desktop.python_module.HolisticConsistencyTest().runTest()
"""


def build(*options):
    """With -S, no installed package can be imported."""
    command = [sys.executable, "-S", ROOT / "tools" / "extension_archive.py", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    out = tmp_path_factory.mktemp("archives")
    done = build("--out", out, "--slicer", "5.14.1:r40000")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == sorted(map(str, out.iterdir()))
    names = ("windows-linux.zip", "macos.tar.gz")
    return [out / f"{NAME}-{VERSION}-{name}" for name in names]


def unpack(archive, folder):
    """By Slicer's own libarchive. Returns the folder around everything."""
    listed = []
    assert slicer.vtkArchive.ListArchive(str(archive), listed)
    assert next(name for name in listed if name.endswith(".s4ext")).endswith(f"/{NAME}.s4ext")
    if archive.suffix == ".zip":
        assert slicer.vtkArchive.UnZip(str(archive), str(folder))
    else:
        # Slicer's function for these is not offered to Python.
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    [top] = folder.iterdir()
    assert all(name.startswith(f"{top.name}/") for name in listed)
    return top


def check_installed(extension, version):
    text = (extension / f"share/Slicer-{version}/{NAME}.s4ext").read_text("ascii")
    described = dict(line.split(" ", 1) for line in text.splitlines())
    assert (described["category"], described["depends"]) == ("Segmentation", "NA")
    assert described["scmrevision"] == VERSION
    assert "no ground truth" in described["description"]
    assert "Apache" in (extension / f"share/Slicer-{version}/{NAME}/LICENSE").read_text()
    modules = extension / f"lib/Slicer-{version}/qt-scripted-modules"
    found = {p.relative_to(modules).as_posix(): p for p in modules.rglob("*") if p.is_file()}
    assert set(found) == {name for names in cmake_lists.listed().values() for name in names}
    for name, path in found.items():
        assert path.read_bytes() == (cmake_lists.MODULE_FOLDER / name).read_bytes()


def test_one_archive_serves_each_version_on_windows_and_linux(archives, tmp_path):
    top = unpack(archives[0], tmp_path)
    for version in ("5.10", "5.12", "5.14"):
        check_installed(top, version)


def test_the_other_serves_each_revision_on_macos(archives, tmp_path):
    top = unpack(archives[1], tmp_path)
    for version, revision in (("5.10", 34045), ("5.12", 34627), ("5.12", 34645), ("5.14", 40000)):
        check_installed(top / f"Slicer.app/Contents/Extensions-{revision}/{NAME}", version)


def test_unpacking_stays_within_the_path_length_of_windows(archives):
    slicer_home = f"C:/Users/{'u' * 20}/AppData/Local/slicer.org/3D Slicer 5.12.3"
    with zipfile.ZipFile(archives[0]) as archive:
        longest = max(archive.namelist(), key=len)
    assert len(f"{slicer_home}/slicer.org/Extensions-34627/{NAME}/{longest}") < 260


def test_the_self_test_passes_from_the_unpacked_copy(archives, tmp_path):
    (tmp_path / "é x").mkdir()
    modules = unpack(archives[0], tmp_path / "é x") / "lib/Slicer-5.12/qt-scripted-modules"
    # Only the worker scores, so this shows whose code it ran.
    with (modules / "holistic_consistency/engine/scorer.py").open("a") as file:
        file.write("\nPath(__file__).with_name('ran').touch()\n")
    command = [sys.executable, "-c", SELF_TEST, modules, ROOT, tmp_path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (modules / "holistic_consistency/engine/ran").exists()


def test_bad_options_are_explained(tmp_path):
    taken = shutil.copy(ROOT / "LICENSE", tmp_path)
    for options, message in ((("--slicer", "5.12"), "5.12.3:34627"), (("--out", taken), taken)):
        done = build(*options)
        assert done.returncode
        assert message in done.stderr
        assert "Traceback" not in done.stderr


def test_the_catalog_entry_and_the_citation_agree_with_the_project():
    entry = json.loads((ROOT / "Resources" / f"{NAME}.json").read_text())
    module = (cmake_lists.MODULE_FOLDER / f"{NAME}.py").read_text()
    assert f'categories = ["{entry["category"]}"]' in module
    citation = (ROOT / "CITATION.cff").read_text("utf-8")
    assert re.findall(r"^version: (.*)", citation, re.MULTILINE) == [VERSION]
