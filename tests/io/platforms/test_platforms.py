import json

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core import AmbiguousInputError, InputError
from pbo_core.diagnostics.data.audit import audit_data
from pbo_core.io import Upload, read_returns
from tests.io import platform_exports
from tests.io.helpers import assert_returns_match_frame, join_notes, make_returns_frame
from tests.io.platform_exports import (
    END_DATE,
    INITIAL_CAPITAL,
    START_DATE,
    TRADING_DAYS,
    make_csv_upload,
    make_trades,
    sum_daily_pnl,
)

TRADE_LISTS = [make_trades(seed) for seed in range(3)]
CALENDAR_DAYS = pd.date_range(START_DATE, END_DATE)
RETURNS = make_returns_frame(90)


def compute_expected_pnl(days=TRADING_DAYS, trade_lists=TRADE_LISTS):
    return pd.concat([sum_daily_pnl(trades, days) for trades in trade_lists], axis=1)


def get_finding_codes(returns):
    return {finding.code for finding in audit_data(returns)}


def write_uploads(directory, files):
    for file in files:
        (directory / file.name).parent.mkdir(exist_ok=True)
        (directory / file.name).write_bytes(file.data)
    return directory


@pytest.mark.parametrize(
    ("make_report", "suffix"),
    [
        (platform_exports.make_mt5_xlsx, "xlsx"),
        (platform_exports.make_mt5_html, "html"),
        (platform_exports.make_mt4_html, "htm"),
        (platform_exports.make_tradingview_xlsx, "xlsx"),
    ],
)
def test_report_yields_net_profit_period_capital_and_parameters(make_report, suffix, tmp_path):
    files = [
        make_report(trades, f"run{number}.{suffix}", window=10 * number) for number, trades in enumerate(TRADE_LISTS, 1)
    ]
    returns = read_returns(write_uploads(tmp_path, files))
    assert_returns_match_frame(returns, compute_expected_pnl())
    assert (returns.names, returns.unit, returns.capital) == (("run1", "run2", "run3"), "pnl", INITIAL_CAPITAL)
    assert returns.parameters.to_dict("list") == {"Window": [10, 20, 30]}
    max_holding_days = np.busday_count(
        *(TRADE_LISTS[0][column].to_numpy("M8[D]") for column in ("entry", "exit"))
    ).max()
    assert returns.holding_bars_by_name["run1"] == max_holding_days
    assert "adds up to" in join_notes(returns)
    assert "do not add up" not in join_notes(returns)


@pytest.mark.parametrize(
    "file",
    [
        make_csv_upload(platform_exports.make_mt5_deal_rows(TRADE_LISTS[0]), "deals.csv"),
        make_csv_upload(
            platform_exports.make_mt5_deal_rows(TRADE_LISTS[0], platform_exports.MT5_SPANISH_HEADER), "deals.csv"
        ),
        make_csv_upload(
            [
                [*row, *[None] * (13 - len(row)), 7]
                for row in platform_exports.make_mt5_deal_rows(TRADE_LISTS[0], platform_exports.MT5_SPANISH_HEADER)
            ],
            "a.csv",
        ),
        make_csv_upload([row[11::-1] for row in platform_exports.make_mt5_deal_rows(TRADE_LISTS[0])], "deals.csv"),
        platform_exports.make_mt5_html(TRADE_LISTS[0], header=platform_exports.MT5_SPANISH_HEADER),
        make_csv_upload(platform_exports.make_tradingview_rows(TRADE_LISTS[0], currency="NONE"), "list.csv"),
        make_csv_upload(platform_exports.make_tradingview_rows(TRADE_LISTS[0], french=True), "list.csv"),
    ],
    ids=range(7),
)
def test_trade_list_in_any_language_excludes_deposits_totals_and_open_trades(file):
    returns = read_returns(file)
    assert_returns_match_frame(returns, compute_expected_pnl(returns.index, TRADE_LISTS[:1]))
    assert returns.values.sum() == pytest.approx(TRADE_LISTS[0].net.sum())
    assert "adds up to the running total" in join_notes(returns)


def test_total_mismatch_finding_survives_save_and_open(tmp_path):
    files = [
        platform_exports.make_mt5_html(TRADE_LISTS[0], "a.html"),
        platform_exports.make_mt5_html(TRADE_LISTS[1], "b.html", reported_total=12345),
    ]
    returns = read_returns(files)
    assert "for 1 of 2 candidates. In 'b'" in join_notes(returns)
    pbo.save_study(pbo.run(returns, n_blocks=4, noise_draws=19), tmp_path / "a.study")
    assert "total_mismatch" in get_finding_codes(pbo.open_study(tmp_path / "a.study").returns)
    assert "total_mismatch" not in get_finding_codes(read_returns(files[0]))


def test_reports_with_different_periods_raise_missing_data_error():
    short_report = platform_exports.make_mt5_html(make_trades(days=TRADING_DAYS[:60]), "short.html")
    short_report = Upload(
        short_report.name, short_report.data.decode("utf-16").replace("2023.06.30)", "2023.03.31)").encode("utf-16")
    )
    with pytest.raises(AmbiguousInputError, match="'short' at 2023-04-03"):
        read_returns([platform_exports.make_mt5_html(TRADE_LISTS[0]), short_report])


def test_metatrader_optimizer_scores_raise():
    with pytest.raises(InputError, match="score for each pass"):
        read_returns(Upload("o.xml", b'<?xml version="1.0"?><Worksheet ss:Name="Tester Optimizator Results">'))


