"""Makes the README's picture: python Testing/panel/screenshot.py [--dark] [--out FILE]

The panel is the real one, behind the stand-in. The slice views are rendered by slicer-core.
The scan is a demo scan with simulated noise, scored by the real worker with the demo model.
"""

import argparse
import sys
import tempfile
from pathlib import Path

# In place of this file's folder, so that the tests' helpers import as they do under pytest.
sys.path[0] = str(Path(__file__).parents[1])

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from holistic_consistency.demo.cohort import write_demo_scans
from panel.user import User
from standin.desktop import DOCK_WIDTH, Desktop
from support.scenes import Stage

PICTURE = Path(__file__).parents[2] / "Resources" / "Screenshots" / "panel.png"
SCAN = "colin27_left_simulated_noise"
SIZE = (1500, 1000)
# Each view's name, orientation and colour in Slicer, and its left, top, width and height.
VIEWS = (
    ("Yellow", "Sagittal", "#edd54c", (452, 0, 1048, 560)),
    ("Red", "Axial", "#f34a33", (452, 562, 523, 438)),
    ("Green", "Coronal", "#6eb04b", (977, 562, 523, 438)),
)
BAR_HEIGHT = 22


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dark", action="store_true", help="use a dark theme")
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
        review(user, Path(home))
        picture = compose(desktop, views)
    stage.close()
    if not picture.save(str(options.out)):
        sys.exit(f"{options.out} could not be written.")


def review(user, home):
    [path] = [path for path in write_demo_scans(home) if path.name.startswith(SCAN)]
    slicer.util.loadVolume(str(path), {"name": SCAN})
    user.run()
    for member in user.workbench.result.members:
        if member.kind == "model":
            user.click(user.panel.members.switches[member.id])
    user.click_row(0)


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
