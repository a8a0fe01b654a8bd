"""Read-only tables."""

import qt


def table_of(columns: tuple[str, ...], *, left_aligned: int = 1) -> qt.QTableWidget:
    """A read-only table of whole rows. Columns after the first `left_aligned` hold numbers."""
    table = qt.QTableWidget()
    table.setColumnCount(len(columns))
    table.setHorizontalHeaderLabels(list(columns))
    table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    table.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.verticalHeader().setVisible(False)
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 7)
    header = table.horizontalHeader()
    header.setHighlightSections(False)
    header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
    for index in range(len(columns)):
        table.horizontalHeaderItem(index).setTextAlignment(_alignment(index >= left_aligned))
    return table


def fit_rows(table: qt.QTableWidget, rows: int) -> None:
    body = rows * table.verticalHeader().defaultSectionSize
    table.setFixedHeight(body + table.horizontalHeader().sizeHint.height() + 2 * table.frameWidth)


def set_cell(
    table: qt.QTableWidget, line: int, index: int, text: str, *, number: bool = False
) -> qt.QTableWidgetItem:
    item = table.item(line, index)
    if item is None:
        item = qt.QTableWidgetItem()
        item.setTextAlignment(_alignment(number))
        table.setItem(line, index, item)
    item.setText(text)
    return item


def _alignment(number: bool) -> int:
    return (qt.Qt.AlignRight if number else qt.Qt.AlignLeft) | qt.Qt.AlignVCenter
