"""The table of structures, weakest first."""

from holistic_consistency.results.estimates.text import weakest_first
from holistic_consistency.results.record import CaseResult, StructureResult
from holistic_consistency.results.wording import format_score, format_size
from holistic_consistency.review.scene.cohort_review import CohortReview
from holistic_consistency.review.scene.guide import Guide
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.tables import fit_rows, set_cell, table_of
from HolisticConsistencyLib.widgets import plain_label, show_text, swatch

_COLUMNS = ("Weakest first", "", "HC", "After edits", "Volume")
_FIGURE, _SCORE, _AGREEMENT, _VOLUME = 1, 2, 3, 4
_MOST_ROWS = 7


class StructureSection(Section):
    def __init__(self, cohort: CohortReview, guide: Guide) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._guide = guide
        self._structures: list[StructureResult] = []
        self.note = plain_label()
        self.table = table = table_of(_COLUMNS)
        for index, letters in ((_SCORE, 3), (_AGREEMENT, 5), (_VOLUME, 6)):
            table.setColumnWidth(index, letters * table.fontMetrics().height())
        table.setToolTip("Click a structure to go there.")
        self.add(table, self.note)
        # The second is for the Enter key.
        for signal in (table.cellClicked, table.cellActivated):
            signal.connect(lambda row: self.attempt(self._jump, row))

    def show_result(self, result: CaseResult) -> None:
        self._structures = []
        self.table.setRowCount(0)
        self.table.setRowCount(len(result.structures))
        fit_rows(self.table, min(len(result.structures), _MOST_ROWS))
        show_text(self.note, None)

    def refresh(self) -> None:
        if (result := self.workbench.result) is None:
            return
        agreement = self._guide.agreement
        edited = {s.name: s for s in agreement.structures} if agreement and agreement.edited else {}
        self.table.setColumnHidden(_AGREEMENT, not edited)
        said = self._cohort.appraisal
        # Beside "After edits" there is no room, and an estimate could be taken for the edits'.
        self.table.setColumnHidden(_FIGURE, bool(edited) or not said.column)
        self.table.horizontalHeaderItem(_FIGURE).setText(said.column)
        letters = 9 if said.suggestion else 5
        self.table.setColumnWidth(_FIGURE, letters * self.table.fontMetrics().height())
        self._list(weakest_first(result, said, agreement))
        for row, structure in enumerate(self._structures):
            set_cell(self.table, row, _FIGURE, said.structures.get(structure.name, ""), number=True)
            now = edited.get(structure.name)
            score = now.agreement if now else structure.hc
            set_cell(self.table, row, _AGREEMENT, format_score(score), number=True)
            shown = now or structure
            volume = _volume(score, shown.voxels, shown.volume_ml)
            set_cell(self.table, row, _VOLUME, volume, number=True)
            is_current = structure.name == self.workbench.structure
            for index in range(len(_COLUMNS)):
                self.table.item(row, index).setSelected(is_current)

    def _list(self, structures: list[StructureResult]) -> None:
        if structures != self._structures:
            self._structures = structures
            for row, structure in enumerate(structures):
                set_cell(self.table, row, 0, structure.name).setIcon(swatch(structure.color))
                set_cell(self.table, row, _SCORE, format_score(structure.hc), number=True)

    def _jump(self, row: int) -> None:
        name = self._structures[row].name
        found = self.workbench.jump_to(name)
        show_text(self.note, None if found else f"There is nothing of {name} to go to.")


def _volume(score: float | None, voxels: int, millilitres: float | None) -> str:
    if voxels or millilitres:
        return format_size(voxels, millilitres)
    return "absent" if score is None else "not in mask"
