"""Tests that the fast paths for delimited text give the same results as the general parser."""

import pytest

from pbo_core import InputError, progress
from pbo_core.config.settings import ReadOptions
from pbo_core.io import load_table, loader, read_returns
from pbo_core.io.parsing import delimited
from tests.io.helpers import make_returns_frame, make_text_upload, read_returns_from_text

RUN_CSVS = [run.rename("return").to_csv() for _, run in make_returns_frame(30).items()]
HEADER, FIRST_LINE, *OTHER_LINES = RUN_CSVS[1].splitlines(keepends=True)
FIRST_DATE = FIRST_LINE.split(",")[0]
SECOND_FILES = {
    "same format": RUN_CSVS[1],
    "starts later": "".join([HEADER, *OTHER_LINES]),
    "newest first": "".join([HEADER, *OTHER_LINES[::-1], FIRST_LINE]),
    "missing value": "".join([HEADER, f"{FIRST_DATE},\n", *OTHER_LINES]),
    "infinite": "".join([HEADER, f"{FIRST_DATE},Infinity\n", *OTHER_LINES]),
    "text": "".join([HEADER, f"{FIRST_DATE},oops\n", *OTHER_LINES]),
    "percent": "".join([HEADER, f"{FIRST_DATE},1%\n", *OTHER_LINES]),
    "long row": "".join([HEADER, f"{FIRST_DATE},0,5\n", *OTHER_LINES]),
    "invalid date": "".join([HEADER, "2021-02-30,0.01\n", *OTHER_LINES]),
    "repeated date": "".join([HEADER, FIRST_LINE, FIRST_LINE, *OTHER_LINES]),
    "totals": RUN_CSVS[1] + "Total,0.5\n",
    "other heading": RUN_CSVS[1].replace("return", "return %"),
    "row numbers": HEADER
    + "".join(f"{line.split(',')[0]},{index}\n" for index, line in enumerate([FIRST_LINE, *OTHER_LINES])),
}


def load_table_or_error(texts):
    try:
        table = load_table(
            [make_text_upload(text, f"run{index}.csv") for index, text in enumerate(texts)], ReadOptions()
        )
    except InputError as error:
        return str(error), error.preview
    return (
        table.frame.to_csv(),
        table.notes,
        table.column_errors,
        table.percent_cell_columns,
        table.percent_heading_columns,
    )


@pytest.mark.parametrize("second_file", SECOND_FILES.values(), ids=SECOND_FILES)
def test_format_cache_does_not_change_result(second_file, monkeypatch):
    texts, parse_file = [RUN_CSVS[0], second_file, RUN_CSVS[2]], loader.parse_file
    cached_result = load_table_or_error(texts)
    monkeypatch.setattr(loader, "parse_file", lambda file, options, _: parse_file(file, options, {}))
    assert cached_result == load_table_or_error(texts)


def test_header_is_detected_once_for_files_with_same_format(monkeypatch):
    calls, find_table_header = [], delimited.find_table_header
    monkeypatch.setattr(delimited, "find_table_header", lambda *args: calls.append(args) or find_table_header(*args))
    assert (
        read_returns([make_text_upload(text, f"run{index}.csv") for index, text in enumerate(RUN_CSVS)]).candidate_count
        == 3
    )
    assert len(calls) == 1


def test_directory_reports_progress_for_each_file(tmp_path):
    for name, run in make_returns_frame(30, 4).items():
        run.to_csv(tmp_path / f"{name}.csv")
    reports = []
    with progress(lambda *report: reports.append(report)):
        read_returns(tmp_path)
    assert list(dict.fromkeys(fraction for description, fraction in reports if description == "Reading")) == [
        0,
        0.25,
        0.5,
        0.75,
    ]


@pytest.mark.parametrize("max_small_file_bytes", [0, 2**22])
@pytest.mark.parametrize("names", [("TRUE", "false"), ("NA", "x"), ("05", "inf")])
def test_labels_resembling_values_are_preserved(names, max_small_file_bytes, monkeypatch):
    monkeypatch.setattr(delimited, "_MAX_SMALL_FILE_BYTES", max_small_file_bytes)
    frame = make_returns_frame(30, 2).set_axis(names, axis=1).rename_axis(columns="rule")
    assert read_returns_from_text(frame.stack().rename("return").to_csv()).names == names


def test_numeric_fast_path_matches_general_parser():
    frame = make_returns_frame(4000, 40) / 3
    text = frame.to_csv()
    fast_result, general_result = read_returns_from_text(text), read_returns_from_text(text + "\nSource: a test\n")
    assert len(text) > 2 * 2**20
    assert (fast_result.values == frame.to_numpy()).all()
    assert fast_result.index.equals(general_result.index)
    assert fast_result.values == pytest.approx(general_result.values, rel=1e-12)


def test_numeric_fast_path_rejects_cell_moved_to_next_row():
    lines = make_returns_frame(400, 3).to_csv().splitlines()
    lines[300], _, moved_cell = lines[300].rpartition(",")
    lines[301] = f"{moved_cell},{lines[301]}"
    with pytest.raises(InputError, match="Row 302 has more cells"):
        read_returns_from_text("\n".join(lines))


@pytest.mark.parametrize(
    "last_row",
    [
        "{},5,0.5",
        " {},5,0.5",
        "NA,5,0.5",
        '"{}",5,0.5',
        "{},5.0,0.5",
        "{},5,N/A",
        "{},5,x",
        "{},5",
        "{},5,0.5\n\n#",
    ],
)
def test_long_table_result_does_not_depend_on_file_size(last_row, monkeypatch):
    wide_frame = make_returns_frame(200, 3).round(5)
    wide_frame.iloc[-1, -1] = 0.5
    long_frame = wide_frame.rename_axis(columns="rule").stack().rename("return").reset_index().assign(window=5)
    text = long_frame.iloc[:, [0, 1, 3, 2]].to_csv(index=False).removesuffix(f"{wide_frame.columns[-1]},5,0.5\n")

    def read_returns_or_error():
        try:
            returns = read_returns_from_text(text + last_row.format(wide_frame.columns[-1]))
        except InputError as error:
            return str(error)
        return (
            returns.values.tolist(),
            returns.names,
            returns.index.tolist(),
            returns.notes,
            returns.parameters.to_dict(),
        )

    expected = read_returns_or_error()
    monkeypatch.setattr(delimited, "_MAX_SMALL_FILE_BYTES", 0)
    if last_row == "{},5,0.5":
        assert expected[0] == wide_frame.to_numpy().tolist()
    assert read_returns_or_error() == expected


@pytest.mark.parametrize("missing_token", ["", "NA", "-"])
def test_large_trade_list_excludes_final_open_trade(missing_token, monkeypatch):
    days = make_returns_frame(500, 1).index.strftime("%Y-%m-%d")
    rows = [f"{'ab'[index % 2]},{days[index]},{days[index + 1]},{index % 7 - 2}.5" for index in range(499)]
    monkeypatch.setattr(delimited, "_MAX_SMALL_FILE_BYTES", 0)
    returns = read_returns_from_text(
        "\n".join(["strategy,entry_time,exit_time,pnl", *rows, f"a,{days[-1]},{missing_token},9.5"])
    )
    assert returns.values.sum() == sum(float(row.rpartition(",")[2]) for row in rows)
