"""Trade lists: closed trades, costs, transfers, and alignment to a daily calendar."""

import pandas as pd
import pytest

from pbo_core import AmbiguousInputError, InputError
from pbo_core.io import read_returns
from tests.io.helpers import join_notes, make_returns_frame, make_text_upload, read_returns_from_text
from tests.io.platform_exports import TRADING_DAYS, make_trades, make_zip_upload

TWO_ROWS_PER_TRADE = """Trade #,Type,Date/Time,Signal,Profit %,Profit EUR,Cum. Profit EUR
1,Entry long,2022-03-03 10:00,go,1.2,120,120
1,Exit long,2022-03-08 15:00,stop,1.2,120,120
2,Entry short,2022-03-08 15:00,go,-0.2,-20,100
2,Exit short,2022-03-08 16:00,stop,-0.2,-20,100
3,Entry long,2022-03-09 10:00,go,0.7,70,170
3,Exit long,2022-03-10 10:00,Open,0.7,70,170
"""
ONE_ROW_PER_TRADE = """Entry time,Exit time,Profit,Cum. net profit
2/28/2022 9:31:00 AM,3/1/2022 1:05:00 PM,"($1,200.50)","($1,200.50)"
3/10/2022 9:31:00 AM,3/10/2022 3:00:00 PM,$300.00,($900.50)
"""
TRADES = make_trades()


def make_ninjatrader_frame(trades, profit_column="gross"):
    columns = {
        "Entry time": "entry",
        "Exit time": "exit",
        "Profit": profit_column,
        "Cum. net profit": "total",
        "Commission": "fee",
    }
    return pd.DataFrame({heading: trades[name] for heading, name in columns.items()})


def make_frame_upload(frame, name):
    return make_text_upload(frame.to_csv(index=False), name)


def test_closed_trade_counts_once_on_its_exit_date():
    returns = read_returns_from_text(TWO_ROWS_PER_TRADE)
    assert returns.values[:, 0].tolist() == [0, 0, 0, 100]
    assert (returns.unit, returns.get_row_label(3), returns.max_holding_bars) == ("pnl", "2022-03-08", 3)
    assert "1 trade still open" in join_notes(returns)
    assert "open positions is invisible" in join_notes(returns)


def test_trade_lists_align_to_one_calendar():
    returns = read_returns(
        [make_text_upload(TWO_ROWS_PER_TRADE, "one.csv"), make_text_upload(ONE_ROW_PER_TRADE, "two.csv")]
    )
    assert list(returns.index) == list(pd.bdate_range("2022-02-28", "2022-03-10"))
    assert returns.frame.sum().to_dict() == {"one": 100, "two": -900.5}


def test_strategy_column_gives_one_candidate_per_strategy():
    trades = pd.DataFrame(
        {"Strategy": ["a 1", "a\xa01 ", "b"], "Exit time": pd.date_range("2022-03-01", periods=3), "PnL": [1.0, 2, -4]}
    )
    assert read_returns(trades).frame.to_dict("list") == {"a 1": [1, 2, 0], "b": [0, 0, -4]}


def test_invalid_trade_lists_are_rejected():
    with pytest.raises(InputError, match="row 3, the profit 'lots'"):
        read_returns_from_text(ONE_ROW_PER_TRADE.replace("$300.00", "lots"))
    with pytest.raises(InputError, match="limit is 200 years"):
        read_returns_from_text(ONE_ROW_PER_TRADE.replace("3/1/2022", "3/1/2922"))
    with pytest.raises(InputError, match="`kind` cannot be equity"):
        read_returns_from_text(ONE_ROW_PER_TRADE, kind="equity")
    with pytest.raises(InputError, match=r"a\.csv is a list of trades and b\.csv is not"):
        read_returns(
            [make_text_upload(ONE_ROW_PER_TRADE, "a.csv"), make_text_upload(make_returns_frame().to_csv(), "b.csv")]
        )


def test_event_sampled_equity_is_resampled_to_last_daily_value():
    returns = read_returns_from_text(
        "<DATE>\t<BALANCE>\t<EQUITY>\n2022.03.01 09:00\t100\t100\n2022.03.01 17:30\t100\t110\n"
        "2022.03.03 08:10\t100\t50\n2022.03.03 11:45\t100\t99\n"
    )
    assert returns.values[:, 0] == pytest.approx([0.1, 0, -0.1])
    assert returns.get_row_label(0) == "2022-03-01"


