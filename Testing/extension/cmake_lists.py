"""The files that ship in the extension. Run this to write them into the module's CMakeLists.txt."""

import re
from pathlib import Path

MODULE_FOLDER = Path(__file__).parents[2] / "HolisticConsistency"
CMAKE_FILE = MODULE_FOLDER / "CMakeLists.txt"
SCRIPTS = "MODULE_PYTHON_SCRIPTS"
RESOURCES = "MODULE_PYTHON_RESOURCES"
_SHIPPED_FOLDERS = ("HolisticConsistencyLib", "Resources", "holistic_consistency")


def on_disk():
    """Slicer's build appends ".py" to any other script, so data files must be resources."""
    paths = [path for name in _SHIPPED_FOLDERS for path in (MODULE_FOLDER / name).rglob("*")]
    files = [path.relative_to(MODULE_FOLDER) for path in paths if path.is_file()]
    names = sorted(file.as_posix() for file in files if not _is_litter(file))
    return {
        SCRIPTS: ["HolisticConsistency.py", *(name for name in names if name.endswith(".py"))],
        RESOURCES: [name for name in names if not name.endswith(".py")],
    }


def listed():
    text = CMAKE_FILE.read_text(encoding="utf-8")
    return {name: _block(name).search(text)[1].split() for name in (SCRIPTS, RESOURCES)}


def rewrite():
    text = CMAKE_FILE.read_text(encoding="utf-8")
    for name, files in on_disk().items():
        lines = "".join(f"  {file}\n" for file in files)
        text = _block(name).sub(f"set({name}\n{lines}  )", text)
    CMAKE_FILE.write_text(text, encoding="utf-8", newline="\n")


def _block(name):
    return re.compile(rf"set\({name}\n([^)]*)\)")


def _is_litter(file):
    return any(part == "__pycache__" or part.startswith(".") for part in file.parts)


if __name__ == "__main__":
    rewrite()
