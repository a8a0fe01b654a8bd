"""Makes the README's picture: python Testing/panel/screenshot.py [--dark] [--out FILE]

The panel is the real one, behind the stand-in. The slice views are rendered by slicer-core.
The scan is a demo scan with a simulated ghost, scored by the real worker with the demo model.
"""

import argparse
import sys
import tempfile
from pathlib import Path

# So that the tests' helpers import as they do under pytest.
sys.path.insert(0, str(Path(__file__).parents[1]))

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from holistic_consistency.demo.cohort import write_demo_scans
from panel.user import User
from standin.desktop import DOCK_WIDTH, Desktop
from support.scenes import Stage

PICTURE = Path(__file__).parents[2] / "Resources" / "Screenshots" / "panel.png"
SCAN = "colin27_left_simulated_ghost"
SIZE = (1500, 950)
# Each view's name, orientation and colour in Slicer, and its left, top, width and height.
VIEWS = (
    ("Yellow", "Sagittal", "#edd54c", (452, 0, 1048, 540)),
    ("Red", "Axial", "#f34a33", (452, 542, 523, 408)),
    ("Green", "Coronal", "#6eb04b", (977, 542, 523, 408)),
)
BAR_HEIGHT = 22
ZOOM = 1.45


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dark", action="store_true", help="use a dark theme")
    parser.add_argument("--scan", default=SCAN, help="the name of one of the demo's scans")
    parser.add_argument("--out", type=Path, default=PICTURE)
    options = parser.parse_args()
    stage = Stage()
    with tempfile.TemporaryDirectory() as home, Desktop(stage.scene, Path(home)) as desktop:
        if options.dark:
            QtWidgets.QApplication.setPalette(dark_palette())
        views = [
            stage.add_view(name, orientation, (width, height - BAR_HEIGHT))
            for name, orientation, _, (_, _, width, height) in VIEWS
        ]
        user = User(desktop)
        review(user, Path(home), options.scan)
        picture = compose(desktop, views)
    stage.close()
    if not picture.save(str(options.out)):
        sys.exit(f"{options.out} could not be written.")


def review(user, home, scan):
    [path] = [path for path in write_demo_scans(home) if path.name == f"{scan}.nii.gz"]
    volume = slicer.util.loadVolume(str(path), {"name": scan})
    user.run()
    for member in user.workbench.result.members:
        if member.kind == "model":
            user.click(user.panel.members.switches[member.id])
    user.click_row(0)
    # As a reader would: a darker window, and no second legend beside the panel's.
    low, high = volume.GetImageData().GetScalarRange()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(low + 0.35 * (high - low), 1.12 * high)
    for legend in user.nodes("vtkMRMLColorLegendDisplayNode"):
        legend.SetVisibility(False)


def compose(desktop, views):
    desktop.dock.resize(DOCK_WIDTH, SIZE[1])
    desktop.process_events()
    picture = QtGui.QImage(*SIZE, QtGui.QImage.Format_RGB32)
    picture.fill(desktop.dock.palette().window().color())
    painter = QtGui.QPainter(picture)
    painter.drawPixmap(0, 0, desktop.dock.grab())
    painter.setPen("black")
    for view, (_, orientation, color, (left, top, width, _)) in zip(views, VIEWS, strict=True):
        bar = QtCore.QRect(left, top, width, BAR_HEIGHT)
        painter.fillRect(bar, color)
        painter.drawText(bar.adjusted(8, 0, 0, 0), QtCore.Qt.AlignVCenter, orientation)
        painter.drawImage(left, top + BAR_HEIGHT, rendered(view))
    painter.end()
    return picture


def rendered(view):
    view.fit()
    width, height, depth = view.node.GetFieldOfView()
    view.node.SetFieldOfView(width / ZOOM, height / ZOOM, depth)
    pixels = view.render()
    return QtGui.QImage(
        pixels.data, *view.size, pixels.strides[0], QtGui.QImage.Format_RGB888
    ).copy()


def dark_palette():
    palette = QtGui.QPalette(QtGui.QColor("#424242"), QtGui.QColor("#323232"))
    palette.setColor(QtGui.QPalette.Base, "#1e1e1e")
    palette.setColor(QtGui.QPalette.PlaceholderText, "#a0a0a0")
    return palette


if __name__ == "__main__":
    main()
