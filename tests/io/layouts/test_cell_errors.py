"""Errors for invalid cells and malformed rows."""

import pytest

from pbo_core import InputError
from tests.io.helpers import (
    assert_returns_match_frame,
    make_returns_frame,
    read_returns_from_text,
)

FRAME = make_returns_frame()
LINES = FRAME.to_csv().splitlines()


def insert_lines(line_index, *lines):
    return "\n".join([*LINES[:line_index], *lines, *LINES[line_index:]])


@pytest.mark.parametrize(
    ("line_index", "line", "message"),
    [
        (30, "soon,0.1,0.2,0.3", "row 31, 'soon' is not a date"),
        (1, "soon,0.1,0.2,0.3", "row 2, 'soon' is not a date"),
        (30, "2021-02-31,0.1,0.2,0.3", "row 31, '2021-02-31' is not a date"),
        (30, ",0.1,0.2,0.3", "row 31, the date is missing"),
        (99, ",0.1,0.2,0.3", "row 82, the date is missing"),
        (30, "lost,lost,lost,lost", "row 31, 'lost' is not a date"),
        (30, LINES[29], "2021-02-11 is repeated"),
        (1, "2021-01-01,0.1,oops,0.3", r"row 2 \(2021-01-01\), column 'rule b' holds 'oops'"),
        (1, "2021-01-01,0.1,0.2,-inf", "column 'rule c' holds '-inf'"),
        (1, "2021-01-01,0.1,2%,0.3", "column 'rule b'"),
        (70, "2021-01-01,0,1,0.2,0.3", "Row 71 has more cells"),
    ],
)
def test_invalid_row_raises_error_with_its_row_number(line_index, line, message):
    with pytest.raises(InputError, match=message):
        read_returns_from_text(insert_lines(line_index, line))


@pytest.mark.parametrize("row", [1, 40, 80])
def test_invalid_first_cell_of_undated_table_is_reported(row):
    lines = FRAME.to_csv(index=False).splitlines()
    lines[row] = "oops,0.1,0.2"
    with pytest.raises(InputError, match=f"row {row + 1}, column 'rule a' holds 'oops'"):
        read_returns_from_text("\n".join(lines))


def test_invalid_cell_in_excluded_column_is_ignored():
    assert read_returns_from_text(insert_lines(1, "2021-01-01,0.1,oops,0.03"), exclude="rule b").row_count == 81


def test_unknown_number_format_is_rejected_instead_of_dropped_as_text():
    with pytest.raises(InputError, match="holds '3 bp'"):
        read_returns_from_text(FRAME.assign(fourth="3 bp").to_csv())


def test_stray_quotes_spanning_rows_are_rejected():
    comments = ["fine"] * 80
    comments[20], comments[40] = "OPEN", "CLOSE"
    text = FRAME.assign(remark=comments).to_csv().replace("OPEN", '"wide').replace("CLOSE", 'gap"')
    with pytest.raises(InputError, match="quote in row 22"):
        read_returns_from_text(text)


def test_short_row_is_rejected_instead_of_read_as_missing():
    with pytest.raises(InputError, match="Row 31 has 3 cells where the others have 4"):
        read_returns_from_text(insert_lines(30, "2021-01-02,0.1,0.3"), missing="zero")
    assert read_returns_from_text(insert_lines(30, "2021-01-02,0.01,0.03,"), missing="zero").row_count == 81
    truncated_lines = [line.rpartition(",")[0] for line in LINES[1:9]]
    assert_returns_match_frame(read_returns_from_text("\n".join([LINES[0], *truncated_lines, *LINES[9:]])), FRAME[8:])