def test_freqtrade_result_covers_every_calendar_day(tmp_path):
    zips = [
        platform_exports.make_freqtrade_zip(trades, f"backtest-result-{number}")
        for number, trades in enumerate(TRADE_LISTS)
    ]
    auxiliary_files = [Upload("backtest-result-0.meta.json", b"{}"), Upload(".last_result.json", b"{}")]
    combined_json = platform_exports.make_freqtrade_json(dict(zip("abc", TRADE_LISTS, strict=True)))
    nested_zip = platform_exports.make_zip_upload({file.name: file.data for file in zips})
    for source in (combined_json, nested_zip, zips + auxiliary_files, write_uploads(tmp_path, zips + auxiliary_files)):
        returns = read_returns(source)
        assert_returns_match_frame(returns, compute_expected_pnl(CALENDAR_DAYS))
        assert (returns.periods_per_year, returns.capital) == (365, INITIAL_CAPITAL)
    assert returns.names[1] == "backtest-result-1: Dip"
    with pytest.raises(InputError, match="Unset `cost_columns`"):
        read_returns(combined_json, cost_columns="fee")


def test_freqtrade_hyperopt_keeps_parameters_and_epochs_without_trades():
    tiny_trades = TRADE_LISTS[0].assign(net=TRADE_LISTS[0].net * 1e-7)
    returns = read_returns(platform_exports.make_freqtrade_hyperopt([tiny_trades, tiny_trades[:0]]), capital=7)
    assert_returns_match_frame(returns, compute_expected_pnl(CALENDAR_DAYS, [tiny_trades]).assign(idle=0.0))
    assert (returns.unit, returns.capital, returns.parameters.to_dict("list")) == ("pnl", 7, {"window": [10, 20]})


def test_directory_skips_unrelated_json_and_raises_for_truncated_result(tmp_path):
    valid_result = platform_exports.make_freqtrade_json({"a": TRADE_LISTS[0]})
    write_uploads(
        tmp_path, [valid_result, Upload("config.json", b'{"a": 1, // note'), Upload("chart.html", b"<div>" * 999)]
    )
    assert "Skipped 2 files" in join_notes(read_returns(tmp_path))
    with pytest.raises(InputError, match=r"cut\.json: The file cannot be read as JSON"):
        read_returns(write_uploads(tmp_path, [Upload("cut.json", valid_result.data[:900])]))


@pytest.mark.parametrize("timezone", ["America/New_York", "UTC", "Asia/Tokyo", "Australia/Sydney"])
@pytest.mark.parametrize("legacy_format", [False, True])
def test_lean_sample_at_local_midnight_belongs_to_previous_day(timezone, legacy_format):
    returns = read_returns(
        platform_exports.make_lean_json(RETURNS["rule a"], timezone=timezone, legacy_format=legacy_format)
    )
    assert_returns_match_frame(returns, RETURNS[["rule a"]])
    assert "adds up to the report's net profit" in join_notes(returns)


def test_lean_directory_yields_one_candidate_per_backtest(tmp_path):
    for number, name in enumerate(RETURNS):
        result = platform_exports.make_lean_json(RETURNS[name], f"{number}/10{number}.json", period=str(number))
        auxiliary_names = ("1-summary.json", "1-order-events.json", "1-log.txt", "failed-data-requests-1.txt")
        write_uploads(
            tmp_path,
            [result, *(Upload(f"{number}/{auxiliary_name}", result.data) for auxiliary_name in auxiliary_names)],
        )
    returns = read_returns(tmp_path)
    assert_returns_match_frame(returns, RETURNS)
    assert returns.parameters.to_dict("list") == {"period": [0, 1, 2]}


def test_lean_downsampled_chart_raises():
    result = json.loads(platform_exports.make_lean_json(RETURNS["rule a"]).data)
    del result["charts"]["Strategy Equity"]["series"]["Return"]["values"][1::2]
    with pytest.raises(InputError, match="thinned"):
        read_returns(Upload("1-summary.json", json.dumps(result).encode()))


def test_qlib_and_zipline_reports_yield_net_returns():
    reports = [platform_exports.make_qlib_csv(RETURNS[name], f"{name}.csv") for name in RETURNS]
    assert_returns_match_frame(read_returns(reports), RETURNS)
    assert "adds up to the running total in 'account'" in join_notes(read_returns(reports))
    frames = [platform_exports.make_zipline_csv(RETURNS[name], f"{name}.csv", recorded_column=name) for name in RETURNS]
    np.testing.assert_allclose(read_returns(frames).values, RETURNS)


@pytest.mark.parametrize(
    "columns",
    [
        {
            "EntryBar": "price",
            "ExitBar": "price",
            "PnL": "net",
            "Commission": "fee",
            "ReturnPct": "price",
            "ExitTime": "exit",
        },
        {"Entry Time": "entry", "Exit Time": "exit", "P&L": "gross", "Fees": "fee", "MAE": "price", "IsWin": "price"},
    ],
    ids=["backtesting.py", "QuantConnect"],
)
def test_known_platform_trade_list_resolves_costs_without_ambiguity(columns):
    returns = read_returns(pd.DataFrame({heading: TRADE_LISTS[0][name] for heading, name in columns.items()}))
    assert returns.values.sum() == pytest.approx(TRADE_LISTS[0].net.sum())
    assert not get_finding_codes(returns) & {"gross_profit", "total_mismatch"}
