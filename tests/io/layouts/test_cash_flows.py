"""Deposits and withdrawals in an account's equity."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import AmbiguousInputError, InputError
from pbo_core.io import read_returns
from tests.io.helpers import make_returns_frame, make_text_upload, read_returns_from_text

RESULTS = make_returns_frame(60, 1).iloc[:, 0].mask(np.arange(60) == 0, 0.0)


def make_account(flows_by_row, results=RESULTS):
    """Return the equity, flows and profit of an account that opens with 10,000 and earns `results`."""
    flows = pd.Series(0.0, results.index)
    flows.iloc[list(flows_by_row)] = list(flows_by_row.values())
    equity = [10_000.0]
    for result, flow in zip(results[1:], flows[1:], strict=True):
        equity.append(round(equity[-1] * (1 + result) + flow, 2))
    account = pd.DataFrame({"equity": equity, "flows": flows})
    return account.assign(profit=(account["equity"].diff() - flows).fillna(0).round(2))


ACCOUNT = make_account({12: 3000, 40: -2000})
EQUITY, FLOWS, PROFIT = (ACCOUNT[name] for name in ACCOUNT)


def read_columns(columns, **options):
    return read_returns_from_text(pd.DataFrame(columns).to_csv(), **options)


def assert_true_returns(returns):
    np.testing.assert_allclose(returns.values[:, 0], RESULTS[1:], atol=2e-6)


@pytest.mark.parametrize(
    "columns",
    [
        {"Deposits": FLOWS},
        {"Cash Flow": FLOWS.replace(0, np.nan)},
        {"Net deposits": 10_000 + FLOWS.cumsum()},
        {"Deposits": FLOWS.clip(lower=0), "Withdrawals": -FLOWS.clip(upper=0)},
        {"Deposits": FLOWS, "Drawdown": EQUITY / EQUITY.cummax() - 1},
        {"PnL": PROFIT},
        {"Gain": PROFIT},
        {"Cumulative PnL": PROFIT.cumsum().round(2)},
    ],
)
def test_flows_proved_by_the_table_are_removed_from_equity(columns):
    returns = read_columns({"NAV": EQUITY} | columns)
    assert_true_returns(returns)
    assert returns.provenance.has_cash_flows


@pytest.mark.parametrize("heading", ["Funding", "Einzahlung"])
def test_unknown_column_that_explains_jumps_raises_a_question(heading):
    columns = {"Equity": EQUITY, heading: FLOWS}
    with pytest.raises(AmbiguousInputError) as error:
        read_columns(columns)
    assert [answer.value for answer in error.value.answers] == [heading, "none", "wide"]
    assert_true_returns(read_columns(columns, **error.value.answers[0].options))
    np.testing.assert_allclose(read_columns(columns, cash_flows="none").values[:, 0], EQUITY.pct_change()[1:])


def test_deposit_too_small_to_prove_raises_a_question():
    account = make_account({12: 50})
    with pytest.raises(AmbiguousInputError, match="may include deposits"):
        read_columns({"Equity": account["equity"], "Deposits": account["flows"]})


def test_equity_under_an_unknown_heading_is_found_beside_deposits():
    assert_true_returns(read_columns({"Total": EQUITY, "Deposits": FLOWS}))


def test_invalid_flow_is_refused_and_not_taken_as_zero():
    with pytest.raises(InputError, match="holds '-2k'"):
        read_columns({"Equity": EQUITY, "Deposits": FLOWS.astype(str).mask(FLOWS < 0, "-2k")})


def test_stated_flows_need_no_known_heading():
    assert_true_returns(read_columns({"Saldo": EQUITY, "Aporte": FLOWS}, cash_flows="Aporte"))


def test_flows_are_subtracted_from_profit_in_money():
    returns = read_columns({"Equity": EQUITY, "Deposits": FLOWS}, kind="cumulative_pnl")
    np.testing.assert_allclose(returns.values[:, 0], PROFIT[1:], atol=1e-6)
    with pytest.raises(InputError, match="`kind` is return"):
        read_columns({"Equity": EQUITY, "Deposits": FLOWS}, kind="return")


def test_occasional_costs_are_not_taken_for_withdrawals():
    account = make_account({12: -5, 40: -5})
    with pytest.raises(AmbiguousInputError, match="net result"):
        read_columns({"Equity": account["equity"], "PnL": account["profit"]})


def get_answers(columns, **options):
    with pytest.raises(AmbiguousInputError) as error:
        read_columns(columns, **options)
    return error.value.answers


@pytest.mark.parametrize("options", [{}, {"cash_flows": "Deposits"}], ids=str)
def test_constant_deposit_is_not_assumed_to_be_a_running_total(options):
    losses = RESULTS[:13] - 0.02
    account = make_account(dict.fromkeys(range(1, 13), 200), losses)
    columns = {"Equity": account["equity"], "Deposits": account["flows"]}
    assert {"Deposits:in", "Deposits:total_in"} <= {answer.value for answer in get_answers(columns, **options)}
    np.testing.assert_allclose(read_columns(columns, cash_flows="Deposits:in").values[:, 0], losses[1:], atol=2e-6)


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(
    "flows",
    [{"Credit": FLOWS.clip(lower=0), "Debit": -FLOWS.clip(upper=0)}, {"Cash flow": -FLOWS}],
    ids=["unsigned", "inverted"],
)
def test_flows_with_unconventional_signs_raise_a_question_whose_first_answer_is_right(flows, is_stated):
    columns = {"Equity": EQUITY} | flows
    answers = get_answers(columns, cash_flows=list(flows) if is_stated else ())
    assert_true_returns(read_columns(columns, **answers[0].options))


@pytest.mark.parametrize(
    "derived", [{"Return": EQUITY.pct_change()}, {"PnL": EQUITY.diff().round(2)}], ids=["return", "profit"]
)
def test_result_derived_from_equity_does_not_hide_its_flows(derived):
    assert_true_returns(read_columns({"Equity": EQUITY, "Deposits": FLOWS} | derived))


@pytest.mark.parametrize("sign", [1, -1])
def test_listed_fees_are_not_taken_for_withdrawals(sign):
    fees = pd.Series(np.where(np.arange(60) % 5 == 4, 300.0, 0), EQUITY.index)
    assert_true_returns(read_columns({"Equity": EQUITY, "PnL": PROFIT + fees, "Fees": sign * fees}, column="Equity"))


@pytest.mark.parametrize(
    "flows_by_row",
    [dict.fromkeys(range(1, 60), 100), dict.fromkeys(range(1, 60, 2), 100), dict.fromkeys(range(5, 60, 10), -200)],
    ids=["every row", "every second row", "withdrawals the size of fees"],
)
def test_flows_that_profit_only_suggests_raise_a_question(flows_by_row):
    account = make_account(flows_by_row)
    columns = {"Equity": account["equity"], "PnL": account["profit"]}
    assert_true_returns(read_columns(columns, **get_answers(columns)[0].options))


def test_flows_follow_their_account_in_long_tables_and_joined_files():
    frames = {
        name: account[["equity", "flows"]].set_axis(["Equity", "Deposits"], axis=1)
        for name, account in (("a", ACCOUNT), ("b", make_account({})))
    }
    uploads = [make_text_upload(frame.to_csv(), f"{name}.csv") for name, frame in frames.items()]
    for source in (uploads, pd.concat(frames, names=["Account"]).reset_index()):
        np.testing.assert_allclose(read_returns(source).values, np.column_stack([RESULTS[1:]] * 2), atol=2e-6)


def test_zero_equity_before_funding_is_left_out_and_counted():
    equity = make_account({})["equity"].mask(np.arange(60) < 5, 0.0)
    returns = read_columns({"Equity": equity})
    np.testing.assert_allclose(returns.values[:, 0], RESULTS[6:], atol=2e-6)
    assert returns.provenance.skipped_rows == {"unfunded": 5}


def test_alpaca_history_is_dated_in_new_york():
    seconds = (EQUITY.index + pd.Timedelta(hours=20)).tz_localize("America/New_York").as_unit("s").asi8
    history = pd.DataFrame(
        {"timestamp": seconds, "equity": EQUITY, "profit_loss": PROFIT, "profit_loss_pct": RESULTS.round(4)}
    )
    returns = read_returns_from_text(history.to_csv(index=False))
    assert_true_returns(returns)
    assert list(returns.index.normalize()) == list(RESULTS.index[1:])


def test_flex_report_gives_its_time_weighted_return():
    days = RESULTS.index.strftime("%Y%m%d")
    report = pd.DataFrame(
        {"ClientAccountID": "U1", "FromDate": days, "ToDate": days, "EndingValue": EQUITY, "TWR": 100 * RESULTS}
    )
    returns = read_returns_from_text(report.to_csv(index=False))
    np.testing.assert_allclose(returns.values[:, 0], RESULTS)
    assert list(returns.index) == list(RESULTS.index)