@pytest.mark.parametrize("names", [["Equity", "Bonds", "Cash"], ["Equity", "Balance", "Growth"]])
def test_candidate_named_equity_is_not_an_equity_export(names):
    assert read_returns_from_text(make_returns_frame().set_axis(names, axis=1).to_csv()).candidate_count == 3


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("profit_column", ["gross", "net"])
def test_running_total_determines_whether_profit_is_net(profit_column, step):
    returns = read_returns(make_ninjatrader_frame(TRADES, profit_column)[::step])
    assert returns.values.sum() == pytest.approx(TRADES.net.sum())
    assert "adds up to the running total in 'Cum. net profit'" in join_notes(returns)


def test_unreconciled_costs_are_ambiguous():
    frame = (
        make_ninjatrader_frame(TRADES)
        .rename(columns={"Cum. net profit": "Cum. profit"})
        .assign(**{"Cum. profit": TRADES.gross.cumsum()})
    )
    with pytest.raises(AmbiguousInputError, match="before or after Commission") as raised:
        read_returns(frame)
    totals = [read_returns(frame, **choice.options).values.sum() for choice in raised.value.answers]
    assert totals == pytest.approx([TRADES.net.sum(), TRADES.gross.sum()])
    assert f"{TRADES.net.sum():.2f}" in raised.value.answers[0].consequence


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (make_ninjatrader_frame(TRADES).drop(index=7).to_csv(index=False), {}),
        (make_ninjatrader_frame(TRADES).to_csv(index=False), {"column": "Profit"}),
        (make_ninjatrader_frame(TRADES, "net").iloc[:, :3].to_csv(index=False) + "Total,,9999\n", {}),
    ],
    ids=["missing trade", "explicit gross column", "wrong totals row"],
)
def test_total_mismatch_adds_a_note(text, options):
    assert read_returns_from_text(text, **options).get_notes_by_code("total_mismatch")


def test_deposit_is_excluded_and_balance_still_reconciles():
    frame = pd.DataFrame({"Close time": TRADES.exit, "Type": "buy", "Profit": TRADES.net})
    frame.loc[9, ["Type", "Profit"]] = "Deposit", 4000.0
    returns = read_returns(frame.assign(Balance=100 + frame.Profit.cumsum()))
    assert returns.values.sum() == pytest.approx(TRADES.net.drop(9).sum())
    assert "adds up to the running total in 'Balance'" in join_notes(returns)
    with pytest.raises(InputError, match="running total or a price"):
        read_returns(frame.assign(Balance=100 + frame.Profit.cumsum()), column="Balance")


@pytest.mark.parametrize(
    ("windows", "trade_count", "message"),
    [
        ((slice(40), slice(45, 85), slice(90, None)), 12, "do not overlap"),
        ((slice(40), slice(90, None)), 2, "do not overlap"),
        ((slice(None), slice(None), slice(75, None)), 24, "run2 overlap little"),
    ],
)
def test_trade_lists_from_different_periods_are_not_zero_filled(windows, trade_count, message):
    uploads = [
        make_frame_upload(make_ninjatrader_frame(make_trades(seed, trade_count, TRADING_DAYS[days])), f"run{seed}.csv")
        for seed, days in enumerate(windows)
    ]
    with pytest.raises(AmbiguousInputError, match=message) as raised:
        read_returns(uploads)
    assert raised.value.option == "missing"


@pytest.mark.parametrize("empty_text", ["Entry time;Exit time;Profit\n", '""\n', ""])
def test_run_without_trades_is_a_flat_candidate(empty_text):
    sparse_upload = make_frame_upload(make_ninjatrader_frame(make_trades(5, 2, TRADING_DAYS[50:70])), "rare.csv")
    returns = read_returns(
        [
            make_text_upload(empty_text, "idle.csv"),
            make_frame_upload(make_ninjatrader_frame(TRADES), "busy.csv"),
            sparse_upload,
        ]
    )
    assert (returns.names, returns.active_row_counts.tolist()) == (("idle", "busy", "rare"), [0, 24, 2])
    with pytest.raises(InputError, match=r"idle\.csv: The (table has no rows|file is empty)"):
        read_returns([make_text_upload(empty_text, "idle.csv"), make_text_upload(make_returns_frame().to_csv())])


