"""Persistence and isolation of studies across tabs, browsers, reloads and server restarts."""

import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import pbo_core as pbo
from tests.browser import blocking_server
from tests.browser.driver import DashboardPage, format_expected_pbo, run_server, write_frame
from tests.matrices import make_noise_matrix

pytestmark = pytest.mark.browser

MATRIX, OTHER_MATRIX = make_noise_matrix(300, 8), make_noise_matrix(200, 6, seed=1).add_prefix("other ")


def get_bytes_written(process):
    """Return the bytes that `process` has written, including to unlinked files, or 0 if the OS does not report it."""
    path = Path(f"/proc/{process.pid}/io")
    return int(re.search(r"wchar: (\d+)", path.read_text())[1]) if path.exists() else 0


def test_killed_server_loses_no_work_and_open_tab_reconnects(browser, tmp_path):
    command = (sys.executable, "-m", "pbo_core", "--library", str(tmp_path / "library"), "--port")
    with run_server(command) as (base_url, process):
        dashboard = DashboardPage(browser, base_url).open_path("review").click_button("Declare these settings")
        dashboard.click_button("Declare them permanently")
        dashboard.upload_files(write_frame(MATRIX, tmp_path / "mine.csv")).fill_input("n_trials", 500)
        dashboard.move_slider("n_blocks", -1).select_option("read_benchmark", "s00")
        dashboard.fill_input("hypothesis", "Trends last")
        process.kill()
    with run_server(command, port=int(base_url.rpartition(":")[2])):
        expect(dashboard.page.get_by_test_id("stApp")).to_have_attribute("data-test-connection-state", "CONNECTED")
        study = pbo.open_study(dashboard.wait_until_idle().download_file("Study file", tmp_path))
        assert (study.name, study.analysis.blocks.block_count) == ("mine.csv", 14)
        assert (study.analysis.basis.benchmark_name, study.analysis.n_trials) == ("s00", 500)
        assert (study.spec.declarations.hypothesis, len(study.ledger.entries)) == ("Trends last", 3)
        expect(dashboard.main).to_contain_text(f"The declared one gave a PBO of {format_expected_pbo(MATRIX)}.")
        dashboard.upload_files(write_frame(OTHER_MATRIX, tmp_path / "other.csv"))
        expect(dashboard.main).to_contain_text("other.csv: 200 days")

        # Simulate a browser restart, which retains only persistent cookies.
        persistent_cookies = [cookie for cookie in dashboard.context.cookies() if cookie["expires"] > 0]
        dashboard.context.close()
        dashboard = DashboardPage(browser, base_url)
        dashboard.context.add_cookies(persistent_cookies)
        expect(dashboard.open_path("studies").main).to_contain_text(re.compile(r"2 studies, [\d.]+ kB in all"))
        expect(dashboard.main).to_contain_text(str(tmp_path / "library"))
        dashboard.context.close()


def test_two_tabs_display_separate_studies_that_other_browser_cannot_open(dashboard_factory, tmp_path):
    first_tab = dashboard_factory("review").upload_files(write_frame(MATRIX, tmp_path / "mine.csv"))
    second_tab = dashboard_factory("review", first_tab.context)
    second_tab.upload_files(write_frame(OTHER_MATRIX, tmp_path / "other.csv"))
    first_tab.fill_input("author", "First").move_slider("n_blocks", -1).navigate_to("Verdict")
    expect(first_tab.get_metric("PBO")).to_have_text(format_expected_pbo(MATRIX, n_blocks=14))
    second_tab.page.reload()
    expect(second_tab.get_by_key("author").locator("input")).to_have_value("")
    second_tab.wait_until_idle().navigate_to("Verdict")
    expect(second_tab.get_metric("PBO")).to_have_text(format_expected_pbo(OTHER_MATRIX))

    other_browser = dashboard_factory(f"studies?{first_tab.page.url.partition('?')[2]}")
    for text in ("No such study", "Sample: 120", "0 studies"):
        expect(other_browser.main).to_contain_text(text)
    expect(other_browser.page.locator("body")).not_to_contain_text("mine.csv")


def test_reload_with_url_from_before_upload_opens_uploaded_study(dashboard_factory, tmp_path):
    dashboard = dashboard_factory("studies")
    previous_url = dashboard.page.url
    dashboard.upload_files(write_frame(MATRIX, tmp_path / "mine.csv")).page.goto(previous_url)
    expect(dashboard.main).to_contain_text("mine.csv: 300 days")


