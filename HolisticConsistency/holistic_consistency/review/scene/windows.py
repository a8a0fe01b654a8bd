"""Window presets on a scan's display."""

import slicer

from holistic_consistency.core.errors import InputError
from holistic_consistency.review.guidance import WINDOW_PRESETS


def apply_window(scan: slicer.vtkMRMLScalarVolumeNode, name: str) -> None:
    preset = next((preset for preset in WINDOW_PRESETS if preset.name == name), None)
    if preset is None:
        names = ", ".join(preset.name for preset in WINDOW_PRESETS)
        raise InputError(f"The window must be one of {names}, not {name!r}.")
    scan.CreateDefaultDisplayNodes()
    display = scan.GetDisplayNode()
    display.SetAutoWindowLevel(preset.width is None)
    if preset.width is not None:
        display.SetWindowLevel(preset.width, preset.level)


def window_of(scan: slicer.vtkMRMLScalarVolumeNode | None) -> str | None:
    display = scan.GetDisplayNode() if scan else None
    if display is None:
        return None
    automatic = display.GetAutoWindowLevel()
    now = (None, None) if automatic else (display.GetWindow(), display.GetLevel())
    return next((one.name for one in WINDOW_PRESETS if (one.width, one.level) == now), None)
