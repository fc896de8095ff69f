from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.market_data import make_market_frame


def test_unpooled_markets_finding_pools_in_one_click_and_enters_audit_log(sample_tab: Tab):
    driver = AppDriver(sample_tab.upload_files(make_upload(make_market_frame(has_gaps=False))), "Verdict")
    assert "seems to name markets" in driver.text
    assert "360 days × 3 candidates" in driver.open_page("Data").click_button("Pool the markets").text
    assert "with equal weights" in driver.open_page("Decide").text
    driver.open_page("Data").set_value("read_market_weights", "inverse_volatility")
    assert "with inverse-volatility weights" in driver.open_page("Decide").text
    assert len(driver.session.study.ledger.entries) == 3
