"""One library for Python, the dashboard and the command line."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

import pbo_core as pbo
from pages.shell.state.login import BROWSER_COOKIE_NAME
from pbo_core.dashboard_server import LoginRequest, create_login_link
from tests.browser.driver import DashboardPage, run_server, write_frame
from tests.matrices import make_matrix_with_edge, make_noise_matrix

pytestmark = pytest.mark.browser


def test_study_goes_from_python_to_dashboard_to_check_command_and_back(browser, tmp_path, library_root):
    study = pbo.run(make_matrix_with_edge(candidate_count=5), name="Overnight book")
    live_returns = make_noise_matrix(600, 1, mean=-0.01)["s00"].iloc[500:].rename("return")
    with run_server() as (base_url, _):
        old_tab = DashboardPage(browser, base_url).open_path("review")
        old_tab.upload_files(write_frame(make_noise_matrix(100, 4).add_prefix("old"), tmp_path / "old.csv"))
        login_path = study.show(open_browser=False).removeprefix(f"{base_url}/")
        dashboard = DashboardPage(browser, base_url, context=old_tab.context).open_path(login_path)
        expect(dashboard.main).to_contain_text("Overnight book: 500 days")
        assert dashboard.page.url == f"{base_url}/?study={study.id}"

        # The tab from before the login follows its study into the account's library.
        expect(old_tab.page.locator("body")).not_to_contain_text("not logged in")
        expect(old_tab.main).to_contain_text("old.csv: 100 days")
        assert pbo.open_study("old.csv").returns.candidate_count == 4

        other_browser = DashboardPage(browser, base_url).open_path(f"{login_path}&study={study.id}")
        expect(other_browser.main).to_contain_text("This link was already used")
        expect(other_browser.page.locator("body")).not_to_contain_text("Overnight book")
        other_browser.context.close()

        dashboard.navigate_to("Decide").click_button("Freeze this study")
        assert pbo.open_study("Overnight book").frozen is None
        dashboard.click_button("Freeze it permanently")
        arguments = ["check", "Overnight book", write_frame(live_returns, tmp_path / "live.csv"), "--keep"]
        process = subprocess.run([sys.executable, "-m", "pbo_core", *arguments], capture_output=True, text=True)
        assert process.returncode == 1, process.stderr
        stop_date = pbo.open_study("Overnight book").check().stopped
        expect(dashboard.main).to_contain_text(f"stop line at {stop_date}")

        pbo.save_study(pbo.open_study("Overnight book").changed(n_blocks=8))
        expect(dashboard.get_by_key("n_blocks").get_by_test_id("stSliderThumbValue")).to_have_text("8")
        dashboard.context.close()


def test_tab_from_before_login_waits_for_account_cookie(browser, tmp_path):
    with run_server() as (base_url, _):
        old_tab = DashboardPage(browser, base_url).open_path("studies")
        old_tab.upload_files(write_frame(make_noise_matrix(100, 4), tmp_path / "old.csv"))
        # A second context delays the account cookie for as long as the test requires.
        login_tab = DashboardPage(browser, base_url)
        login_tab.context.add_cookies(old_tab.context.cookies())
        login_tab.open_path(f"studies{create_login_link('', LoginRequest()).removeprefix('/')}")
        expect(old_tab.main.get_by_text("Another tab is logging this browser in.")).to_be_visible()
        old_tab.context.add_cookies(login_tab.context.cookies())
        expect(old_tab.main).to_contain_text("old.csv: 100 days")
        expect(old_tab.page.locator("body")).not_to_contain_text("not logged in")

        # A tab that connected while the login waited for the engine has a library that the login did not move.
        early_tab = DashboardPage(browser, base_url).open_path("studies")
        expect(early_tab.page.locator("body")).to_contain_text("not logged in")
        account_cookies = [cookie for cookie in login_tab.context.cookies() if cookie["name"] != BROWSER_COOKIE_NAME]
        early_tab.context.add_cookies(account_cookies)
        expect(early_tab.main).to_contain_text("old.csv", timeout=15_000)
        for tab in (login_tab, old_tab, early_tab):
            tab.context.close()
