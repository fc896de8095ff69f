"""Multi-step user journeys that do not depend on browser behaviour. The others are in tests/browser."""

import base64
import io
import json
import re
import zipfile

import numpy as np
import pandas as pd

import pbo_core as pbo
from pbo_core.io import Upload
from pbo_core.reporting.text.formatting import format_money, format_percent
from pbo_core.reporting.text.verdict_messages import format_forecast
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import make_upload
from tests.io import platform_exports
from tests.matrices import TREND_DEMO_YAML, make_noise_matrix, make_price_frame


def get_chart_traces(driver: AppDriver, key):
    (chart,) = (chart for chart in driver.app.get("plotly_chart") if chart.proto.id.endswith(f"-{key}"))
    return json.loads(chart.proto.spec)["data"]


def test_three_successive_uploads_are_corrected_and_opened():
    columns = pd.MultiIndex.from_product([[5, 10, 20], [50, 100, 150, 200]], names=["fast", "slow"])
    sweep = make_noise_matrix(300, 12).set_axis(columns, axis=1)
    sweep.iloc[:, :3], sweep.iloc[:, 3] = 0.0, sweep.iloc[:, 4]
    driver = AppDriver(page="Data").upload_files(make_upload(sweep, "sweep.csv"))
    assert "3 of 12 candidates never trade" in driver.text
    assert "300 days × 8 candidates" in driver.set_value("read_set_aside", True).text

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, returns in make_noise_matrix(200, 4).items():
            archive.writestr(f"runs/{name}.csv", (1e4 * (1 + returns).cumprod()).rename("Equity").to_csv())
    driver.upload_files(Upload("runs.zip", buffer.getvalue()))
    assert "199 days × 4 candidates, equity curves turned into returns, 252 days a year" in driver.text

    frame = make_noise_matrix(120, 8)
    frame.iloc[50:54, 1] = None
    driver.upload_files(make_upload(frame, "managers.csv")).click_button("A separate study")
    driver.click_button("keeps 116 of 120 rows").set_value("read_benchmark", "s07").set_value("n_blocks", 6)
    expected = pbo.cscv(frame, 6, missing="drop_rows", benchmark="s07")
    assert f"PBO {format_percent(expected.pbo)}" in driver.open_page("Selection").text


def test_benchmark_is_set_by_button_for_sweep_and_by_file_for_returns():
    driver = AppDriver().click_button("Compare with buy-and-hold")
    assert "Measured against buy-and-hold, after its beta (alpha)." in driver.text
    driver.upload_files(make_upload(frame := make_noise_matrix(300, 6)))
    assert "Measured against cash (0%), as no benchmark was given." in driver.text
    driver.upload_files(make_upload(make_price_frame(), "index.csv"), key="read_file_benchmark")
    driver.set_value("basis", "active").set_value("objective", "information_ratio")
    expected = pbo.run(frame, benchmark=make_price_frame(), basis="active", objective="information_ratio")
    assert f"Forecast Sharpe {format_forecast(expected.forecast)}" in driver.text
    assert "Measured against index, day by day (active return)." in driver.text


def test_strategy_editor_runs_sweep_and_opens_verdict():
    driver = AppDriver(page="Data").upload_files(make_upload(make_price_frame(), "prices.csv"), key="prices")
    assert "6 combinations over prices.csv" in driver.set_value("strategy", TREND_DEMO_YAML).text
    driver.click_button("Run the sweep")
    passed_count = sum(gate.passed for gate in driver.session.study.gates)
    for expected in ("× 6 candidates", "45 splits and 9 paths", f"{passed_count} passed, {3 - passed_count} failed"):
        assert expected in driver.text


def test_platform_reports_open_without_question():
    trade_lists = [platform_exports.make_trades(seed) for seed in range(3)]
    files = [
        platform_exports.make_mt5_html(trades, f"report{index}.html", window=index + 5)
        for index, trades in enumerate(trade_lists)
    ]
    driver = AppDriver(page="Data").upload_files(*files)
    for expected in ("× 3 candidates", "up to the report's net profit", format_money(trade_lists[2].net.sum())):
        assert expected in driver.text


def test_unknown_export_displays_totals_while_columns_are_mapped():
    trade_lists = [platform_exports.make_trades(seed) for seed in range(2)]
    files = [
        platform_exports.make_unknown_platform_csv(trades, f"run{index}.csv")
        for index, trades in enumerate(trade_lists)
    ]
    driver = AppDriver().upload_files(*files)
    assert "`" not in driver.text
    driver.set_value("pending_layout", "trades").set_value("pending_date_column", "Came out")
    assert format_money(trade_lists[0].gross.sum()) in driver.set_value("pending_column", ["Won"]).text
    assert format_money(trade_lists[0].net.sum()) in driver.set_value("pending_cost_columns", ["Paid"]).text
    assert "1 validation setting was tried" in driver.click_button("Open it").text
    assert format_money(trade_lists[1].net.sum()) in driver.open_page("Data").text


def test_frozen_study_with_losing_live_results_reports_stop():
    frame = make_noise_matrix(900, 20, mean=0.0006)
    expected = pbo.run(frame.iloc[:700], rule="top")
    driver = AppDriver(page="Decide").upload_files(make_upload(frame.iloc[:700])).set_value("rule", "top")
    assert f"Forecast Sharpe {format_forecast(expected.forecast)}" in driver.text
    weights = pd.read_csv(io.BytesIO(driver.download_file("Weights (CSV)")), index_col=0)["weight"]
    assert weights.to_dict() == expected.pick.weights.to_dict()

    driver.click_button(key="confirm_freeze").upload_files(make_upload(frame.iloc[:740], "longer.csv"), key="live")
    assert "On track" in driver.text
    driver.upload_files(make_upload(frame.iloc[740:].resample("W").sum(), "weekly.csv"), key="live")
    assert "Give the same frequency" in driver.text
    live_returns = frame.iloc[740:][weights.index].mean(axis=1).rename("account") - 0.004
    driver.upload_files(make_upload(live_returns, "live.csv"), key="live")
    assert "It touched the stop line at" in driver.text
    assert count_values(get_chart_traces(driver, "forward_check")[-1]["y"]) == 201
    assert "Live results: Stop" in driver.open_page("Verdict").text


def count_values(array):
    """Return the length of a Plotly array, which is a list or a base64-encoded typed array."""
    return len(array if isinstance(array, list) else np.frombuffer(base64.b64decode(array["bdata"]), array["dtype"]))


def test_round_is_compared_renamed_duplicated_and_deleted(sample_tab):
    frame = make_noise_matrix(300, 8)
    driver = AppDriver(sample_tab, "Studies").upload_files(make_upload(frame)).set_value("read_benchmark", "s00")
    driver.upload_files(make_upload(frame.join(make_noise_matrix(300, 4, 2).add_prefix("new")), "more.csv"))
    assert re.search(
        r"7 of 7 trials\s*11 of 11 trials", driver.click_button("A new round").set_value("is_comparing", True).text
    )
    assert [trace["type"] for trace in get_chart_traces(driver, "compared_walks")] == ["scatter"] * 2
    study_id = driver.session.study_id
    assert "3 studies" in driver.set_value(f"name_{study_id}", "Trend").click_button(key=f"duplicate_{study_id}").text
    driver.click_button(key=f"confirm_delete_{study_id}")
    for expected in ("2 studies", "Trend (copy), round 2: 300 days"):
        assert expected in driver.text
