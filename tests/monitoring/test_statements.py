"""Checks of account statements: cash flows, trading days, continued tables and rows that are left out."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from tests.monitoring.helpers import HISTORY, LIVE, compound, get_warning_codes, make_frozen_study, to_upload

pytestmark = pytest.mark.usefixtures("today_at_first_row", "library_root")

LOSSES = LIVE[:70] - LIVE[:70].mean() - 0.0035


@pytest.fixture
def study():
    return make_frozen_study()


def make_statement(returns, flows=None):
    """Return the equity, profit and deposits of an account that starts with 100,000 on the history's last day."""
    flows = pd.Series(flows or {}, dtype=float).reindex(range(len(returns)), fill_value=0)
    rows = [(100_000.0, 0.0, 0.0)]
    for period_return, flow in zip(returns, flows, strict=True):
        profit = rows[-1][0] * period_return
        rows.append((rows[-1][0] + profit + flow, profit, flow))
    return pd.DataFrame(rows, returns.index.insert(0, HISTORY.index[-1]), ["Equity", "Profit", "Deposits"])


@pytest.mark.parametrize("columns", [["Equity", "Deposits"], ["Equity", "Profit"]], ids=str)
@pytest.mark.parametrize(
    ("returns", "flows", "status"),
    [(LOSSES, {10: 14_000, 30: 14_000}, "stop"), (LIVE[:70], {5: -30_000}, "on_track"), (LIVE[:70], {}, "on_track")],
    ids=["deposits", "withdrawal", "no flow"],
)
def test_check_removes_cash_flows_from_equity(study, columns, returns, flows, status):
    result = study.check(to_upload(make_statement(returns, flows)[columns]))

    assert (result.status, result.total) == (status, pytest.approx(compound(returns)))
    assert "jump" not in get_warning_codes(result)


def test_profit_column_proves_small_deposit_and_real_crash(study):
    returns = LIVE[:70].mask(np.arange(70) == 60, -0.09)

    result = study.check(to_upload(make_statement(returns, {7: 150})[["Equity", "Profit"]].round(2)), column="Equity")

    assert result.total == pytest.approx(compound(returns), abs=1e-6)
    assert "jump" not in get_warning_codes(result)


def test_check_asks_when_unmarked_deposits_may_hide_stop(study):
    equity = make_statement(LOSSES, {2: 14_000, 12: 14_000})["Equity"]

    with pytest.raises(pbo.AmbiguousInputError, match="the status is stop") as error_info:
        study.check(equity, keep=True)

    assert study.monitor.stored_live_check is None
    result = study.check(equity, **error_info.value.answers[0].options)
    assert (result.status, result.total) == ("on_track", pytest.approx(equity.iloc[-1] / 100_000 - 1))
    assert "jump" not in get_warning_codes(result)


def test_money_study_subtracts_cash_flows_by_default():
    statement = make_statement(LOSSES, {5: 300_000})

    result = make_frozen_study(HISTORY * 4e5).check(to_upload(statement))

    assert result.total == pytest.approx(statement["Profit"].sum())
    assert "Took deposits or withdrawals out of 1 row." in result.reading


@pytest.mark.parametrize("heading", ["Return", "PnL"])
def test_column_derived_from_equity_does_not_disprove_deposits(study, heading):
    equity = make_statement(LOSSES, {2: 14_000, 12: 14_000})["Equity"].round(2)
    derived = equity.pct_change() if heading == "Return" else equity.diff().round(2)

    with pytest.raises(pbo.AmbiguousInputError, match="the status is stop"):
        study.check(to_upload(pd.DataFrame({"Equity": equity, heading: derived.fillna(0)})))


def test_bare_equity_does_not_overwrite_rows_kept_net_of_cash_flows(study):
    statement = make_statement(LIVE[:70], {5: 1500})
    study.check(to_upload(statement[:21]), cash_flows="Deposits", keep=True)

    with pytest.raises(pbo.AmbiguousInputError, match="differs from the kept results in 1 row") as error_info:
        study.check(statement["Equity"], keep=True)

    assert study.monitor.stored_live_check.total == pytest.approx(compound(LIVE[:20]))
    result = study.check(statement["Equity"], **error_info.value.answers[0].options)
    assert result.total == pytest.approx(statement["Equity"].iloc[-1] / 100_000 - 1)


