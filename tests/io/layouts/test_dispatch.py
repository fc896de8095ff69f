"""Detection of the wide, long and transposed layouts, with their headers, names and number formats."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    join_notes,
    make_returns_frame,
    read_returns_from_text,
    write_to_upload,
)

FRAME = make_returns_frame()
LINES = FRAME.to_csv().splitlines()
GRID = make_returns_frame(candidate_count=4).set_axis(
    pd.MultiIndex.from_product([[5, 10], [0.5, 1.5]], names=["fast", "stop"]), axis=1
)
GRID_NAMES = ("fast=5, stop=0.5", "fast=5, stop=1.5", "fast=10, stop=0.5", "fast=10, stop=1.5")
LONG = GRID.stack(["fast", "stop"]).rename("ret")


def insert_lines(line_index, *lines):
    return "\n".join([*LINES[:line_index], *lines, *LINES[line_index:]])


@pytest.mark.parametrize(
    "read_grid",
    [
        lambda: read_returns(GRID),
        lambda: read_returns(GRID.T),
        lambda: read_returns(LONG),
        lambda: read_returns(LONG.reset_index()),
        lambda: read_returns(GRID.astype("Float64")),
        lambda: read_returns_from_text(GRID.to_csv()),
        lambda: read_returns_from_text(GRID.T.to_csv()),
        lambda: read_returns_from_text(LONG.reset_index().to_csv()),
        lambda: read_returns(write_to_upload(GRID.to_excel, "grid.xlsx")),
        lambda: read_returns(write_to_upload(GRID.to_parquet, "grid.parquet")),
    ],
)
def test_grid_parameters_are_preserved_in_every_layout(read_grid):
    returns = read_grid()
    assert_returns_match_frame(returns, GRID)
    assert returns.names == GRID_NAMES
    assert returns.parameters.to_dict("list") == {"fast": [5, 5, 10, 10], "stop": [0.5, 1.5, 0.5, 1.5]}


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        (insert_lines(0, "My sweep", "Created,2022-03-04", ""), "2 lines above"),
        (insert_lines(0, "Created,2022-03-04"), ""),
        (insert_lines(0, ",Trend,,Carry"), ""),
        (insert_lines(1, "(day),(ratio),(ratio),(ratio)"), ""),
        (insert_lines(30, ""), "Skipped 1 row"),
        (insert_lines(30, LINES[0]), "Skipped 1 row"),
        (insert_lines(99, "Total,1,2,3"), "Total"),
        (insert_lines(99, "", "Summe,1,2,3", "Made with care"), "2 rows below"),
        (insert_lines(99, "", "Gross", *LINES), "first table"),
        (insert_lines(99, *LINES), "first table"),
        (insert_lines(99, "", "Year,a,b,c,d,e", "2021,1,2,3,4,5"), "first table"),
        (FRAME.assign(comment="checked").to_csv(), "comment"),
        (FRAME.reset_index().to_csv(), "numbers the rows"),
        (FRAME[::-1].to_csv(), "newest first"),
        (FRAME.sample(frac=1, random_state=0).to_csv(), "Sorted"),
        (FRAME.rename(columns=lambda name: f'"{name}"').to_csv(sep=" ").replace('"""', '"'), ""),
    ],
    ids=range(16),
)
def test_content_around_the_table_is_ignored(text, expected_note):
    returns = read_returns_from_text(text)
    assert_returns_match_frame(returns, FRAME)
    assert returns.names == tuple(FRAME.columns)
    assert expected_note in join_notes(returns)


@pytest.mark.parametrize("names", [["<script>", "=1+1", "NA"], ["10", "0.5", "a,b"], ["'tis", "-x", "stop 2%"]])
def test_special_characters_in_names_are_preserved(names):
    frame = FRAME.set_axis(names, axis=1)
    for text in (frame.to_csv(), frame.T.to_csv(), frame.stack().to_csv()):
        returns = read_returns_from_text(text)
        assert returns.names == tuple(names)
        assert_returns_match_frame(returns, frame)


def test_formula_escape_is_removed_from_names():
    frame = FRAME.set_axis(["'=1+1", "'@a", "''=b"], axis=1)
    assert (
        read_returns_from_text(frame.to_csv()).names
        == read_returns_from_text(frame.stack().to_csv()).names
        == ("=1+1", "@a", "''=b")
    )


def test_duplicate_names_are_made_distinct():
    returns = read_returns_from_text(FRAME.set_axis(["a", "a", "a (2)"], axis=1).to_csv())
    assert returns.names == ("a", "a (3)", "a (2)")
    assert "share 1 name" in join_notes(returns)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("values", [[5, 10, 20], [0.5, 1.5, 2.5]])
def test_numeric_headings_become_parameter_values(values, is_dated):
    returns = read_returns_from_text(FRAME.set_axis(values, axis=1).to_csv(index=is_dated))
    assert returns.row_count == 80
    assert returns.parameters.iloc[:, 0].tolist() == values


@pytest.mark.parametrize("is_dated", [True, False])
def test_headerless_table_retains_its_first_row(is_dated):
    returns = read_returns_from_text(FRAME.to_csv(header=False, index=is_dated))
    assert returns.names == ("c001", "c002", "c003")
    assert np.array_equal(returns.values, FRAME)