def test_consecutive_lists_of_the_same_strategies_are_stacked():
    halves = [
        pd.concat([make_trades(seed, 9, days).assign(Run=f"r{seed}") for seed in (1, 2)])
        for days in (TRADING_DAYS[:60], TRADING_DAYS[60:])
    ]
    frames = [half.rename(columns={"exit": "Exit time", "net": "Net profit"}) for half in halves]
    returns = read_returns(
        [
            make_frame_upload(frame[["Run", "Exit time", "Net profit"]], f"{index}.csv")
            for index, frame in enumerate(frames)
        ]
    )
    assert returns.frame.sum().to_dict() == pytest.approx(pd.concat(halves).groupby("Run").net.sum().to_dict())


def test_slightly_lower_profit_column_is_offered_as_net():
    frame = pd.DataFrame({"dateclosed": TRADES.exit, "pnl": TRADES.gross, "pnlcomm": TRADES.net})
    with pytest.raises(AmbiguousInputError, match="'pnl' or pnlcomm is net") as raised:
        read_returns(frame)
    assert raised.value.answers[0].options == {"column": ("pnlcomm",)}


@pytest.mark.parametrize("heading", ["Spesen", "Frais", "Rollover", "IBComm", "Financing"])
def test_cost_heading_synonyms_raise_ambiguity(heading):
    frame = pd.DataFrame({"Exit time": TRADES.exit, "Profit": TRADES.gross, heading: TRADES.fee})
    with pytest.raises(AmbiguousInputError) as raised:
        read_returns(frame)
    assert read_returns(frame, **raised.value.answers[0].options).values.sum() == pytest.approx(TRADES.net.sum())


@pytest.mark.parametrize(
    ("heading", "second_profit"),
    [("Result", TRADES.gross - 40), ("Net", TRADES.net + 4), ("Profit USD", TRADES.gross * 1.1)],
    ids=["high costs", "with rebates", "in the account's currency"],
)
def test_second_profit_column_is_offered_first(heading, second_profit):
    with pytest.raises(AmbiguousInputError) as raised:
        read_returns(pd.DataFrame({"Exit time": TRADES.exit, "Profit": TRADES.gross, heading: second_profit}))
    assert raised.value.answers[0].options == {"column": (heading,)}


@pytest.mark.parametrize(
    ("row_type", "symbol", "is_counted"),
    [("Einzahlung", "", 0), ("2", "", 0), ("Deposit/Withdrawal", "USD", 0), ("Fee", "", 1), ("Credit spread", "X", 1)],
)
def test_row_without_symbol_is_a_transfer_unless_it_is_a_charge(row_type, symbol, is_counted):
    frame = pd.DataFrame({"Close time": TRADES.exit, "Type": "buy", "Symbol": "X", "Profit": TRADES.net})
    frame.loc[9, ["Type", "Symbol", "Profit"]] = row_type, symbol, -400.0
    returns = read_returns(frame, cash_flows="none")  # "Credit spread" is otherwise a question.
    assert returns.values.sum() == pytest.approx(TRADES.net.drop(9).sum() - 400 * is_counted)
    assert ("no result: row 10" in join_notes(returns)) != is_counted


@pytest.mark.parametrize(
    ("heading", "closed_value", "open_value"),
    [("Status", "Done", "Running"), ("is_open", False, True), ("Exit time", TRADES.exit, pd.Timestamp(0))],
)
def test_open_trade_is_excluded(heading, closed_value, open_value):
    frame = pd.DataFrame({"Exit time": TRADES.exit, "Profit": TRADES.net} | {heading: closed_value})
    frame.loc[23, heading] = open_value
    assert read_returns(frame).values.sum() == pytest.approx(TRADES.net[:23].sum())


def test_order_named_open_still_closes_its_trade():
    assert read_returns_from_text(TWO_ROWS_PER_TRADE.replace("stop", "Open")).values.sum() == 100


def test_strategy_without_closed_trades_is_a_candidate_and_text_file_is_skipped():
    text = "Strategy,Exit time,Profit\na,2022-03-01,5\nb,,7\na,2022-03-03,-2\n"
    returns = read_returns(make_zip_upload({"trades.csv": text, "notes.txt": "Tried in March\n"}))
    assert returns.frame.sum().to_dict() == {"a": 3, "b": 0}
