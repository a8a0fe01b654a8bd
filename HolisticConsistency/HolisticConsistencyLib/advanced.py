"""Options that most users never open."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

import ctk
import qt
import slicer

from holistic_consistency.core.arguments import ORIENTATIONS
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.settings import DEVICES, MAX_DROPOUT_RUNS, Settings
from holistic_consistency.install.store import engine_environment
from holistic_consistency.review.session import ReviewSession
from HolisticConsistencyLib.preferences import remember_choice, remember_path, store, stored
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import button, form, on_path_change, path_edit, python_edit, row

_DEVICE_NAMES = {
    "auto": "The best one that works",
    "cpu": "CPU",
    "cuda": "NVIDIA GPU (CUDA)",
    "mps": "Apple GPU (MPS)",
}
_CALIBRATION_TIP = "A file from 'calibrate', for an estimated Dice. Empty: the model's own, if any."
_PYTHON_TIP = "A Python of your own that has PyTorch. Empty: the engine that this panel sets up."


class AdvancedSection(Section):
    """What belongs to this computer is remembered, and so is each model's calibration."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__(session, "Advanced")
        self._model: str | None = None
        self._is_on_server = False
        self.members, self.structures = qt.QLineEdit(), qt.QLineEdit()
        self.members.setPlaceholderText("All, or such as 0, 1")
        self.structures.setPlaceholderText("All, or such as liver, spleen")
        self.device = qt.QComboBox()
        for device in DEVICES:
            self.device.addItem(_DEVICE_NAMES[device], device)
        self.mirror = qt.QCheckBox("Average over mirrored scans")
        self.mirror.setChecked(True)
        self.exact = qt.QCheckBox("Exact (no shortcuts)")
        self.dropout_runs = qt.QSpinBox()
        self.dropout_runs.setRange(0, MAX_DROPOUT_RUNS)
        self.dropout_runs.setSpecialValueText("None")
        self.orientation = qt.QComboBox()
        self.orientation.addItem("Automatic", "")
        for code in sorted(ORIENTATIONS):
            self.orientation.addItem(code, code)
        self.calibration = path_edit(ctk.ctkPathLineEdit.Files)
        on_path_change(
            self.calibration, lambda: store(self._calibration_key, self.calibration.currentPath)
        )
        self.mask_source = qt.QLineEdit()
        self.mask_source.setPlaceholderText("Only for a mask of your own")
        self.python_path = python_edit()
        self.check_engine = button("Check", "Load PyTorch in a fresh process, and try it.")
        self.set_up_engine = button("Set up or repair…", "Shows the choices. It starts nothing.")
        self._engine = row(self.check_engine, self.set_up_engine, even=True)
        self.out_path = path_edit(ctk.ctkPathLineEdit.Dirs)
        remember_choice("Device", self.device)
        remember_path("Python", self.python_path)
        remember_path("ResultsFolder", self.out_path, str(_default_out()))
        self.add(
            form(
                ("Members:", self.members, "Only these models (nnU-Net's folds), between commas."),
                ("Structures:", self.structures, "The structures to score, between commas."),
                ("Device:", self.device, "Where the model runs."),
                ("Mirroring:", self.mirror, "As nnU-Net does. Without it, runs are faster."),
                ("Precision:", self.exact, "Slower, and as close to nnU-Net's mask as can be."),
                ("Dropout runs:", self.dropout_runs, "Extra passes with channels dropped (HC_mc)."),
                ("Orientation:", self.orientation, "How the model's training scans were stored."),
                ("Calibration:", self.calibration, _CALIBRATION_TIP),
                ("Mask made by:", self.mask_source, "As named for 'calibrate --mask-source'."),
                ("Result folder:", self.out_path, "Where results and decisions are saved."),
                ("Python:", self.python_path, _PYTHON_TIP),
                ("Engine:", self._engine, "PyTorch and the other packages that run the models."),
            )
        )
        self.widget.collapsed = True

    @property
    def settings(self) -> Settings:
        """As the fields are now. The permission to run code is not among them."""
        calibration = self.calibration.currentPath.strip()
        return Settings(
            members=None if self._is_on_server else _listed(self.members.text),
            structures=_listed(self.structures.text),
            device=Settings.device if self._is_on_server else self.device.currentData,
            mirror=self.mirror.checked,
            exact=self.exact.checked,
            dropout_runs=self.dropout_runs.value,
            orientation=self.orientation.currentData or None,
            calibration=str(Path(calibration).expanduser().absolute()) if calibration else None,
            mask_source=self.mask_source.text.strip() or None,
        )

    @property
    def out(self) -> Path:
        """The result folder, as an absolute path. An empty field means the default."""
        folder = self.out_path.currentPath.strip()
        return Path(folder).expanduser().absolute() if folder else _default_out()

    @property
    def python(self) -> str:
        """The one that starts workers: the user's, or else Slicer's own."""
        # In Slicer, sys.executable is PythonSlicer.
        return os.path.expanduser(self.python_path.currentPath.strip() or sys.executable)  # noqa: PTH111

    @property
    def other_python(self) -> str | None:
        """None if workers start with Slicer's own."""
        return None if _is_slicers(self.python) else self.python

    @property
    def environment(self) -> dict[str, str] | None:
        """That of the workers. See `environment_for`."""
        return environment_for(self.python)

    def allow_engine_changes(self, allowed: bool) -> None:
        """They are barred during an installation or a check."""
        for widget in (self.python_path, self._engine):
            widget.setEnabled(allowed)

    def meet_model(self, model: str | None, *, is_on_server: bool) -> None:
        """Another model has other members and structures, and this section may be folded away."""
        self._is_on_server = is_on_server
        # A server chooses these itself.
        for widget in (self.members, self.device):
            widget.setEnabled(not is_on_server)
        if model != self._model:
            self._model = model
            self.members.setText("")
            self.structures.setText("")
            self.calibration.currentPath = stored(self._calibration_key) if model else ""

    def refresh(self) -> None:
        self.widget.setEnabled(not self.session.run.running)

    @property
    def _calibration_key(self) -> str:
        # A path can't be a setting's name: its slashes would make groups.
        model = (self._model or "").encode(errors="replace")
        return f"Calibration-{hashlib.sha256(model).hexdigest()[:16]}"


def environment_for(python: str) -> dict[str, str] | None:
    """None is Slicer's own, whose PYTHONHOME and libraries would break any other Python."""
    if not _is_slicers(python):
        return dict(slicer.util.startupEnvironment())
    # Of an engine whose record is damaged, the panel tells already.
    with contextlib.suppress(StorageError):
        return engine_environment()
    return None


def _is_slicers(python: str) -> bool:
    return Path(python) == Path(sys.executable)


def _listed(text: str) -> tuple[str, ...] | None:
    return tuple(filter(None, map(str.strip, text.split(",")))) or None


def _default_out() -> Path:
    return Path(slicer.app.defaultScenePath) / "HolisticConsistency"
