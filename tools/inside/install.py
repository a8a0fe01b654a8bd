"""In Slicer: what "Install from file" does. The arguments are the archive and the twin's folder."""

import sys
from pathlib import Path

import slicer

archive, twin = sys.argv[1:]
manager = slicer.app.extensionsManagerModel()
for place in (manager.extensionsInstallPath(), slicer.app.slicerUserSettingsFilePath):
    if not Path(place).resolve().is_relative_to(twin):
        sys.exit(f"This Slicer would write to {place}, which is the user's. Nothing was installed.")
manager.interactive = False
if not manager.installExtension(archive):
    sys.exit(f"Slicer {slicer.app.applicationVersion} refused the archive.")