def test_floats_round_trip_exactly_through_text():
    frame = FRAME / 3
    assert np.array_equal(read_returns_from_text(frame.to_csv()).values, frame)
    assert np.array_equal(read_returns_from_text(frame.to_csv(sep=";", decimal=",")).values, frame)


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.250"), (";", "1,250"), (",", '"1,250"')])
def test_decimal_or_thousands_separator_is_ambiguous(separator, cell):
    text = "Date,a,b\n2021-01-04,CELL,-12\n2021-01-05,-300,7\n".replace(",", separator).replace("CELL", cell)
    with pytest.raises(AmbiguousInputError) as raised:
        read_returns_from_text(text)
    assert raised.value.option == "decimal"
    first_values = {read_returns_from_text(text, decimal=choice.value).values[0, 0] for choice in raised.value.answers}
    assert first_values == {1.25, 1250}


def test_unicode_minus_parses_as_negative():
    assert_returns_match_frame(read_returns_from_text(FRAME.to_csv().replace(",-", ",−")), FRAME)
    short_numbers = make_returns_frame(5, 10).round(2)  # Charset detection alone would choose Windows-1252.
    assert_returns_match_frame(
        read_returns_from_text(short_numbers.to_csv(sep="\t").replace("\t-", "\t−")), short_numbers
    )


def test_long_table_selects_the_result_among_other_measures():
    long_frame = FRAME.rename_axis(columns="rule").stack().rename("return").reset_index()
    long_frame.insert(1, "position", np.sign(long_frame["return"]))
    assert_returns_match_frame(read_returns_from_text(long_frame.to_csv(index=False)), FRAME)
    with pytest.raises(AmbiguousInputError, match="which column is each run's net result"):
        read_returns_from_text(long_frame.rename(columns={"return": "outcome"}).to_csv(index=False))
    with pytest.raises(InputError, match="2021-01-04 is repeated for 'rule a'"):
        read_returns_from_text(pd.concat([long_frame, long_frame[:1]]).to_csv(index=False))


def test_duplicated_wide_table_is_not_read_as_long():
    with pytest.raises(InputError, match="2021-01-04 is repeated"):
        read_returns_from_text(pd.concat([FRAME, FRAME]).to_csv())


@pytest.mark.parametrize(
    "text",
    [
        "window,band,Sharpe\n10,1.5,0.3\n10,2.5,0.1\n20,1.5,-0.2\n",
        "window,lag,outcome\n10,1,0.3\n10,2,0.1\n20,1,-0.2\n20,2,0.4\n",
        "number,value,datetime_start,params_n\n0,0.4,2024-01-01 10:00:01,5\n1,0.2,2024-01-01 10:00:02,9\n",
        ",a,b\nvolatility,0.1,0.2\nskew,-0.3,0.1\nbest day,0.04,0.05\n",
        "Year,Jan,Feb,Mar,Apr,May,Jun\n2020,1,2,-1,3,1,2\n2021,0,1,2,-2,1,1\n",
    ],
)
def test_table_without_time_axis_is_rejected_with_docs_link(text):
    with pytest.raises(InputError, match=r"no common time axis.*docs/inputs\.md"):
        read_returns_from_text(text)


def test_saved_index_is_not_a_candidate():
    assert_returns_match_frame(read_returns_from_text(FRAME.reset_index().set_axis([0, 1] * 40).to_csv()), FRAME)
    with pytest.raises(InputError, match="neither dates nor in order"):
        read_returns(FRAME.set_axis(pd.Index(np.linspace(0.01, 0.02, 80), name="threshold")))


def test_single_column_of_decimal_commas_is_ambiguous():
    text = FRAME["rule a"].to_csv(index=False, sep=";", decimal=",", float_format="%.6f")
    with pytest.raises(AmbiguousInputError, match="one number or two"):
        read_returns_from_text(text)
    assert np.array_equal(read_returns_from_text(text, decimal="comma").values, FRAME[["rule a"]])


def test_header_offset_by_one_cell_is_realigned():
    frame = FRAME.set_axis(list("abc"), axis=1)
    savetxt_upload = write_to_upload(lambda stream: np.savetxt(stream, frame, header="a b c"), "sweep.txt")
    for returns in (read_returns_from_text(frame.to_csv(index_label=False)), read_returns(savetxt_upload)):
        assert returns.names == ("a", "b", "c")
        assert np.array_equal(returns.values, frame)


@pytest.mark.parametrize(
    ("totals", "is_reconciled"), [(FRAME.sum(), True), ((1 + FRAME).prod() - 1, True), (FRAME.max(), False)]
)
def test_totals_row_is_reconciled(totals, is_reconciled):
    returns = read_returns_from_text(insert_lines(99, ",".join(["Total", *map("{:.6f}".format, totals)])))
    assert ("adds up to the row of totals" in join_notes(returns)) == is_reconciled
    assert (not returns.get_notes_by_code("total_mismatch")) == is_reconciled


def test_key_value_names_become_parameters():
    returns = read_returns_from_text(GRID.set_axis(GRID_NAMES, axis=1).assign(index=0.001).to_csv(), benchmark="index")
    assert returns.parameters.to_dict("list") == {"fast": [5, 5, 10, 10], "stop": [0.5, 1.5, 0.5, 1.5]}


def test_column_appended_to_grid_inherits_no_parameter():
    grid = pd.concat({1: GRID, 2: -GRID}, axis=1, names=["lag"])
    grid["SP500", "", ""] = 0.001
    for source in (write_to_upload(grid.to_csv, "grid.csv"), write_to_upload(grid.to_excel, "grid.xlsx")):
        assert read_returns(source).names[-1] == "SP500"


def test_html_table_with_merged_cells_gives_grid_names():
    for frame in (GRID, LONG.to_frame()):
        returns = read_returns_from_text(frame.to_html())
        assert_returns_match_frame(returns, GRID)
        assert returns.names == GRID_NAMES
