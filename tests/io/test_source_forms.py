"""In-memory tables, and less common forms of files, dates, names and kinds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pbo_core import AmbiguousInputError, InputError
from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    make_equity_frame,
    make_returns_frame,
    make_text_upload,
    read_returns_from_text,
    write_to_upload,
)

FRAME = make_returns_frame()
POLARS_FRAME = pl.from_pandas(FRAME.reset_index()).with_columns(pl.col("Date").cast(pl.Date))


@pytest.mark.parametrize(
    "source",
    [
        POLARS_FRAME,
        POLARS_FRAME.to_dict(),
        pa.Table.from_pandas(FRAME),
        dict(FRAME.items()),
        write_to_upload(FRAME.reset_index().to_feather, "sweep.feather"),
        make_text_upload(FRAME.to_csv(date_format="%Y年%m月%d日")),
        make_text_upload(FRAME.to_csv(date_format="%Y%m%d", index_label=False)),
    ],
    ids=["polars", "polars columns", "arrow", "dict", "feather", "cjk dates", "header one cell short"],
)
def test_source_gives_the_same_matrix_as_a_dataframe(source):
    returns = read_returns(source)
    assert_returns_match_frame(returns, FRAME)
    assert returns.names == tuple(FRAME)


def test_polars_series_is_one_candidate():
    assert read_returns(POLARS_FRAME["rule b"]).frame["rule b"].tolist() == FRAME["rule b"].tolist()


def test_dict_of_unequal_columns_is_an_input_error():
    with pytest.raises(InputError, match="dict cannot be made into a table"):
        read_returns({"a": [0.1, 0.2], "b": [0.1]})


def test_exhausted_memory_is_not_reported_as_a_damaged_file(monkeypatch):
    def raise_memory_error(file):
        raise MemoryError

    monkeypatch.setattr("pbo_core.io.parsing.file_formats.read_parquet_frame", raise_memory_error)
    with pytest.raises(InputError, match="not enough memory"):
        read_returns(write_to_upload(FRAME.to_parquet, "sweep.parquet"))


@pytest.mark.parametrize("first_row", [0, 1])
def test_cumulative_percent_counts_from_zero(first_row):
    returns = read_returns(make_equity_frame(FRAME, 100)[first_row:] - 100, kind="cumulative_percent")
    assert_returns_match_frame(returns, FRAME)


@pytest.mark.parametrize(
    "template",
    [
        "SMA(fast={}, slow_ma={})",
        "fast={}_slow_ma={}",
        "fast={} slow_ma={}",
        "SMA(fast={}; slow_ma={})",
        "SMA[fast={}; slow_ma={}]",
    ],
)
def test_parameters_are_read_from_common_name_forms(template):
    names = [template.format(fast, slow) for fast, slow in ((5, 50), (5, 100), (10, 50))]
    parameters = read_returns(FRAME.set_axis(names, axis=1)).parameters
    assert parameters.to_dict("list") == {"fast": [5, 5, 10], "slow_ma": [50, 100, 50]}


def test_varying_function_name_and_text_values_are_parameters():
    names = ["SMA(side=long_only_n=5)", "EMA(side=long_only_n=5)", "EMA(side=both_n=9)"]
    assert read_returns(FRAME.set_axis(names, axis=1)).parameters.to_dict("list") == {
        "parameter": ["SMA", "EMA", "EMA"],
        "side": ["long_only", "long_only", "both"],
        "n": [5, 5, 9],
    }


def test_files_that_share_unknown_headings_raise_a_question():
    frames = [make_returns_frame(seed=seed).set_axis(["Ergebnis", "Kauf", "Verkauf"], axis=1) for seed in range(3)]
    uploads = [make_text_upload(frame.to_csv(), f"run {number}.csv") for number, frame in enumerate(frames)]
    with pytest.raises(AmbiguousInputError, match="share their headings") as error:
        read_returns(uploads)
    expected = pd.concat([frame["Ergebnis"] for frame in frames], axis=1)
    assert_returns_match_frame(read_returns(uploads, **error.value.answers[0].options), expected)
    assert read_returns(uploads, **error.value.answers[-1].options).candidate_count == 9


def test_equity_logged_twice_under_one_date_gives_the_last_value():
    equity = make_equity_frame(FRAME).iloc[:, 0].rename("Equity").rename_axis("Date")
    logged = pd.concat([equity.iloc[[7]] + 5, equity]).sort_index(kind="stable")
    np.testing.assert_allclose(read_returns_from_text(logged.to_csv()).values[:, 0], FRAME.iloc[:, 0], atol=1e-12)


def test_freqtrade_market_data_beside_results_is_no_candidate():
    market_data = write_to_upload(FRAME.reset_index().to_feather, "backtest-result-2023_market_change.feather")
    assert read_returns([make_text_upload(FRAME.to_csv()), market_data]).names == tuple(FRAME)
