import pytest
from playwright.sync_api import expect

import pbo_core as pbo
from pbo_core.reporting.text.formatting import format_number
from tests.browser.driver import write_frame
from tests.market_data import make_market_frame

pytestmark = pytest.mark.browser


def test_many_markets_go_from_upload_to_report(dashboard_factory, tmp_path):
    frame = make_market_frame()
    expected = pbo.run(frame, market_parameter="asset").pooling.loc["per_market", "out_of_sample"]
    dashboard = dashboard_factory("studies").upload_files(write_frame(frame, tmp_path / "stocks.csv"))
    dashboard.click_button("Pool the markets in 'asset'").navigate_to("Decide")
    pooling_row = dashboard.page.get_by_role("row").filter(has_text="Each market's own best, all traded")
    expect(pooling_row).to_contain_text(format_number(expected))
    report_path = dashboard.navigate_to("Review").download_file("Report (HTML)", tmp_path)

    dashboard.page.goto(report_path.as_uri())
    expect(pooling_row).to_contain_text(format_number(expected))
    expect(dashboard.page.locator("#markets .js-plotly-plot")).to_be_visible()
