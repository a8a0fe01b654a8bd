"""Choices that are remembered from one start of Slicer to the next."""

import ctk
import qt

from HolisticConsistencyLib.widgets import on_path_change

_GROUP = "HolisticConsistency"


def remember_path(key: str, edit: ctk.ctkPathLineEdit, default: str = "") -> None:
    """Fill the field from Slicer's settings now, and store each change."""
    edit.currentPath = stored(key) or default
    on_path_change(edit, lambda: store(key, edit.currentPath))


def remember_choice(key: str, box: qt.QComboBox) -> None:
    """Each item's data, a string, is what is stored."""
    box.setCurrentIndex(max(box.findData(stored(key)), 0))
    box.connect("currentIndexChanged(int)", lambda index: store(key, box.itemData(index)))


def stored(key: str) -> str:
    """Empty if nothing is."""
    return str(qt.QSettings().value(f"{_GROUP}/{key}") or "")


def store(key: str, value: str) -> None:
    """In Slicer's own settings, under the module's name."""
    qt.QSettings().setValue(f"{_GROUP}/{key}", value)
