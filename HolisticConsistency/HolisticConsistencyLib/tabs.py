"""Sections under tabs."""

import qt

from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import column


class Tabs:
    """Only as tall as the page on show. Qt alone would make room for the tallest."""

    def __init__(self, pages: dict[str, list[Section]]) -> None:
        self.widget = qt.QTabWidget()
        self._bodies = []
        for title, sections in pages.items():
            body = column(*(section.widget for section in sections))
            page = qt.QWidget()
            layout = qt.QVBoxLayout(page)
            layout.setContentsMargins(2, 6, 2, 0)
            layout.setSpacing(0)
            layout.addWidget(body)
            layout.addStretch(1)
            self.widget.addTab(page, title)
            self._bodies.append(body)
        self.widget.currentChanged.connect(lambda: self._hide_other_pages())
        self._hide_other_pages()

    def _hide_other_pages(self) -> None:
        for index, body in enumerate(self._bodies):
            body.setVisible(index == self.widget.currentIndex)
