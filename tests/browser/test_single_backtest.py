import math

import pytest
from playwright.sync_api import expect

import pbo_core as pbo
from tests.browser.driver import write_frame
from tests.matrices import make_backtest

pytestmark = pytest.mark.browser


def test_one_backtest_goes_from_upload_to_report(dashboard_factory, tmp_path):
    backtest = make_backtest()
    expected = pbo.run(backtest, n_trials=20)
    dashboard = dashboard_factory("studies").upload_files(write_frame(backtest, tmp_path / "vendor.csv"))

    break_even = dashboard.navigate_to("Verdict").get_metric("Total trials that would erase it")
    expect(break_even).to_have_text(f"{math.floor(expected.break_even_trials) + 1:,}")
    expect(dashboard.main.get_by_text("How many trials were there?")).to_be_in_viewport()
    report_path = dashboard.fill_input("n_trials", 20).navigate_to("Review").download_file("Report (HTML)", tmp_path)

    dashboard.page.goto(report_path.as_uri())
    expect(dashboard.get_metric("Forecast Sharpe")).to_contain_text(f"Expect {expected.forecast.sharpe:.2f}")
    expect(dashboard.page.locator(".js-plotly-plot").first).to_be_visible()
