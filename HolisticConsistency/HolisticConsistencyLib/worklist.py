"""The folder's cases, a page at a time, with their order and filters."""

from dataclasses import replace
from functools import partial
from typing import Any

import qt

from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import ESTIMATE_TITLE, counted, format_score
from holistic_consistency.review.query import ORDER_TITLES, STATUS_TITLES
from holistic_consistency.review.scene.cohort_review import CohortReview
from HolisticConsistencyLib.cases import after_asking
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.tables import fit_rows, set_cell, table_of
from HolisticConsistencyLib.widgets import Choice, arrow, column, plain_label, plain_tip, row

PAGE_ROWS = 100
_VISIBLE_ROWS = 6
_COLUMNS = ("Case", "Status", "Combined", "HC", "Weakest")
_STATUS, _FIGURE, _SCORE, _WEAKEST = 1, 2, 3, 4
_SCORE_LIMITS = {None: "Any score"} | {
    limit: f"Up to {limit:.2f}" for limit in (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)
}


class WorklistSection(Section):
    def __init__(self, cohort: CohortReview) -> None:
        super().__init__(cohort.workbench)
        self._cohort = cohort
        self._rows: tuple[Row, ...] | None = None
        self._case: str | None = None
        self._query = cohort.query
        self._first = 0
        self.search = qt.QLineEdit()
        self.search.setPlaceholderText("Find a case")
        self.status = Choice(lambda status: self._ask_for(status=status))
        self.order = Choice(lambda order: self._ask_for(order=order))
        self.structure = Choice(lambda name: self._ask_for(structure=name))
        self.max_score = Choice(lambda limit: self._ask_for(max_score=limit))
        self.max_score.widget.setToolTip("The highest combined score to list.")
        self.descending = qt.QCheckBox("Reverse")
        self.table = table = table_of(_COLUMNS, left_aligned=_SCORE)
        for index, letters in ((_STATUS, 6), (_SCORE, 2.5), (_WEAKEST, 4)):
            table.setColumnWidth(index, round(letters * table.fontMetrics().height()))
        table.horizontalHeaderItem(_WEAKEST).setToolTip("That structure's combined score.")
        fit_rows(table, _VISIBLE_ROWS)
        self.page = plain_label(scale=0.9)
        self.previous_page = arrow(qt.Qt.LeftArrow, "Previous page")
        self.next_page = arrow(qt.Qt.RightArrow, "Next page")
        self._pages = row(self.page, self.previous_page, self.next_page)
        self.search.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.body = column(
            row(self.status.widget, self.structure.widget, self.max_score.widget, even=True),
            row(row(self.search, self.order.widget, even=True), self.descending),
            table,
            self._pages,
        )
        self.add(self.body)

        self.search.textEdited.connect(lambda text: self._ask_for(text=text))
        self.search.returnPressed.connect(lambda: self.search.clearFocus())
        self.descending.clicked.connect(lambda checked: self._ask_for(descending=checked))
        self.previous_page.clicked.connect(self.handler(self._turn, -PAGE_ROWS))
        self.next_page.clicked.connect(self.handler(self._turn, PAGE_ROWS))
        # The second is for the Enter key.
        for signal in (table.cellClicked, table.cellActivated):
            signal.connect(lambda line: self.attempt(self._open, line))

    def refresh(self) -> None:
        cohort, query = self._cohort, self._cohort.query
        self.widget.setVisible(cohort.folder is not None)
        self.status.show({None: "Any status", **STATUS_TITLES}, query.status)
        names = {name: name for name in (*cohort.structures, query.structure) if name}
        self.structure.show({None: "Any structure", **names}, query.structure)
        own_limit = (
            {} if query.max_score is None else {query.max_score: f"Up to {query.max_score:.2f}"}
        )
        self.max_score.show(_SCORE_LIMITS | own_limit, query.max_score)
        orders = {order: f"By {title.lower()}" for order, title in ORDER_TITLES.items()}
        self.order.show(orders, query.order)
        self.descending.setChecked(query.descending)
        if self.search.text != query.text:
            self.search.setText(query.text)
        if cohort.rows is not self._rows or (cohort.case, query) != (self._case, self._query):
            self._follow()

    def _follow(self) -> None:
        """A colleague's decision changes the rows, but never the page or how it is scrolled."""
        cohort = self._cohort
        new_query, new_case = cohort.query != self._query, cohort.case != self._case
        self._rows, self._case, self._query = cohort.rows, cohort.case, cohort.query
        place = next((n for n, item in enumerate(cohort.rows) if item.case == cohort.case), None)
        if new_query or self._first >= len(cohort.rows):
            self._first = 0
            self.table.scrollToTop()
        if new_case and place is not None:
            self._first = place - place % PAGE_ROWS
        self._fill()
        if new_case and place is not None:
            self.table.scrollToItem(self.table.item(place - self._first, 0))

    def _fill(self) -> None:
        rows, table, structure = self._cohort.rows, self.table, self._query.structure
        page = rows[self._first : self._first + PAGE_ROWS]
        table.setRowCount(len(page))
        table.horizontalHeaderItem(_WEAKEST).setText(
            "Structure" if structure else _COLUMNS[_WEAKEST]
        )
        estimates = self._cohort.has_estimates
        table.horizontalHeaderItem(_FIGURE).setText(
            ESTIMATE_TITLE if estimates else _COLUMNS[_FIGURE]
        )
        table.setColumnWidth(
            _FIGURE, round((7.5 if estimates else 4.7) * table.fontMetrics().height())
        )
        # The dock is too narrow for it beside the suggestions, unless it was asked for.
        asked_for = bool(structure) or self._query.order == "structure"
        table.setColumnHidden(_WEAKEST, estimates and not asked_for)
        for line, item in enumerate(page):
            figure, tip = f"{item.figure} {item.shown_suggestion}".strip(), plain_tip(item.details)
            scores = (figure, format_score(item.hc), item.structure_figure(structure))
            for index, text in enumerate((item.case, item.status_text, *scores)):
                set_cell(table, line, index, text, number=index >= _SCORE).setToolTip(tip)
        self._mark_open_case()
        last = self._first + len(page)
        paged = len(rows) > PAGE_ROWS
        listed = f"Cases {self._first + 1:,} to {last:,} of {len(rows):,}"
        listed = f"{listed if paged else counted(len(rows), 'case')}, {self._cohort.order_text}"
        self.page.setText(listed if rows else "No case passes these filters.")
        self.previous_page.setVisible(paged)
        self.next_page.setVisible(paged)
        self.previous_page.setEnabled(self._first > 0)
        self.next_page.setEnabled(last < len(rows))

    def _mark_open_case(self) -> None:
        names = [item.case for item in self._cohort.rows[self._first : self._first + PAGE_ROWS]]
        table = self.table
        table.clearSelection()
        if self._cohort.case in names:
            for index in range(len(_COLUMNS)):
                table.item(names.index(self._cohort.case), index).setSelected(True)

    def _ask_for(self, **changes: Any) -> None:
        self.attempt(self._cohort.set_query, replace(self._cohort.query, **changes))

    def _turn(self, rows: int) -> None:
        self._first += rows
        self._fill()
        self.table.scrollToTop()

    def _open(self, line: int) -> None:
        case = self.table.item(line, 0).text()
        try:
            if case != self._cohort.case:
                after_asking(self._cohort, partial(self._cohort.open_case, case))
            elif self._cohort.rescored:
                self._cohort.reopen()
        finally:
            self._mark_open_case()
