"""Read options on tables, prices and existing `Returns`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError, Returns
from pbo_core.config.settings import ReadOptions
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import interpret_table, load_table, read_prices, read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    join_notes,
    make_equity_frame,
    make_returns_frame,
    make_text_upload,
    read_returns_from_text,
)

FRAME = make_returns_frame()
CLOSE = make_equity_frame(FRAME)["rule a"]
BARS = pd.DataFrame({"Open": CLOSE, "High": CLOSE + 9, "Low": CLOSE - 9, "Close": CLOSE + 1, "Adj Close": CLOSE})
BARS_BY_TICKER = pd.concat({"ABC": BARS}, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1)


def insert_missing(frame, rows, column=1):
    frame = frame.copy()
    frame.iloc[rows, column] = np.nan
    return frame


@pytest.mark.parametrize(
    "source", [FRAME, make_equity_frame(FRAME), insert_missing(FRAME, 70), read_returns(FRAME)], ids=range(4)
)
def test_start_and_end_are_inclusive(source):
    assert_returns_match_frame(read_returns(source, start="2021-02-01", end="2021-02-26"), FRAME.loc["2021-02"])


def test_misspelled_column_error_suggests_closest_name():
    with pytest.raises(InputError, match="Did you mean 'rule a'"):
        read_returns(FRAME, benchmark="rulea")


def test_annual_risk_free_rate_converts_to_per_period_series():
    daily_rate = 1.05 ** (1 / 252) - 1
    assert read_returns(FRAME, risk_free=0.05).risk_free.tolist() == [daily_rate] * 80
    assert read_returns(FRAME, risk_free=0).risk_free is None
    pnl_returns = read_returns(FRAME * 1e4, risk_free=0.05, capital=1e4)
    assert (pnl_returns.unit, pnl_returns.risk_free.iloc[0]) == ("pnl", daily_rate * 1e4)
    assert read_returns(pnl_returns, periods_per_year=1, capital=100).risk_free.iloc[0] == pytest.approx(5)
    with pytest.raises(InputError, match="Set `capital`"):
        read_returns(FRAME * 1e4, risk_free=0.05)


def test_risk_free_column_of_annual_yields_is_rejected():
    assert read_returns(FRAME.assign(rf=0.0001), risk_free="rf").risk_free.name == "rf"
    with pytest.raises(InputError, match="yearly yield"):
        read_returns(FRAME.assign(rf=0.03), risk_free="rf")


def test_set_aside_retains_the_first_duplicate():
    frame = FRAME.assign(flat=0.0, duplicate=FRAME["rule b"], reversed=FRAME["rule b"].to_numpy()[::-1])
    assert read_returns(frame, set_aside=True).names == (*FRAME.columns, "reversed")


def test_options_on_existing_returns_leave_attributes_aligned():
    frame = FRAME.set_axis([5, 10, 20], axis=1)
    returns = replace(read_returns(frame, turnover=frame.abs()), holding_bars_by_name={"5": 4, "10": 9})
    assert read_returns(returns) is returns
    assert interpret_table(load_table(returns, ReadOptions()), ReadOptions()) is returns
    subset = read_returns(returns, benchmark="10", start="2021-02-01")
    assert subset.parameters.iloc[:, 0].tolist() == [5, 20]
    assert np.array_equal(subset.turnover, np.abs(subset.values))
    assert subset.benchmark.tolist() == frame.loc["2021-02-01":, 10].tolist()
    assert subset.max_holding_bars == 4
    with pytest.raises(InputError, match="`kind` cannot change it"):
        read_returns(returns, "equity")


def test_turnover_is_aligned_by_name_and_date():
    turnover = make_equity_frame(FRAME)
    returns = read_returns(FRAME, exclude="rule b", turnover=turnover.iloc[::-1, ::-1])
    assert np.array_equal(returns.turnover, turnover.iloc[1:, [0, 2]])


@pytest.mark.parametrize(
    ("turnover", "message"),
    [
        (FRAME.abs().iloc[:, :2], "no column for rule c"),
        (FRAME.abs().assign(other=1.0), "not candidates: other"),
        (FRAME.abs()[1:], "lacks 1 row of the results, the first at 2021-01-04"),
        (FRAME.abs().to_numpy()[1:], "79 rows"),
        (FRAME, "'rule b' at 2021-01-04 is -"),
        (insert_missing(FRAME.abs(), 0), "'rule b' at 2021-01-04 is missing"),
    ],
    ids=range(6),
)
def test_mismatched_turnover_is_rejected(turnover, message):
    with pytest.raises(InputError, match=message):
        read_returns(FRAME, turnover=turnover)


@pytest.mark.parametrize(
    "source",
    [
        CLOSE,
        BARS,
        BARS_BY_TICKER,
        make_text_upload(BARS_BY_TICKER.to_csv()),
        make_text_upload(BARS.assign(Volume="1.2M")[::-1].to_csv()),
    ],
)
def test_read_prices_selects_the_adjusted_close(source):
    prices = read_prices(source, ReadOptions())
    assert (prices.close.tolist(), prices.periods_per_year) == (CLOSE.tolist(), 252)


def test_invalid_price_error_names_the_row():
    incomplete_bars = insert_missing(BARS, 1, 4)
    with pytest.raises(InputError, match="2021-01-04 is 0"):
        read_prices(incomplete_bars.fillna(0), ReadOptions())
    with pytest.raises(AmbiguousInputError, match="2021-01-04"):
        read_prices(incomplete_bars, ReadOptions())
    assert len(read_prices(incomplete_bars, ReadOptions(missing="drop_rows")).close) == 80


def test_price_bars_are_rejected_as_candidates():
    with pytest.raises(InputError, match="one market's prices"):
        read_returns_from_text(BARS.to_csv())


def test_max_holding_bars_ignores_excluded_candidates():
    entries, exits = FRAME.index[[0, 0, 1, 70]], FRAME.index[[2, 60, 4, 71]]
    trades = pd.DataFrame({"Run": list("abcc"), "Entry time": entries, "Exit time": exits, "Profit": [5.0, 6, 7, 8]})
    assert [read_returns(trades, exclude=names).max_holding_bars for names in ((), "b", ["b", "c"])] == [60, 3, 2]
    assert read_returns(read_returns(trades), exclude="b").max_holding_bars == 3


def test_parameters_are_numeric_after_benchmark_is_removed():
    columns = pd.MultiIndex.from_tuples([(5, 100), (10, 20), ("index", "")], names=["fast", "slow"])
    frame = FRAME.set_axis(columns, axis=1)
    for source in (frame, make_text_upload(frame.to_csv()), read_returns(frame)):
        parameters = read_returns(source, benchmark="index").parameters
        assert parameters.to_dict("list") == {"fast": [5, 10], "slow": [100, 20]}


def test_returns_constructor_validates_and_copies_values():
    values, names = FRAME.to_numpy().copy(), tuple(FRAME)
    returns = Returns(values, names, FRAME.index, "return", 252)
    values[3, 1] = np.nan
    assert_returns_match_frame(returns, FRAME)
    with pytest.raises(InputError, match="'rule b' holds nan at 2021-01-07"):
        Returns(values, names, FRAME.index, "return", 252)
    with pytest.raises(InputError, match="one column per name"):
        Returns(values, names[:2], FRAME.index, "return", 252)
    with pytest.raises(InputError, match="'rule b' needs a number for each row"):
        replace(returns, benchmark=insert_missing(FRAME, 3)["rule b"])


def test_cash_options_override_cash_detection():
    frame = FRAME.assign(deposit=1e-4)
    assert read_returns(frame).cash_like_mask.tolist() == [False, False, False, True]
    overridden = read_returns(frame, cash="rule a", not_cash="deposit")
    assert overridden.cash_like_mask.tolist() == [True, False, False, False]
    assert "Declared to be strategies, not cash: deposit" in join_notes(overridden)
    with pytest.raises(InputError, match="both cash and not cash"):
        read_returns(frame, cash="deposit", not_cash="deposit")


def test_late_thousands_point_after_decimal_commas_parses_as_thousands():
    rows = [
        f"{date:%d.%m.%Y};{row_index % 7 - 3},25;0,5"
        for row_index, date in enumerate(pd.bdate_range("2020-01-01", periods=300))
    ]
    text = "\n".join(["Datum;a;b", *rows, "01.06.2021;1.234;-1,5"])
    values = read_returns_from_text(text, kind="pnl").values
    assert values[[0, -1]].tolist() == [[-3.25, 0.5], [1234, -1.5]]
