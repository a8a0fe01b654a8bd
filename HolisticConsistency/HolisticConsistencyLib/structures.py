"""The table of structures, weakest first."""

import qt

from holistic_consistency.results.record import CaseResult, StructureResult
from holistic_consistency.results.wording import format_score
from holistic_consistency.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import plain_label, show_text, swatch

_COLUMNS = ("Structure", "HC", "Volume")
_MOST_ROWS = 7


class StructureSection(Section):
    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench, "Structures, weakest first (click to go there)")
        self._names: list[str] = []
        self.note = plain_label()
        self.table = table = qt.QTableWidget()
        table.setColumnCount(len(_COLUMNS))
        table.setHorizontalHeaderLabels(list(_COLUMNS))
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.verticalHeader().setVisible(False)
        table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 8)
        header = table.horizontalHeader()
        header.setHighlightSections(False)
        header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
        for column in range(len(_COLUMNS)):
            table.horizontalHeaderItem(column).setTextAlignment(_alignment(column))
        self.add(table, self.note)
        # The second is for the Enter key.
        for signal in (table.cellClicked, table.cellActivated):
            signal.connect(lambda row: self.attempt(self._jump, row))

    def show_result(self, result: CaseResult) -> None:
        absent = [structure for structure in result.structures if structure.hc is None]
        structures = result.weakest_first + absent
        self._names = [structure.name for structure in structures]
        table = self.table
        table.setRowCount(0)
        table.setRowCount(len(structures))
        for row, structure in enumerate(structures):
            for column, text in enumerate(_cells(structure)):
                item = qt.QTableWidgetItem(text)
                item.setTextAlignment(_alignment(column))
                if column == 0:
                    item.setIcon(swatch(structure.color))
                table.setItem(row, column, item)
        rows = min(len(structures), _MOST_ROWS) * table.verticalHeader().defaultSectionSize
        header = table.horizontalHeader().sizeHint.height()
        table.setFixedHeight(rows + header + 2 * table.frameWidth)
        show_text(self.note, None)

    def _jump(self, row: int) -> None:
        name = self._names[row]
        found = self.workbench.jump_to(name)
        show_text(self.note, None if found else f"There is nothing of {name} to go to.")


def _cells(structure: StructureResult) -> tuple[str, str, str]:
    if structure.hc is None:
        volume = "absent"
    elif structure.volume_ml == 0:
        volume = "not in mask"
    else:
        volume = f"{structure.volume_ml:,.2f} ml" if structure.volume_ml >= 0.01 else "< 0.01 ml"
    return structure.name, format_score(structure.hc), volume


def _alignment(column: int) -> int:
    return (qt.Qt.AlignRight if column else qt.Qt.AlignLeft) | qt.Qt.AlignVCenter
