import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holistic_consistency.core.tables import read_table, write_table

# With a letter first, since what starts like a formula is written behind an apostrophe.
CELLS = st.text(st.characters(exclude_categories=["Cs"]), max_size=12).map("x{}".format)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=3))
def test_our_own_tables_are_read_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, ["case", "notes"], rows)
    assert read_table(path) == [{"case": case, "notes": notes} for case, notes in rows]


@pytest.mark.parametrize("separator", ";\t,")
def test_and_after_a_spreadsheet_has_saved_them(tmp_path, separator):
    path, text = tmp_path / "table.csv", "case|notes|file\r\nMüller|zu groß\r\n"
    path.write_bytes(text.replace("|", separator).encode("utf-8-sig"))
    assert read_table(path) == [{"case": "Müller", "notes": "zu groß", "file": ""}]
