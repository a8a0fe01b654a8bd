"""The folder's cases, a page at a time, with their order and filters."""

from dataclasses import replace
from functools import partial
from typing import Any

import qt

from holistic_consistency.results.wording import format_score
from holistic_consistency.review.rows import ORDER_TITLES, STATUS_TITLES, Row
from holistic_consistency.scene.cohort_review import CohortReview
from HolisticConsistencyLib.cases import after_asking
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.tables import fit_rows, set_cell, table_of
from HolisticConsistencyLib.widgets import Choice, arrow, column, plain_label, plain_tip, row

PAGE_ROWS = 100
_VISIBLE_ROWS = 6
_COLUMNS = ("Case", "Status", "HC", "Weakest")
_STATUS, _SCORE, _WEAKEST = 1, 2, 3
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
        self.max_hc = Choice(lambda limit: self._ask_for(max_hc=limit))
        self.descending = qt.QCheckBox("Reverse")
        self.table = table = table_of(_COLUMNS, left_aligned=_SCORE)
        for index, letters in ((_STATUS, 8), (_SCORE, 3), (_WEAKEST, 4)):
            table.setColumnWidth(index, letters * table.fontMetrics().height())
        fit_rows(table, _VISIBLE_ROWS)
        self.page = plain_label()
        self.previous_page = arrow(qt.Qt.LeftArrow, "Previous page")
        self.next_page = arrow(qt.Qt.RightArrow, "Next page")
        self._pages = row(self.page, self.previous_page, self.next_page)
        self.search.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.body = column(
            row(self.status.widget, self.structure.widget, self.max_hc.widget, even=True),
            row(self.search, self.order.widget, self.descending, even=True),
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
        own_limit = {} if query.max_hc is None else {query.max_hc: f"Up to {query.max_hc:.2f}"}
        self.max_hc.show(_SCORE_LIMITS | own_limit, query.max_hc)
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
        for line, item in enumerate(page):
            scores = (format_score(item.entry.hc), format_score(item.hc_of(structure)))
            weakest = item.entry.weakest_structure
            about = (item.case, item.status_text, weakest and f"Weakest: {weakest}")
            tip = plain_tip("\n".join(filter(None, (*about, item.entry.notes))))
            for index, text in enumerate((item.case, item.status_text, *scores)):
                set_cell(table, line, index, text, number=index >= _SCORE).setToolTip(tip)
        self._mark_open_case()
        last = self._first + len(page)
        listed = f"Cases {self._first + 1:,} to {last:,} of {len(rows):,}"
        self.page.setText(listed if rows else "No case passes these filters.")
        self._pages.setVisible(len(rows) > PAGE_ROWS or not rows)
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