@pytest.mark.parametrize("heading", ["Deposits", "Profit"])
def test_bare_equity_after_rows_with_cash_flows_asks(study, heading):
    statement = make_statement(LOSSES, {2: 9000} | dict.fromkeys(range(40, 70, 2), 1500))
    study.check(to_upload(statement[["Equity", heading]][:16]), column="Equity", keep=True)
    study.check(to_upload(statement[["Equity", heading]][15:31]), column="Equity", kind="equity", keep=True)
    pbo.save_study(study)
    study = pbo.open_study(study.id)

    with pytest.raises(pbo.AmbiguousInputError, match="this equity does not") as error_info:
        study.check(statement["Equity"][30:], keep=True)

    assert study.check(to_upload(statement[30:]), cash_flows="Deposits").total == pytest.approx(compound(LOSSES))
    assert study.check(statement["Equity"][30:], **error_info.value.answers[0].options).rows == 70


def test_check_of_files_of_which_one_lacks_cash_flows_raises(study):
    statement = make_statement(LOSSES, {2: 9000, 50: 1500})
    with pytest.raises(pbo.InputError, match=r"but b\.csv does not"):
        study.check([to_upload(statement[["Equity", "Deposits"]][:31]), to_upload(statement[["Equity"]][30:], "b.csv")])


@pytest.mark.parametrize("extra_columns", [{}, {"Margin": 12.5}])
def test_check_joins_overlapping_equity_files(study, extra_columns):
    statement = make_statement(LOSSES, {2: 9000, 35: 9000, 50: 9000})[["Equity", "Deposits"]]
    parts = statement[30:].assign(**extra_columns), statement[:41], statement[1:40]

    result = study.check([to_upload(part, f"{index}.csv") for index, part in enumerate(parts)])

    assert (result.rows, result.total) == (70, pytest.approx(compound(LOSSES)))


@pytest.mark.parametrize(("row_count", "columns"), [(70, ["Equity"]), (70, ["Equity", "Deposits"]), (2, ["Equity"])])
def test_equity_below_zero_is_total_loss_and_stops(study, row_count, columns):
    statement = make_statement(LIVE[:row_count], {0: 20_000} if "Deposits" in columns else None)[columns]
    statement.iloc[-2:, 0] = -500.0, -650.0

    result = study.check(to_upload(statement))

    assert (result.status, result.total) == ("stop", -1)


def test_stop_from_unmarked_withdrawal_names_jump_and_is_retracted_by_cash_flows(study):
    statement = make_statement(LIVE[:70], {5: -30_000})

    study.check(statement["Equity"], keep=True)

    (message,) = (warning.message for warning in study.monitor.stored_live_check.warnings if warning.code == "jump")
    assert f"at {LIVE.index[5].date()}" in message
    assert "the stop is false" in message
    study.check(to_upload(statement[["Equity", "Deposits"]]), keep=True)
    result = study.monitor.stored_live_check
    assert (result.status, result.total) == ("on_track", pytest.approx(compound(LIVE[:70])))
    assert any("were cleared" in revision for revision in study.ledger.revisions)


@pytest.mark.parametrize("form", ["sheets", "repeated header", "files"])
def test_check_reads_every_part_of_continued_table(study, form):
    equity = make_statement(LOSSES)[["Equity"]].rename_axis("Date")
    parts = equity[:22], equity[22:]
    with pd.ExcelWriter(workbook := io.BytesIO()) as writer:
        for name, part in zip(("first", "second"), parts, strict=True):
            part.to_excel(writer, sheet_name=name)
    source = {
        "sheets": Upload("live.xlsx", workbook.getvalue()),
        "repeated header": Upload("live.csv", "\n".join(part.to_csv() for part in parts).encode()),
        "files": [to_upload(part, f"{index}.csv") for index, part in enumerate(parts)],
    }[form]

    result = study.check(source)

    assert (result.status, result.rows, result.total) == ("stop", 70, pytest.approx(compound(LOSSES)))


