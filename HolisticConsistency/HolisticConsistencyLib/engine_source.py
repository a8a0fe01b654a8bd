"""Where the engine is to come from, and what that will mean."""

import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import ctk
import qt

from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.install import builds
from holistic_consistency.install.installer import GuidedInstall
from holistic_consistency.install.plan import Plan
from holistic_consistency.install.probing import is_intel_mac
from HolisticConsistencyLib.widgets import (
    button,
    choice_box,
    column,
    form,
    on_path_change,
    path_edit,
    plain_label,
    python_edit,
    row,
)

DOWNLOAD, WHEELS, PYTHON = "download", "wheels", "python"
_TITLES = {
    DOWNLOAD: "The internet",
    WHEELS: "A folder of wheels (offline)",
    PYTHON: "A Python that has PyTorch",
}
_ACTIONS = {DOWNLOAD: "Download and set up", WHEELS: "Set up", PYTHON: "Check and use it"}
_ABOUT_WHEELS = (
    "Wheels are Python's package files. To get them, run the download commands on a computer that "
    "has internet, Python and the same system as this one. Then bring the folder here, and choose "
    "it above."
)
_ABOUT_PYTHON = (
    "Choose the program itself, such as bin/python or Scripts\\python.exe in a virtual "
    "environment. It must be Python 3.11 or later. Nothing is installed: the check names any "
    "package that it lacks."
)
_ON_A_MAC = (
    "This Mac has an Intel processor, and PyTorch's current releases need Apple silicon and a "
    "native (arm64) Python. Score on another computer and review the results here, or choose a "
    "Python for which you have built PyTorch."
)


class EngineSource:
    """`plan` is what `description` tells of, so nothing is installed that the user has not read."""

    def __init__(self, assistant: GuidedInstall) -> None:
        self.on_change: list[Callable[[], None]] = []
        self.plan: Plan | None = None
        self._assistant = assistant
        self._commands = ""
        self.kind, self.build = choice_box(), choice_box()
        for kind, title in _TITLES.items():
            self.kind.addItem(title, kind)
        self.build.addItem("The PyTorch that suits this computer", "")
        for build in builds.BUILDS if builds.torch_index() else ():
            self.build.addItem(builds.title(build, sys.platform), build)
        self.build.setToolTip("Choose another only if the first choice doesn't use your GPU.")
        self.wheels, self.python_path = path_edit(ctk.ctkPathLineEdit.Dirs), python_edit()
        self.description = plain_label()
        self.description.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.copy_commands = button("Copy the download commands", "For a terminal's prompt.")
        self._commands_row = row(self.copy_commands, None)
        fields = column(self.kind, self.build, self.wheels, self.python_path)
        tip = "Where PyTorch and the other packages come from."
        self.widget = column(form(("From:", fields, tip)), self.description, self._commands_row)
        if _is_intel_mac():
            self.choose(PYTHON)
        for box in (self.kind, self.build):
            box.connect("currentIndexChanged(int)", lambda *_: self._changed())
        for edit in (self.wheels, self.python_path):
            on_path_change(edit, self._changed)
        self.copy_commands.clicked.connect(
            lambda: qt.QApplication.clipboard().setText(self._commands)
        )

    @property
    def action(self) -> str:
        return _ACTIONS[self.kind.currentData]

    @property
    def python(self) -> str | None:
        path = self.python_path.currentPath.strip() if self.kind.currentData == PYTHON else ""
        return os.path.expanduser(path) or None  # noqa: PTH111

    def choose(self, kind: str) -> None:
        self.kind.setCurrentIndex(self.kind.findData(kind))

    def describe(self) -> None:
        kind, self.plan, self._commands = self.kind.currentData, None, ""
        try:
            text = self._about(kind)
        except HolisticConsistencyError as error:
            text = str(error)
        self.description.setText(text)
        self.build.setVisible(kind == DOWNLOAD and sys.platform != "darwin")
        self.wheels.setVisible(kind == WHEELS)
        self.python_path.setVisible(kind == PYTHON)
        self._commands_row.setVisible(bool(self._commands))

    def _about(self, kind: str) -> str:
        if kind == PYTHON:
            return f"{_ON_A_MAC}\n\n{_ABOUT_PYTHON}" if _is_intel_mac() else _ABOUT_PYTHON
        download = self._assistant.plan(build=self.build.currentData or None)
        if kind == DOWNLOAD:
            self.plan = download
            return download.description if download else "Looking for a GPU…"
        self._commands = download.download_commands if download else ""
        if not (folder := self.wheels.currentPath.strip()):
            return _ABOUT_WHEELS
        self.plan = self._assistant.plan(wheels=Path(os.path.expanduser(folder)))  # noqa: PTH111
        return self.plan.description if self.plan else ""

    def _changed(self) -> None:
        for listener in self.on_change:
            listener()


def _is_intel_mac() -> bool:
    return is_intel_mac(sys.platform, platform.machine())
