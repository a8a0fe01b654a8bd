"""Switches for the mask and for each model's and sub-model's outline."""

import qt

from holistic_consistency.results.record import CaseResult
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import button, plain_tip, row, swatch

_KINDS = {"sub-model": "sub-models:", "flip": "flips:", "dropout": "dropout runs:"}
_HEADS_IN_A_LINE = 4


class MemberSection(Section):
    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench)
        self.switches: dict[str, qt.QCheckBox] = {}
        self.mask = qt.QCheckBox("Show the mask")
        self.alone = qt.QCheckBox("One at a time")
        self.alone.setToolTip("Switching an outline on switches the others off.")
        self.all = button("All", "Show every outline.")
        self.none = button("None", "Hide every outline.")
        for widget in (self.all, self.none):
            widget.setMaximumWidth(widget.fontMetrics().height() * 4)
        self._grid = qt.QWidget()
        self.add(row(self.mask, self.alone, None, self.all, self.none), self._grid)

        self.mask.clicked.connect(self.handler(self._switch_mask))
        self.all.clicked.connect(self.handler(self._show_all))
        self.none.clicked.connect(self.handler(workbench.show_members, ()))

    def show_result(self, result: CaseResult) -> None:
        """One line for each model: its own mask, then its sub-models'."""
        self._grid.setVisible(False)
        self._grid.deleteLater()
        self._grid = qt.QWidget()
        self.add(self._grid)
        grid = qt.QGridLayout(self._grid)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(2 + _HEADS_IN_A_LINE, 1)
        colors = {outline.id: outline.color for outline in self.workbench.members}
        members = [member for member in result.members if member.id in colors]
        self.switches = {}
        line = 0
        for model in dict.fromkeys(member.model for member in members):
            heads = 0
            for member in (member for member in members if member.model == model):
                own = member.kind == "model"
                switch = qt.QCheckBox(member.name if own else str(member.head))
                switch.setIcon(swatch(colors[member.id]))
                switch.setToolTip(plain_tip(member.name))
                switch.clicked.connect(self.handler(self._switch, member.id))
                self.switches[member.id] = switch
                if own:
                    grid.addWidget(switch, line, 0)
                    continue
                if heads == 0:
                    grid.addWidget(qt.QLabel(_KINDS[member.kind]), line, 1)
                elif heads % _HEADS_IN_A_LINE == 0:
                    line += 1
                grid.addWidget(switch, line, 2 + heads % _HEADS_IN_A_LINE)
                heads += 1
            line += 1

    def refresh(self) -> None:
        self.mask.setChecked(self.workbench.mask_visible)
        visible = {outline.id for outline in self.workbench.members if outline.visible}
        for member_id, switch in self.switches.items():
            switch.setChecked(member_id in visible)

    def _switch(self, member_id: str) -> None:
        visible = self.switches[member_id].checked
        if visible and self.alone.checked:
            self.workbench.show_members([member_id])
        else:
            self.workbench.set_member_visible(member_id, visible)

    def _switch_mask(self) -> None:
        self.workbench.set_mask_visible(self.mask.checked)

    def _show_all(self) -> None:
        self.alone.setChecked(False)
        self.workbench.show_members(list(self.switches))
