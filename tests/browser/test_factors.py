import pytest
import statsmodels.api as sm
from playwright.sync_api import expect

from tests.browser.driver import write_frame
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors, write_french_files

pytestmark = pytest.mark.browser


def test_uploaded_french_files_reach_the_report(dashboard_factory, tmp_path):
    factors = make_factors()
    candidates = make_exposed_candidates(factors)
    dashboard = dashboard_factory().upload_files(write_frame(candidates, tmp_path / "exposed.csv"))
    dashboard.page.locator("[class*=st-key-read_factors_popover] button").first.click()
    dashboard.upload_files(*write_french_files(factors.iloc[:-40], tmp_path), key="read_file_factors")
    dashboard.page.keyboard.press("Escape")
    dashboard.click_button("Study the dates that the factors cover")
    expect(dashboard.main).to_contain_text("against the 4-factor model")

    excess = candidates.sub(factors["RF"], axis=0).iloc[:-40]
    fit = sm.OLS(excess[(excess.mean() / excess.std()).idxmax()], sm.add_constant(factors[FACTOR_NAMES][:-40])).fit()
    dashboard.navigate_to("Luck")
    expect(dashboard.main.get_by_role("row").filter(has_text="Mkt-RF").last).to_contain_text(
        f"{fit.params['Mkt-RF']:.2f}"
    )
    report = dashboard.navigate_to("Review").download_file("Report (HTML)", tmp_path).read_text(encoding="utf-8")
    assert "Factors: Mkt-RF, SMB, HML and Mom." in report
    assert f"The factors explain {fit.rsquared:.0%} of the variance" in report
    assert f"an alpha of {252 * fit.params['const']:.1%} a year" in report
