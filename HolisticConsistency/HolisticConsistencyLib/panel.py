"""The sections, top to bottom, kept in step with the workbench."""

import qt
import slicer

from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib.advanced import AdvancedSection
from HolisticConsistencyLib.decision import DecisionSection
from HolisticConsistencyLib.heatmap import HeatmapSection
from HolisticConsistencyLib.inputs import InputSection
from HolisticConsistencyLib.members import MemberSection
from HolisticConsistencyLib.running import RunSection
from HolisticConsistencyLib.score import ScoreSection
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.structures import StructureSection
from HolisticConsistencyLib.widgets import show_text


class Panel:
    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.workbench = workbench = Workbench(scene)
        self.inputs = InputSection(workbench, scene)
        self.advanced = AdvancedSection(workbench)
        self.running = RunSection(workbench, self.inputs, self.advanced)
        self.score = ScoreSection(workbench)
        self.structures = StructureSection(workbench)
        self.heatmap = HeatmapSection(workbench)
        self.members = MemberSection(workbench)
        self.decision = DecisionSection(workbench, self._make_room)
        self._of_result: list[Section] = [
            self.score,
            self.structures,
            self.heatmap,
            self.members,
            self.decision,
        ]
        self._sections = [self.inputs, self.advanced, self.running, *self._of_result]
        self._shown_run: str | None = None
        self._folded: list[Section] = []

        self.widget = qt.QWidget()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for section in self._sections:
            layout.addWidget(section.widget)
        layout.addStretch(1)
        workbench.on_change.append(self._refresh)
        self._refresh()

    def leave(self) -> None:
        """The user has gone to another module. A run carries on, and edits stay."""
        self.decision.close_editor()

    def close(self) -> None:
        self.leave()
        self.workbench.close()
        self.running.close()
        self.inputs.close()

    def _refresh(self) -> None:
        result = self.workbench.result
        for section in self._of_result:
            section.widget.setVisible(result is not None)
        run = result.run if result else None
        if run != self._shown_run:
            self._shown_run = run
            for section in self._sections:
                show_text(section.problem, None)
                if result is not None:
                    section.show_result(result)
        for section in self._sections:
            section.refresh()

    def _make_room(self, editing: bool) -> None:
        """Fold sections away while the editor is open, so that it comes into view."""
        if editing:
            above = (self.inputs, self.advanced, self.structures, self.heatmap, self.members)
            self._folded = [section for section in above if not section.widget.collapsed]
        for section in self._folded:
            section.widget.collapsed = editing
