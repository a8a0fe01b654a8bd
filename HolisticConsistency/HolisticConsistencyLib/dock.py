"""Slicer's module panel, which puts ours in a scroll area."""

import qt

# Enough of a long widget to work in it.
_IN_SIGHT_PIXELS = 250


class Dock:
    def __init__(self, panel: qt.QWidget) -> None:
        self._panel = panel
        self._wanted: tuple[qt.QWidget, qt.QWidget] | None = None

    def scroll_to_top(self) -> None:
        self._wanted = None
        if (area := self._area) is not None:
            area.verticalScrollBar().setValue(0)

    def reveal(self, widget: qt.QWidget, *, under: qt.QWidget) -> None:
        """If it is out of sight once Qt has laid it out, scroll until `under` is at the top."""
        self._wanted = widget, under

    def tick(self) -> None:
        # Once a module has been left, Slicer goes by the height that it had on its return.
        panel, area, corner = self._panel, self._area, qt.QPoint(0, 0)
        panel.setMinimumHeight(needed := max(0, panel.heightForWidth(panel.width)))
        if area is None or self._wanted is None or panel.height < needed:
            return
        (widget, under), self._wanted = self._wanted, None
        if widget.mapTo(area.viewport(), corner).y() + _IN_SIGHT_PIXELS > area.viewport().height:
            area.verticalScrollBar().setValue(under.mapTo(area.widget(), corner).y())

    @property
    def _area(self) -> qt.QScrollArea | None:
        widget = self._panel
        while widget is not None and not widget.inherits("QScrollArea"):
            widget = widget.parentWidget()
        return widget
