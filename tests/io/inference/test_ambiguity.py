"""The choices that `AmbiguousInputError` offers, and the options that resolve it."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pbo_core
from pbo_core import AmbiguousInputError, InputError
from pbo_core.config.settings import ReadOptions, substitute_setting_titles
from pbo_core.io import load_table, read_prices, read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    make_returns_frame,
    make_text_upload,
    read_returns_from_text,
)
from tests.io.platform_exports import make_trades, make_unknown_platform_csv, make_workbook_upload, sum_daily_pnl
from tests.io.run_exports import FRAME, PRICE, get_ambiguity_error


def test_unknown_trade_list_gives_preview_and_is_read_with_explicit_columns():
    trades = make_trades()
    error = pickle.loads(pickle.dumps(get_ambiguity_error(make_unknown_platform_csv(trades))))
    assert error.preview.columns == ("Went in", "Came out", "At", "Won", "Paid")
    assert error.preview.rows[1][1:4] == (str(trades.exit[1]), f"{trades.price[1]:g}", f"{trades.gross[1]:g}")
    assert str(trades.exit[1]) in str(error)
    assert error.answers[0].options == {"layout": "trades", "date_column": "Came out", "column": ("Won",)}
    options = {"date_column": "came out", "column": "Won", "cost_columns": "Paid"}
    returns = read_returns(make_unknown_platform_csv(trades), **options)
    assert_returns_match_frame(returns, sum_daily_pnl(trades, returns.index).to_frame())
    assert load_table(make_unknown_platform_csv(trades), ReadOptions.from_dict(options)).preview == error.preview


def test_header_rows_and_date_column_override_detection():
    text = "2020-01-01,1,2,3\n" * 3 + FRAME.to_csv()
    assert_returns_match_frame(read_returns_from_text(text, header_rows=4), FRAME)
    two_date_frame = FRAME.reset_index().assign(Traded=FRAME.index + pd.Timedelta("7D"))
    assert_returns_match_frame(read_returns(two_date_frame, date_column="Traded"), FRAME.shift(7, "D"))


def test_parameter_like_integers_can_be_declared_periods():
    frame = pd.DataFrame({"a": [3, 9, 2, 7, 5], "b": [8, 1, 6, 2, 4], "c": [0.5, -2.5, 1.5, -3.5, 2.5]})
    assert read_returns(frame, "pnl", **get_ambiguity_error(frame).answers[0].options).candidate_count == 3


def test_small_percentages_without_a_sign_are_ambiguous():
    error = get_ambiguity_error(10 * FRAME)
    assert re.search(r"1\d\d% volatility", error.question)
    returns = read_returns(10 * FRAME, **error.answers[0].options)
    assert_returns_match_frame(returns, FRAME / 10)
    assert returns.summary.endswith(f"median volatility {(FRAME / 10).std().median() * 252**0.5:.1%}")
    assert read_returns(5 * FRAME).unit == "return"


def test_ambiguity_offers_only_valid_choices():
    incomplete_frame = make_returns_frame(candidate_count=4)
    incomplete_frame.iloc[20, 1:] = np.nan
    assert [choice.value for choice in get_ambiguity_error(incomplete_frame).answers] == ["drop_rows", "zero"]
    mixed_frame = FRAME.assign(market=PRICE, old=0.0)
    choices = get_ambiguity_error(mixed_frame, exclude="old").answers
    assert [choice.options for choice in choices[:2]] == [{"benchmark": "market"}, {"exclude": ("old", "market")}]
    assert "equity" not in [choice.value for choice in choices]
    for choice in choices:
        assert read_returns(mixed_frame, **{"exclude": "old"} | choice.options).candidate_count >= 3


def test_summary_sheet_offers_other_sheets_and_hidden_sheet_is_skipped():
    rows = [["Date", *FRAME], *([str(date.date()), *row] for date, row in zip(FRAME.index, FRAME.values, strict=True))]
    summary = [["", "a", "b"], ["Sharpe", 1.1, 0.2], ["CAGR", 0.1, 0.3]]
    workbook = make_workbook_upload({"Summary": summary, "Notes": [["none"]], "Daily": rows})
    error = get_ambiguity_error(workbook)
    assert (error.sheet_names, [choice.value for choice in error.answers]) == (("Summary", "Notes", "Daily"), ["Daily"])
    with pytest.raises(InputError) as raised:
        read_returns(workbook, sheet="Notes")
    assert raised.value.sheet_names == error.sheet_names
    assert_returns_match_frame(
        read_returns(make_workbook_upload({"Old": rows[:9], "New": rows}, hidden_sheets=["Old"])), FRAME
    )


@pytest.mark.parametrize("header", [False, ["Eröffnung", "Schluss"]])
def test_prices_without_close_heading_are_read_with_column_option(header):
    upload = make_text_upload(pd.DataFrame({"open": PRICE + 1, "close": PRICE}).to_csv(header=header))
    with pytest.raises(AmbiguousInputError) as raised:
        read_prices(upload, ReadOptions())
    for options in (raised.value.answers[1].options, {"column": 3}):
        assert read_prices(upload, ReadOptions.from_dict(options)).close == pytest.approx(PRICE.to_numpy())


def test_option_names_in_messages_have_backticks_for_title_substitution():
    assert (
        substitute_setting_titles("Set `missing` or `n_trials`, not `x`.")
        == "Set “Missing values” or “Number of trials”, not `x`."
    )
    source = "".join(path.read_text("utf-8") for path in Path(pbo_core.io.__file__).parent.rglob("*.py"))
    assert not re.findall(rf"(?i)\b(?:un)?set ({'|'.join(ReadOptions.model_fields)})\b(?!\")", source)
