import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, DashboardPage, run_server


@pytest.fixture(scope="package")
def browser():
    # The headless shell opens a tab in a third of the CPU time, since it loads no browser UI and emulates no GPU.
    if (executable_path := shutil.which("chromium-headless-shell") or CHROMIUM_PATH) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_ARGS)


@pytest.fixture(scope="package")
def base_url(browser):
    with run_server(PYTHONWARNINGS="error::DeprecationWarning,error::RuntimeWarning,error::FutureWarning") as (url, _):
        yield url


@pytest.fixture
def dashboard_factory(browser, base_url):
    """A function that opens a `DashboardPage`. Teardown fails on a JavaScript error or a request to another host."""
    dashboards = []

    def open_dashboard(path="", context=None):
        dashboards.append(DashboardPage(browser, base_url, context=context))
        return dashboards[-1].open_path(path)

    yield open_dashboard
    for dashboard in dashboards:
        dashboard.context.close()
        assert [
            url for url in dashboard.request_urls if not url.startswith((base_url, "blob:", "data:", "file:"))
        ] == []
        assert dashboard.errors == []
