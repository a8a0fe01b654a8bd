"""What CMake ships is all that the module needs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from extension import cmake_lists

TESTING = Path(__file__).parents[1]

# The editable install would otherwise supply any file that the copy lacks.
OPEN_THE_COPY = """
import importlib, json, sys
from pathlib import Path

copy, testing, home = map(Path, sys.argv[1:])
sys.path[:0] = [str(copy), str(testing)]
from standin.desktop import Desktop
from support.scenes import Stage

def ours():
    return {n: m.__file__ for n, m in sys.modules.items() if n.lower().startswith("holistic")}

stage = Stage()
with Desktop(stage.scene, home, module_folder=copy) as desktop:
    desktop.open_module().panel.inputs.load_demo.click()
    loaded = sorted(sys.modules)
    for file in sorted(copy.glob("*/**/*.py")):
        parts = file.relative_to(copy).with_suffix("").parts
        if parts[-1] not in ("__init__", "__main__"):
            importlib.import_module(".".join(parts))
    files = ours()
(home / "seen.json").write_text(json.dumps({"loaded": loaded, "files": files}))
"""


@pytest.fixture(scope="module")
def opened_copy(tmp_path_factory):
    """The listed files alone, opened in a new process."""
    home = tmp_path_factory.mktemp("installed")
    copy = home / "qt-scripted-modules"
    for files in cmake_lists.listed().values():
        for file in files:
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(cmake_lists.MODULE_FOLDER / file, copy / file)
    command = [sys.executable, "-c", OPEN_THE_COPY, copy, TESTING, home]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return copy, json.loads((home / "seen.json").read_text())


def test_the_lists_match_the_disk():
    assert cmake_lists.listed() == cmake_lists.on_disk(), (
        "Run: python Testing/extension/cmake_lists.py"
    )


def test_the_module_file_stands_alone():
    """Slicer runs every .py in a module's folder as a module."""
    assert [file.name for file in cmake_lists.MODULE_FOLDER.glob("*.py")] == [
        "HolisticConsistency.py"
    ]


def test_everything_imports_from_the_listed_files(opened_copy):
    copy, seen = opened_copy
    assert "holistic_consistency.engine.scorer" in seen["files"]
    assert [file for file in seen["files"].values() if not Path(file).is_relative_to(copy)] == []


def test_opening_the_module_needs_only_what_slicer_bundles(opened_copy):
    loaded = set(opened_copy[1]["loaded"])
    assert "HolisticConsistencyLib.panel" in loaded
    unbundled = {"torch", "nibabel", "matplotlib", "safetensors", "typer", "rich", "jinja2"}
    assert loaded & unbundled == set()
