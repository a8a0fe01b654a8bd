"""The scan's window, and the models side by side."""

import qt
import slicer

from holistic_consistency.review.guidance import WINDOW_PRESETS, SideBySide
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import Choice, form


class ViewSection(Section):
    def __init__(self, workbench: Workbench, guide: Guide) -> None:
        super().__init__(workbench)
        self._guide = guide
        guide.on_views_made = _finish_views
        self.window = Choice(lambda name: self.attempt(self._set_window, name))
        self.side_by_side = qt.QCheckBox("Models side by side")
        self.side_by_side.clicked.connect(self.handler(self._switch_layout))
        self.add(
            form(
                ("Window:", self.window.widget, "The scan's brightness and contrast."),
                ("Layout:", self.side_by_side, "One linked view for each model."),
            )
        )

    def refresh(self) -> None:
        window = self._guide.window
        presets = {preset.name: preset.name for preset in WINDOW_PRESETS}
        self.window.show(presets if window else {None: "Your own", **presets}, window)
        self.side_by_side.setChecked(self._guide.side_by_side is not None)

    def _set_window(self, name: str | None) -> None:
        if name is not None:
            self._guide.set_window(name)

    def _switch_layout(self) -> None:
        self._guide.set_side_by_side(self.side_by_side.checked)


def _finish_views(layout: SideBySide) -> None:
    # A new view's slider has queued a move to offset 0, which would undo ours.
    qt.QApplication.sendPostedEvents(None, qt.QEvent.MetaCall)
    manager = slicer.app.layoutManager()
    for view in layout.views if manager else ():
        if widget := manager.sliceWidget(view.tag):
            # Slicer reserves room for two letters.
            label = widget.findChild(qt.QLabel, "ViewLabel")
            label.setMinimumWidth(label.sizeHint.width())
