"""Which model to run, in any of the forms that the engine takes."""

from collections.abc import Callable
from pathlib import Path

import ctk
import qt

from holistic_consistency.demo.files import MODEL_NAME
from holistic_consistency.review.model_outline import ModelOutline, outline_of
from HolisticConsistencyLib.preferences import remember_choice, remember_path
from HolisticConsistencyLib.widgets import choice_box, column, path_edit, silenced

_FOLDER, _FILE, _TOTALSEGMENTATOR, _MASKS = "folder", "file", "totalsegmentator", "masks"
_KINDS = {
    MODEL_NAME: "Demo: a hippocampus crop, T1 MRI",
    _FOLDER: "My own model",
    _FILE: "My own model, as a checkpoint or zip",
    _TOTALSEGMENTATOR: "TotalSegmentator",
    _MASKS: "No model: a folder of other masks",
}
_NO_PATH = {
    _FOLDER: "Choose your model's folder.",
    _FILE: "Choose your model's file.",
    _MASKS: "Choose the folder of other masks.",
}
_TASKS = {
    "total": "CT",
    "total_fast": "CT, fast",
    "total_fastest": "CT, fastest",
    "total_mr": "MRI",
    "total_mr_fast": "MRI, fast",
    "total_mr_fastest": "MRI, fastest",
}


class ModelChoice:
    """The permission to run code is for one model, and is never stored."""

    def __init__(self) -> None:
        self.on_change: list[Callable[[], None]] = []
        self.kind, self.task, self.configuration = choice_box(), choice_box(), choice_box()
        for kind, title in _KINDS.items():
            self.kind.addItem(title, kind)
        for task, title in _TASKS.items():
            self.task.addItem(f"{title} ({task})", task)
        self.folder = path_edit(ctk.ctkPathLineEdit.Dirs)
        self.file = path_edit(ctk.ctkPathLineEdit.Files)
        self.masks = path_edit(ctk.ctkPathLineEdit.Dirs)
        self.allow_code = qt.QCheckBox("Let this model run its own code")
        self.allow_code.setToolTip("It can then do all that you can. Tick it only if you trust it.")
        self._paths = {_FOLDER: self.folder, _FILE: self.file, _MASKS: self.masks}
        self._configurations: tuple[str, ...] = ()
        self.outline = ModelOutline()
        remember_choice("Model", self.kind)
        remember_choice("Task", self.task)
        remember_path("ModelFolder", self.folder)
        remember_path("ModelFile", self.file)
        # The folder of masks is not remembered: it may be of one patient.

        # One field holds them all, because Qt 5 can't hide a row of a form.
        self.widget = column(
            self.kind, *self._paths.values(), self.task, self.configuration, self.allow_code
        )
        for box in (self.kind, self.task):
            box.connect("currentIndexChanged(int)", lambda *_: self._meet_model())
        for edit in self._paths.values():
            edit.connect("currentPathChanged(QString)", lambda *_: self._meet_model())
        self.configuration.connect("currentIndexChanged(int)", lambda *_: self._describe())
        self.allow_code.clicked.connect(lambda: self._describe())
        self._meet_model()

    @property
    def model(self) -> str | None:
        """As `--model` takes it. None until its path and configuration are chosen."""
        kind, path = self.kind.currentData, self._path
        if kind == MODEL_NAME:
            return MODEL_NAME
        if kind == _TOTALSEGMENTATOR:
            return f"{kind}:{self.task.currentData}"
        if path is None or (self._configurations and not self.configuration.currentData):
            return None
        if kind == _MASKS:
            return f"{kind}:{path}"
        return str(path / self.configuration.currentData if self._configurations else path)

    @property
    def missing(self) -> str | None:
        """What the user must still do."""
        if self.model is None and self._configurations:
            return "That holds several models. Choose one."
        if self.model is None:
            return _NO_PATH[self.kind.currentData]
        if self.outline.runs_code and not self.allow_code.checked:
            return "This model runs its own code. If you trust it, tick the box."
        return None

    @property
    def may_have_unnamed_channels(self) -> bool:
        return self.kind.currentData in (_FOLDER, _FILE) and not self.outline.channels

    @property
    def _path(self) -> Path | None:
        edit = self._paths.get(self.kind.currentData)
        text = edit.currentPath.strip() if edit is not None else ""
        try:
            return Path(text).expanduser().absolute() if text else None
        except RuntimeError:  # "~na", on the way to "~name", is nobody's home.
            return Path(text).absolute()

    def _meet_model(self) -> None:
        kind, path = self.kind.currentData, self._path
        self._configurations = outline_of(path).configurations if path and kind != _MASKS else ()
        with silenced(self.configuration):
            self.configuration.clear()
            self.configuration.addItem("Choose a configuration", "")
            for name in self._configurations:
                self.configuration.addItem(name, name)
        self.configuration.setVisible(bool(self._configurations))
        self.task.setVisible(kind == _TOTALSEGMENTATOR)
        for own_kind, edit in self._paths.items():
            edit.setVisible(kind == own_kind)
        self.allow_code.setChecked(False)
        self._describe()

    def _describe(self) -> None:
        model = self.model if self.kind.currentData in (_FOLDER, _FILE) else None
        self.outline = outline_of(Path(model)) if model else ModelOutline()
        self.allow_code.setVisible(self.outline.runs_code)
        for listener in self.on_change:
            listener()
