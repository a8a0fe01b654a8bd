"""What to score."""

from collections.abc import Callable

import slicer

from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib import sample_data
from HolisticConsistencyLib.channel_choice import ChannelChoice
from HolisticConsistencyLib.model_choice import ModelChoice
from HolisticConsistencyLib.node_choice import NodeChoice
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import button, form


class InputSection(Section):
    def __init__(self, workbench: Workbench, scene: slicer.vtkMRMLScene) -> None:
        super().__init__(workbench, "Scan and model")
        self.channels, self.models = ChannelChoice(scene), ModelChoice()
        self.volume = self.channels.first
        self.model_choice, self.model_folder = self.models.kind, self.models.folder
        self.segmentation = NodeChoice(scene, "vtkMRMLSegmentationNode", none="Made by the model")
        self.roi = NodeChoice(scene, "vtkMRMLMarkupsROINode", none="Whole scan")
        self.load_demo = button("Load the demo scan", "A small MRI that suits the demo model.")
        self.add(
            form(
                ("Model:", self.models.widget, "The bundled demo, or a model that you have."),
                ("Scan:", self.channels.widget, "The volume to segment, or one for each channel."),
                ("Mask:", self.segmentation.widget, "A segmentation of your own, to judge it."),
                ("Region:", self.roi.widget, "To score part of the scan, draw an ROI in Markups."),
            ),
            self.load_demo,
        )
        self.load_demo.clicked.connect(self.handler(self._load_demo_scan))
        self.volume.on_change.append(self._forget_last_scan)
        self.models.on_change.append(self._ask_for_channels)
        self._ask_for_channels()
        self.on_change(self.refresh)

    @property
    def model(self) -> str | None:
        return self.models.model

    @property
    def missing(self) -> str | None:
        """What the user must do before a run can start."""
        return self.channels.missing or self.models.missing

    def on_change(self, callback: Callable[[], None]) -> None:
        for part in (self.channels, self.models, self.segmentation):
            part.on_change.append(callback)

    def show_result(self, result: CaseResult) -> None:
        if self.workbench.volume_node is not None:
            self.volume.choose(self.workbench.volume_node)

    def refresh(self) -> None:
        self.widget.setEnabled(not self.workbench.running)
        self.load_demo.setVisible(self.volume.node is None)

    def close(self) -> None:
        for selector in (self.channels, self.segmentation, self.roi):
            selector.close()

    def _ask_for_channels(self) -> None:
        models = self.models
        may_add = models.model is not None and models.may_have_unnamed_channels
        self.channels.ask_for(models.outline, may_add=may_add)

    def _load_demo_scan(self) -> None:
        self.volume.choose(sample_data.load())

    def _forget_last_scan(self) -> None:
        """Its mask and region would be applied to another patient."""
        self.segmentation.choose(None)
        self.roi.choose(None)