def test_navigation_with_uncommitted_input_does_not_make_defaults_explicit(dashboard_factory, tmp_path):
    dashboard = dashboard_factory("review")
    dashboard.get_by_key("author").locator("input").fill("The desk")
    dates, profits = MATRIX.index, 1e4 * MATRIX["s00"].to_numpy()[:140]
    trades = pd.DataFrame(
        {"Run": ["a", "b"] * 70, "Entry time": dates[:280:2], "Exit time": dates[3:283:2], "Profit": profits}
    )
    dashboard.navigate_to("Verdict").upload_files(write_frame(trades, tmp_path / "trades.csv"))
    expect(dashboard.get_by_key("label_horizon_bars").locator("input")).to_have_value("3")
    spec_path = dashboard.navigate_to("Review").download_file("Spec (YAML)", tmp_path)
    assert spec_path.read_text() == "declarations:\n  author: The desk\n"


def test_no_save_writes_nothing_and_user_config_cannot_weaken_security(browser, tmp_path):
    home, temp_directory = tmp_path / "home", tmp_path / "temp"
    (home / ".streamlit").mkdir(parents=True)
    (home / ".streamlit" / "config.toml").write_text("[server]\nenableCORS = false\nenableXsrfProtection = false\n")
    temp_directory.mkdir()
    environment = {"HOME": str(home), "TMPDIR": str(temp_directory), "PBO_LIBRARY": "", "XDG_DATA_HOME": ""}
    environment |= {"STREAMLIT_SERVER_ADDRESS": "127.0.0.2", "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "true"}
    with run_server((sys.executable, "-m", "pbo_core", "--no-save", "--port"), **environment) as (base_url, process):
        dashboard = DashboardPage(browser, base_url).open_path("studies")
        initial_bytes = get_bytes_written(process)
        dashboard.upload_files(path := write_frame(make_noise_matrix(1000, 200), tmp_path / "large.csv"))
        expect(dashboard.main).to_contain_text("1 study, in memory only")
        assert get_bytes_written(process) - initial_bytes < 1e6 < path.stat().st_size
        assert all(url.startswith((base_url, "blob:", "data:")) for url in dashboard.request_urls)
        dashboard.context.close()

        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(f"{base_url}/_stcore/health", headers={"Origin": "http://a.test"})
        with opener.open(request) as response:
            assert response.headers["Access-Control-Allow-Origin"] is None
        with pytest.raises(urllib.error.HTTPError, match="403") as error:
            opener.open(urllib.request.Request(f"{base_url}/_stcore/upload_file/a/b", b"", method="PUT"))
        error.value.close()
    filenames = [path.name for root in (home, temp_directory) for path in root.rglob("*") if path.is_file()]
    assert filenames == ["config.toml"]


def test_long_computation_blocks_no_other_session_survives_reload_and_stops_on_sigint(browser, tmp_path):
    command = (sys.executable, "-m", blocking_server.__name__, str(tmp_path))
    with run_server(command, PBO_NO_SAVE="1") as (base_url, process):
        blocked = DashboardPage(browser, base_url).open_path("review")
        other = DashboardPage(browser, base_url).open_path("studies")
        blocked.select_option("gates", "p-value of PBO")
        path = write_frame(make_noise_matrix(200, blocking_server.BLOCKED_CANDIDATE_COUNT), tmp_path / "blocked.csv")
        blocked.page.locator("input[type=file]").first.set_input_files(path)
        expect(blocked.get_by_key("progress")).to_contain_text("Blocked load")
        blocked.page.reload()
        expect(blocked.main).to_contain_text("Reading your upload")
        expect(other.upload_files(write_frame(MATRIX, tmp_path / "mine.csv")).main).to_contain_text(
            "mine.csv: 300 days"
        )

        (tmp_path / "load").touch()
        expect(blocked.get_by_key("progress")).to_contain_text("Blocked bootstrap")
        blocked.page.reload()
        expect(blocked.get_by_key("progress")).to_contain_text("Blocked bootstrap")
        expect(other.navigate_to("Verdict").main).to_contain_text("What these figures rest on")
        assert (tmp_path / "started").read_text().split() == ["load", "bootstrap"]
        blocked.context.close()
        other.context.close()
    assert process.returncode == 0 or os.name != "posix"
