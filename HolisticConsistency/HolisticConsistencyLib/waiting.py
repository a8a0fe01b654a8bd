"""What the user sees while another process works, and if it fails."""

from collections.abc import Callable

import qt

from holistic_consistency.core.progress import ProgressState
from HolisticConsistencyLib.widgets import (
    ERROR,
    button,
    column,
    notice,
    plain_label,
    row,
    show_text,
)

_POLL_MILLISECONDS = 100


class TaskProgress:
    """A bar, the present step and Cancel, with the timer that calls `poll`."""

    def __init__(self, cancel_tip: str, poll: Callable[[], None]) -> None:
        self.bar, self.step = qt.QProgressBar(), plain_label()
        self.cancel = button("Cancel", cancel_tip)
        self.widget = column(row(self.bar, self.cancel), self.step)
        self.widget.setVisible(False)
        self._timer = qt.QTimer(self.widget)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(poll)

    def show(self, progress: ProgressState | None, *, polling: bool) -> None:
        """Polling can outlast the progress, while a stopped process goes."""
        self.widget.setVisible(progress is not None)
        if progress is not None:
            # With no range the bar moves to and fro, and does not look stuck.
            self.bar.setRange(0, 100 if progress.fraction else 0)
            self.bar.setValue(round(100 * progress.fraction))
            self.step.setText(progress.message)
        if not polling:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()

    def close(self) -> None:
        """Stop the timer, but not the process."""
        self._timer.stop()


class Failure:
    """An error, with `help` under it, and its log for those who ask."""

    def __init__(self, *help: qt.QWidget) -> None:
        self.message = notice(ERROR)
        self.show_log = qt.QCheckBox("Show technical details")
        self.show_log.setToolTip("What the other process printed. It can name files and folders.")
        self.log = qt.QPlainTextEdit()
        self.log.setReadOnly(True)
        self.widget = column(self.message, *help, self.show_log, self.log)
        self.show_log.clicked.connect(lambda: self._show_log())
        self.show(None)

    def show(self, error: str | None, log: str = "") -> None:
        """With no error it takes no room."""
        self.widget.setVisible(bool(error))
        show_text(self.message, error)
        log = log if error else ""
        if self.log.plainText != log:
            self.log.setPlainText(log)
        self._show_log()

    def _show_log(self) -> None:
        has_log = bool(self.log.plainText)
        self.show_log.setVisible(has_log)
        self.log.setVisible(has_log and self.show_log.checked)