def test_check_asks_which_magic_number_is_the_pick():
    study, profits = make_frozen_study(HISTORY * 1e5), (1e5 * LOSSES).round(2)
    lines = [
        f"{day:%Y-%m-%d} 10:00,{day:%Y-%m-%d} 15:00,buy,{amount:.2f},{magic}"
        for day, profit in profits.items()
        for magic, amount in ((11, profit), (22, 100 - profit))
    ]
    upload = Upload("trades.csv", "\n".join(["Open Time,Close Time,Type,Profit,Magic", *lines]).encode())

    with pytest.raises(pbo.AmbiguousInputError, match="Magic"):
        study.check(upload)
    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        study.check(upload, candidate_column="Magic")

    results = [study.check(upload, candidate_column="Magic", **answer.options) for answer in error_info.value.answers]
    assert [(result.status, result.total) for result in results] == [
        ("stop", pytest.approx(profits.sum())),
        ("on_track", pytest.approx(7000 - profits.sum())),
    ]


def test_calendar_day_statement_carries_weekends_and_holiday_into_next_trading_day(study):
    trading_returns = LIVE[:70].drop(LIVE.index[12])
    calendar_returns = trading_returns.reindex(pd.date_range(HISTORY.index[-1], LIVE.index[69])[1:], fill_value=2e-6)
    equity = make_statement(calendar_returns)["Equity"]

    result = study.check(equity)

    assert result.curve.index.equals(trading_returns.index)
    assert result.curve.tolist() == pytest.approx((equity[trading_returns.index] / 100_000 - 1).tolist())
    assert f"Carried {len(calendar_returns) - 69} non-trading rows" in result.reading


def test_check_counts_rows_left_out_and_warns_unless_they_are_the_backtest(study):
    backtest = study.check(pd.concat([HISTORY["s03"][-30:], LIVE[:70]]))
    account = study.check(pd.concat([HISTORY["s01"][-30:], LIVE[:70]]).rename("account"))

    assert (backtest.skipped_rows, get_warning_codes(backtest)) == ({"backtest": 30}, [])
    assert (account.skipped_rows, get_warning_codes(account)) == ({"inside_history": 30}, ["rows_skipped"])
    assert "Left out 30 rows dated inside the studied history." in account.reading


def test_equity_of_zero_before_funding_is_counted_and_not_live(study):
    equity = pd.concat([LIVE[:5] * 0, 48_759 * (1 + LIVE[5:80]).cumprod()]).rename("Equity")

    result = study.check(equity)

    assert (result.rows, result.total) == (74, pytest.approx(compound(LIVE[6:80])))
    assert result.skipped_rows == {"unfunded": 5, "starting_level": 1}


@pytest.mark.parametrize("seed", range(12))
def test_total_is_invariant_to_cash_flows_splits_and_repeated_uploads(study, seed):
    """A third of the statements have a row for each trading day, a third for each calendar day, a third are polled."""
    generator = np.random.default_rng(seed)
    returns = LIVE[:40]
    if seed % 3 == 1:
        returns = returns.reindex(pd.date_range(HISTORY.index[-1], periods=58)[1:], fill_value=3e-6)
    elif seed % 3 == 2:
        times = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in returns.index for hour in (10, 13, 16)])
        returns = pd.Series(generator.normal(0.0005, 0.005, len(times)), times)
    flow_rows = generator.choice(len(returns), 5, replace=False)
    flows = dict(zip(flow_rows, generator.uniform(-15_000, 40_000, 5), strict=True))
    statement = make_statement(returns, flows)[["Equity", "Deposits"]]
    edges = [0, *np.sort(generator.choice(np.arange(2, len(returns), 2), 4, replace=False)), len(returns)]
    parts = [to_upload(statement.iloc[start : end + 1]) for start, end in pairwise(edges)]
    options = {"kind": "equity", "column": "Equity", "cash_flows": "Deposits", "keep": True}

    for part, end in zip(parts, edges[1:], strict=True):
        assert study.check(part, **options).total == pytest.approx(compound(returns.iloc[:end]))
    for repeated in [*(parts[index] for index in generator.permutation(len(parts))), to_upload(statement)]:
        assert study.check(repeated, **options).total == pytest.approx(compound(returns))

    assert study.ledger.revisions == ()
