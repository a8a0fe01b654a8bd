"""The review's keys, as shortcuts of Slicer's main window."""

from collections.abc import Callable, Mapping

import qt
import slicer

from holistic_consistency.review.keys import KEYS, Action
from HolisticConsistencyLib.widgets import is_typing


class Keys:
    """Each key presses a button. They exist only between `install` and `uninstall`."""

    def __init__(
        self, buttons: Mapping[Action, qt.QAbstractButton], before: Callable[[Action], bool]
    ) -> None:
        """`before` prepares for an action, and says whether it applies now."""
        self._buttons = buttons
        self._before = before
        self._shortcuts: list[qt.QShortcut] = []
        for action, widget in buttons.items():
            # Slicer has made a paragraph of the tooltip.
            widget.setToolTip(f"{widget.toolTip}<p>Key: {KEYS[action].sequence}</p>")

    def install(self) -> None:
        """Once, however often it is called. With no main window it does nothing."""
        window = slicer.util.mainWindow()
        if window is None or self._shortcuts:
            return
        for action in self._buttons:
            shortcut = qt.QShortcut(qt.QKeySequence(KEYS[action].sequence), window)
            # A key that is held down must not accept case after case.
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(lambda *_, action=action: self._press(action))
            self._shortcuts.append(shortcut)

    def uninstall(self) -> None:
        """The keys are free at once for other modules."""
        while self._shortcuts:
            shortcut = self._shortcuts.pop()
            shortcut.setEnabled(False)
            shortcut.deleteLater()

    def _press(self, action: Action) -> None:
        if not is_typing() and self._before(action):
            self._buttons[action].click()


def with_key(title: str, action: Action) -> str:
    """Such as "Next case (N)"."""
    return f"{title} ({KEYS[action].sequence})"
