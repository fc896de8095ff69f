"""A tab's study, when actions overlap and when the browser's history changes the URL."""

import pytest
from playwright.sync_api import expect

from tests.browser.driver import write_frame
from tests.matrices import make_noise_matrix

pytestmark = pytest.mark.browser


def test_file_in_transit_during_switch_is_reported_and_history_restores_study(dashboard_factory, tmp_path):
    dashboard, upload_routes = dashboard_factory("studies?study=sample-teaching"), []
    dashboard.page.route("**/upload_file/**", lambda route: upload_routes.append(route))
    path = write_frame(make_noise_matrix(), tmp_path / "mine.csv")
    dashboard.page.locator("input[type=file]").first.set_input_files(path)
    dashboard.select_option("active_study", "Sample: Pure noise")
    (route,) = upload_routes
    route.continue_()
    expect(dashboard.main).to_contain_text("moved to another study or page before mine.csv arrived")
    expect(dashboard.main).to_contain_text("50 candidates with no skill")

    dashboard.page.go_back()
    expect(dashboard.main).to_contain_text("four candidates over six blocks")
    dashboard.wait_until_idle().page.go_forward()
    expect(dashboard.main).to_contain_text("50 candidates with no skill")
