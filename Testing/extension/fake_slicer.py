"""Just enough of Slicer's executable for tools/desktop_slicer.py. FAKE_FAULT picks a mishap."""

import logging
import os
import runpy
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

NAME = "HolisticConsistency"
FAULT = os.environ.get("FAKE_FAULT")
OWN = Path(sys.argv[0]).parent / "slicer.org"
EXTENSIONS = Path(os.environ.get("FAKE_EXTENSIONS", OWN / "Extensions-1"))
MODULES = EXTENSIONS / NAME / "package/lib/Slicer-5.12/qt-scripted-modules"
LOG = Path(tempfile.gettempdir()) / f"Slicer_{os.getpid()}.log"


def install(archive):
    if FAULT == "refuses" or (EXTENSIONS / NAME).exists():
        return False
    with zipfile.ZipFile(archive) as content:
        content.extractall(EXTENSIONS / NAME)
    return True


def load_extension():
    sys.path.append(str(MODULES))
    sys.modules[NAME] = SimpleNamespace(__file__=str(MODULES / f"{NAME}.py"))
    if FAULT == "shadowed":
        sys.modules["holistic_consistency"] = SimpleNamespace(__file__=__file__)
    if FAULT == "complains":
        logging.error("%s failed to start", NAME)


if FAULT == "ignores the script":
    sys.exit(0)
ENTRY = "[%(levelname)s][Python] %(asctime)s (here) - %(message)s"
logging.basicConfig(filename=LOG, level=logging.INFO, format=ENTRY, datefmt="%d.%m.%Y %H:%M:%S")
logging.error("An error of Slicer's own, at every start")
with (OWN / "Slicer.ini").open("a") as settings:
    settings.write("started=true\n")
if MODULES.exists() and FAULT != "loads nothing":
    load_extension()

manager = SimpleNamespace(
    installExtension=install,
    extensionsInstallPath=lambda: EXTENSIONS,
    extensionInstallPath=lambda name: EXTENSIONS / name,
)
app = SimpleNamespace(
    applicationVersion="5.12.0",
    revision="1",
    slicerUserSettingsFilePath=OWN / "Slicer.ini",
    errorLogModel=lambda: SimpleNamespace(filePath=str(LOG)),
    extensionsManagerModel=lambda: manager,
    exit=lambda code: sys.exit(139 if FAULT == "crashes at the end" else code),
)
sys.modules["slicer"] = SimpleNamespace(app=app)
sys.modules["qt"] = SimpleNamespace(QTimer=SimpleNamespace(singleShot=lambda _, call: call()))
runpy.run_path(sys.argv[sys.argv.index("--python-script") + 1], run_name="__main__")
