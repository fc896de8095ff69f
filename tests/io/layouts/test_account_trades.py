"""Trade lists from live accounts: several systems, currencies, signs of costs, and totals under a holdout."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import AmbiguousInputError, InputError
from pbo_core.diagnostics.data.audit import audit_data
from pbo_core.io import read_returns
from tests.io.helpers import join_notes, make_text_upload, read_returns_from_text

DAYS = pd.bdate_range("2023-05-01", periods=8)
TRADES = pd.DataFrame({"Open time": DAYS, "Close time": DAYS, "Profit": [50.0, -20, 35, -10, 80, -45, 15, 5]})


@pytest.mark.parametrize("heading", ["Magic", "EA name", "Bot", "Account"])
def test_column_of_several_systems_raises_a_question(heading):
    trades = TRADES.assign(**{heading: [7, 9] * 4})
    with pytest.raises(AmbiguousInputError) as error:
        read_returns(trades)
    totals = [read_returns(trades, **answer.options).frame.sum().to_dict() for answer in error.value.answers]
    assert totals == [{"7": 180, "9": -70}, {"strategy": 110}]
    assert read_returns(TRADES.assign(**{heading: 7})).candidate_count == 1


@pytest.mark.parametrize(("known_costs", "totals"), [({}, [86, 110]), ({"Fee": 1.0}, [78, 102, 110])], ids=str)
def test_negative_column_under_an_unknown_heading_may_be_a_cost(known_costs, totals):
    trades = TRADES.assign(Prowizja=-3.0, MAE=-7.0, **known_costs)
    with pytest.raises(AmbiguousInputError, match="Prowizja") as error:
        read_returns(trades)
    assert [read_returns(trades, **answer.options).values.sum() for answer in error.value.answers] == totals


def test_candidate_column_splits_by_any_heading():
    returns = read_returns(TRADES.assign(Symbol=["EURUSD", "XAUUSD"] * 4), candidate_column="Symbol")
    assert returns.frame.sum().to_dict() == {"EURUSD": 180, "XAUUSD": -70}


@pytest.mark.parametrize("columns", [{"Profit": ["$5", "¥700"] * 4}, {"Currency": ["USD", "JPY"] * 4}])
def test_profits_in_two_currencies_are_not_added(columns):
    with pytest.raises(InputError, match="in JPY and USD"):
        read_returns(TRADES.assign(**columns))
    returns = read_returns(TRADES.assign(Strategy=["a", "b"] * 4, **columns))
    assert "currencies" in [finding.code for finding in audit_data(returns) if finding.serious]


def test_mostly_negative_cost_column_is_not_subtracted():
    with pytest.raises(InputError, match="would raise the profit"):
        read_returns(TRADES.assign(Fees=[-3.0] * 7 + [1]), cost_columns="Fees")


def test_swap_of_mixed_signs_is_offered_with_either_sign():
    trades = TRADES.assign(Swap=[3.0] * 7 + [-1])
    with pytest.raises(AmbiguousInputError) as error:
        read_returns(trades)
    assert [read_returns(trades, **answer.options).values.sum() for answer in error.value.answers] == [130, 90, 110]


def test_reconciliation_note_says_that_rows_were_left_out():
    trades = TRADES.assign(Balance=1000 + TRADES["Profit"].cumsum())
    assert "What was read adds up" in join_notes(read_returns(trades))
    for returns in (read_returns(trades, start=DAYS[2].date()), read_returns(read_returns(trades), end=DAYS[5].date())):
        assert "What was read adds up" not in join_notes(returns)


def test_notes_and_holding_time_do_not_depend_on_the_holdout():
    trades = TRADES.assign(Balance=1000 + TRADES["Profit"].cumsum() + 30 * (np.arange(8) >= 2))
    changed = pd.concat([trades, trades.tail(1).assign(**{"Open time": DAYS[0], "Profit": 999.0})])
    original, other = (read_returns(frame, end=DAYS[5].date()) for frame in (trades, changed))
    assert original.notes == other.notes
    assert other.max_holding_bars == 0
    assert "Counted 6 closed trades" in join_notes(other)


def test_tradingview_partial_exit_is_no_mismatch_unless_the_final_total_differs():
    def read_list(final_total):
        rows = [(1, 2, -4, -44), (2, 4, 104, 100), (3, 5, 30, final_total)]
        return read_returns_from_text(
            "Trade #,Type,Date/Time,Profit $,Cum. Profit $\n"
            + "".join(
                f"{number},{side} Long,2023-05-0{day} 10:00,{profit},{total}\n"
                for number, exit_day, profit, total in rows
                for side, day in (("Entry", 1), ("Exit", exit_day))
            )
        )

    assert not read_list(130).get_notes_by_code("total_mismatch")
    assert read_list(150).get_notes_by_code("total_mismatch")


def test_metatrader4_statement_gives_net_closed_trades():
    def format_row(*cells):
        return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"

    def format_order(ticket, side, day, swap, profit):
        time = f"2023.05.0{day} 10:00:00"
        return format_row(ticket, time, side, 1, "gbpusd", 1.2, 0, 0, time, 1.3, -6, 0, swap, profit)

    header = ["Ticket", "Open Time", "Type", "Size", "Item", "Price", "S / L", "T / P", "Close Time", "Price"]
    amounts = ["Commission", "Taxes", "Swap", "Profit"]
    rows = [
        format_row(*header, *amounts),
        format_row(1, "2023.05.01 08:00:00", "balance", "Deposit", *[""] * 9, "5 000.00"),
        format_order(2, "buy", 2, -1.5, "1 200.00"),
        format_order(3, "sell", 3, 0.5, -80),
        format_row(
            4, "2023.05.03 11:00:00", "buy limit", 1, "gbpusd", 1.1, 0, 0, "2023.05.04 09:00:00", 1.2, "cancelled"
        ),
        format_row("Closed P/L:", "1 107.00"),
        format_row(*header[:8], "", "Price", *amounts),
        format_order(5, "buy", 4, 0, 900),
    ]
    returns = read_returns(make_text_upload(f"<html><table>{''.join(rows)}</table></html>", "statement.htm"))
    assert returns.values[:, 0].tolist() == [1192.5, -85.5]
    assert returns.provenance.skipped_rows == {"open_trade": 1, "transfer": 1}
    assert "adds up to the report's net profit" in join_notes(returns)


def test_freqtrade_date_before_year_one_is_an_input_error():
    result = (
        '{"strategy": {"a": {"backtest_start": "-0001-01-01", "backtest_end": "2023-01-05", "trades": '
        '[{"open_date": "2023-01-02", "close_date": "2023-01-03", "profit_abs": 1}]}}}'
    )
    with pytest.raises(InputError, match="year -1"):
        read_returns(make_text_upload(result, "result.json"))
