"""What to score."""

from collections.abc import Callable
from pathlib import Path

import ctk
import qt
import slicer

from holistic_consistency.demo.files import MODEL_NAME
from holistic_consistency.results.record import CaseResult
from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib import sample_data
from HolisticConsistencyLib.node_choice import NodeChoice
from HolisticConsistencyLib.preferences import remember_choice, remember_path
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import button, column, form, path_edit

_OWN_MODEL = "folder"


class InputSection(Section):
    def __init__(self, workbench: Workbench, scene: slicer.vtkMRMLScene) -> None:
        super().__init__(workbench, "Scan and model")
        self.volume = NodeChoice(
            scene,
            "vtkMRMLScalarVolumeNode",
            except_kinds=("vtkMRMLLabelMapVolumeNode", "vtkMRMLDiffusionTensorVolumeNode"),
        )
        self.segmentation = NodeChoice(scene, "vtkMRMLSegmentationNode", none="Made by the model")
        self.roi = NodeChoice(scene, "vtkMRMLMarkupsROINode", none="Whole scan")
        self.model_choice = qt.QComboBox()
        self.model_choice.addItem("Demo: a hippocampus crop, T1 MRI", MODEL_NAME)
        self.model_choice.addItem("My own model", _OWN_MODEL)
        self.model_folder = path_edit(ctk.ctkPathLineEdit.Dirs)
        self.load_demo = button("Load the demo scan", "A small MRI that suits the demo model.")
        remember_choice("Model", self.model_choice)
        remember_path("ModelFolder", self.model_folder)

        # One field holds both, because Qt 5 can't hide a row of a form.
        model = column(self.model_choice, self.model_folder)
        self.add(
            form(
                ("Scan:", self.volume.widget, "The volume to segment."),
                ("Model:", model, "The bundled demo, or the folder of an nnU-Net model."),
                ("Mask:", self.segmentation.widget, "A segmentation of your own, to judge it."),
                ("Region:", self.roi.widget, "To score part of the scan, draw an ROI in Markups."),
            ),
            self.load_demo,
        )
        self.load_demo.clicked.connect(self.handler(self._load_demo_scan))
        self.volume.on_change.append(self._forget_last_scan)
        self.on_change(self.refresh)

    @property
    def model(self) -> str | None:
        """None while the user's own model has no folder."""
        if self.model_choice.currentData == MODEL_NAME:
            return MODEL_NAME
        folder = self.model_folder.currentPath.strip()
        return str(Path(folder).expanduser().absolute()) if folder else None

    def on_change(self, callback: Callable[[], None]) -> None:
        self.volume.on_change.append(callback)
        self.segmentation.on_change.append(callback)
        for widget, signal in (
            (self.model_choice, "currentIndexChanged(int)"),
            (self.model_folder, "currentPathChanged(QString)"),
        ):
            widget.connect(signal, lambda *_: callback())

    def show_result(self, result: CaseResult) -> None:
        if self.workbench.volume_node is not None:
            self.volume.choose(self.workbench.volume_node)

    def refresh(self) -> None:
        self.widget.setEnabled(not self.workbench.running)
        self.model_folder.setVisible(self.model_choice.currentData == _OWN_MODEL)
        self.load_demo.setVisible(self.volume.node is None)

    def close(self) -> None:
        for selector in (self.volume, self.segmentation, self.roi):
            selector.close()

    def _load_demo_scan(self) -> None:
        self.volume.choose(sample_data.load())

    def _forget_last_scan(self) -> None:
        """Its mask and region would be applied to another patient."""
        self.segmentation.choose(None)
        self.roi.choose(None)
