"""Makes the README's picture: python Testing/panel/screenshot.py [--dark] [--out FILE]

The panel is the real one, behind the stand-in. The slice views are rendered by slicer-core.
The folder holds the demo's scans, most with a simulated fault, scored with the demo model.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

# So that the tests' helpers import as they do under pytest.
sys.path.insert(0, str(Path(__file__).parents[1]))

from PySide6 import QtCore, QtGui, QtWidgets

import holistic_consistency
from holistic_consistency.demo.cohort import write_demo_scans
from panel.user import User
from standin.desktop import DOCK_WIDTH, Desktop
from support.scenes import Stage

PICTURE = Path(__file__).parents[2] / "Resources" / "Screenshots" / "panel.png"
SCAN = "colin27_right"
SIZE = (1500, 950)
# Each view's name, orientation and colour in Slicer, and its left, top, width and height.
VIEWS = (
    ("Yellow", "Sagittal", "#edd54c", (452, 0, 1048, 540)),
    ("Red", "Axial", "#f34a33", (452, 542, 523, 408)),
    ("Green", "Coronal", "#6eb04b", (977, 542, 523, 408)),
)
BAR_HEIGHT = 22
ZOOM = 1.05


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dark", action="store_true", help="use a dark theme")
    parser.add_argument("--scan", default=SCAN, help="the name of one of the demo's scans")
    parser.add_argument("--spot", type=int, default=1, help="the number of the hot spot")
    parser.add_argument("--results", type=Path, help="a copy of this folder saves the scoring")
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
        desktop.on_reset_views = lambda: [view.fit() for view in views]
        review(user, results(Path(home), options.results), options.scan, options.spot)
        picture = compose(desktop, views)
    stage.close()
    if not picture.save(str(options.out)):
        sys.exit(f"{options.out} could not be written.")


def results(home, scored):
    if scored:
        return shutil.copytree(scored, home / "results")
    scans = write_demo_scans(home / "scans")
    holistic_consistency.score(scans, model="demo", out=home / "results")
    return home / "results"


def review(user, folder, scan, spot):
    """The worst case is rejected, and then `scan` is opened."""
    with contextlib.chdir(folder.parent):
        user.open_folder(folder.name, "Reviewer 1")
    user.click(user.panel.decision.reject)
    user.click_case(scan)
    user.wait_until(lambda: not user.guide.loading)
    for _ in range(spot):
        user.click(user.panel.hot_spots.next)
    user.click(user.panel.hot_spots.next_version)
    user.turn_to(user.panel.heatmap.legend)
    volume = user.workbench.volume_node
    # As a reader would: a darker window, and no second legend beside the panel's.
    low, high = volume.GetImageData().GetScalarRange()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(low + 0.25 * (high - low), 1.08 * high)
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
