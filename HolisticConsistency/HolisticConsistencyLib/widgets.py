"""Small parts that the sections share. They take their colours from the theme."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import ctk
import qt

ERROR = (213, 62, 50)
WARNING = (230, 159, 0)
INFORMATION = (66, 140, 210)


def plain_label(text: str = "", *, scale: float = 1.0, bold: bool = False) -> qt.QLabel:
    """A wrapping label that never takes a name or a path for HTML, nor widens the dock."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    label.setText(text)
    if scale != 1 or bold:
        font = label.font
        font.setPointSizeF(font.pointSizeF() * scale)
        font.setBold(bold)
        label.setFont(font)
    return label


def show_text(label: qt.QLabel, text: str | None) -> None:
    """A label with nothing to say takes no room."""
    label.setText(text or "")
    label.setVisible(bool(text))


def notice(color: tuple[int, int, int]) -> qt.QLabel:
    """A message that can be selected and copied. Its tint is sheer, so it suits any theme."""
    label = plain_label()
    label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    rgb = ", ".join(map(str, color))
    label.setStyleSheet(
        f"QLabel {{ background: rgba({rgb}, 40); border-left: 3px solid rgb({rgb}); "
        "padding: 6px; }"
    )
    label.setVisible(False)
    return label


def button(text: str, tip: str) -> qt.QPushButton:
    widget = qt.QPushButton(text)
    widget.setToolTip(tip)
    return widget


def choice_box() -> qt.QComboBox:
    """A long item never widens the dock."""
    box = qt.QComboBox()
    box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(4)
    box.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
    return box


def path_edit(filters: int) -> ctk.ctkPathLineEdit:
    edit = ctk.ctkPathLineEdit()
    edit.filters = filters
    edit.showHistoryButton = False
    # Otherwise a long path widens the dock.
    edit.sizeAdjustPolicy = ctk.ctkPathLineEdit.AdjustToMinimumContentsLength
    return edit


def swatch(color: str) -> qt.QIcon:
    pixmap = qt.QPixmap(12, 12)
    pixmap.fill(qt.QColor(color))
    return qt.QIcon(pixmap)


def row(*widgets: qt.QWidget | None) -> qt.QWidget:
    """Widgets side by side. None is a gap that takes the spare room."""
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        if widget is None:
            layout.addStretch(1)
        else:
            layout.addWidget(widget)
    return holder


def form(*rows: tuple[str, qt.QWidget, str]) -> qt.QWidget:
    """Each row is a caption, a field and its tooltip."""
    holder = qt.QWidget()
    layout = qt.QFormLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    for caption, field, tip in rows:
        field.setToolTip(tip)
        layout.addRow(caption, field)
    return holder


@contextmanager
def silenced(widget: qt.QWidget) -> Iterator[None]:
    """For showing the workbench's state without reporting it back as the user's choice."""
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)
