"""Dashboard latency, measured in Chromium: python -m benchmarks.dashboard"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import pbo_core as pbo
from benchmarks.timing import (
    generate_noise,
    measure_median_seconds,
    print_table_header,
    print_time_ratio,
    to_dated_frame,
)
from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, DashboardPage, run_server

BASELINE_APP = """
import numpy as np, plotly.graph_objects as go, streamlit as st
blocks = st.sidebar.select_slider("Blocks", range(2, 26, 2), 16, key="n_blocks")
for index, column in enumerate(st.columns(3)):
    column.plotly_chart(go.Figure(go.Scatter(y=np.random.default_rng([blocks, index]).random(30)), {"height": 290}))
"""
# Resolves with the seconds from a key press until `changedCount` charts are painted with new values.
REDRAW_TIMER_SCRIPT = """changedCount => {
    const getPlots = () => [...document.querySelectorAll('.js-plotly-plot')].slice(0, 3);
    const getValues = plot =>
        plot._fullData && plot.querySelector('.trace') && Array.from(plot._fullData[0].y).join();
    const initial = getPlots().map(getValues);
    window.redrawSeconds = new Promise(resolve => addEventListener('keydown', () => {
        const start = performance.now();
        (function poll() {
            const current = getPlots().map(getValues);
            if (current.length == 3 && current.every(Boolean)
                && current.filter((values, i) => values != initial[i]).length >= changedCount)
                setTimeout(() => resolve((performance.now() - start) / 1000));
            else requestAnimationFrame(poll);
        })();
    }, {once: true, capture: true}));
}"""


def measure_redraw(dashboard: DashboardPage, changed_chart_count: int) -> float:
    """Return the median seconds to redraw after a slider move. Each move changes the value, so no result is cached."""
    durations = []
    for key in ["ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowRight"] * 3:
        dashboard.page.evaluate(REDRAW_TIMER_SCRIPT, changed_chart_count)
        dashboard.get_by_key("n_blocks").get_by_role("slider").press(key)
        durations.append(dashboard.page.evaluate("window.redrawSeconds"))
        dashboard.wait_until_idle()
    return statistics.median(durations)


def measure_baseline_redraw(browser: Browser, directory: Path) -> float:
    (directory / "bare.py").write_text(BASELINE_APP)
    flags = ["--server.address=127.0.0.1", "--browser.gatherUsageStats=false", "--server.port"]
    with run_server([sys.executable, "-m", "streamlit", "run", "bare.py", *flags], cwd=directory) as (base_url, _):
        dashboard = DashboardPage(browser, base_url)
        dashboard.page.goto(base_url)
        dashboard.page.locator(".js-plotly-plot").nth(2).wait_for()
        seconds = measure_redraw(dashboard.wait_until_idle(), changed_chart_count=3)
        dashboard.context.close()
    return seconds


@contextmanager
def open_uploaded_matrix(
    browser: Browser, directory: Path, row_count: int, candidate_count: int
) -> Iterator[DashboardPage]:
    to_dated_frame(generate_noise(row_count, candidate_count)).to_parquet(directory / "matrix.parquet")
    with run_server(PBO_LIBRARY=str(directory / "library")) as (base_url, _):
        dashboard = DashboardPage(browser, base_url).open_path().navigate_to("Design").navigate_to("Verdict")
        yield dashboard.upload_files(directory / "matrix.parquet")
        dashboard.context.close()


def benchmark_download(dashboard: DashboardPage, directory: Path) -> None:
    def download_study() -> None:
        with dashboard.page.expect_download() as download:
            dashboard.page.get_by_role("button", name="Study file").click()
        download.value.path()

    dashboard.navigate_to("Review")
    study = pbo.open_study(dashboard.download_file("Study file", directory))
    assert study.returns.sha256 == pbo.read_returns(directory / "matrix.parquet").sha256
    download_seconds, save_seconds = measure_median_seconds(
        download_study, lambda: pbo.save_study(study, directory / "saved.study")
    )
    print_time_ratio("Study download, 2,520 × 10,000", download_seconds, "`save_study`", save_seconds)


def benchmark_concurrent_session(dashboard: DashboardPage, browser: Browser) -> None:
    other = DashboardPage(browser, dashboard.base_url).open_path()
    idle_seconds = measure_redraw(other, changed_chart_count=2)
    dashboard.navigate_to("Verdict").page.get_by_text("More settings").click()
    dashboard.get_by_key("noise_draws").locator("input").fill("9999")
    dashboard.get_by_key("noise_draws").locator("input").blur()
    time.sleep(2)
    contended_seconds = measure_redraw(other, changed_chart_count=2)
    assert dashboard.get_by_key("progress").get_by_text("Measuring luck").is_visible()
    print_time_ratio(
        "Slider on the sample, during another visitor's long run", contended_seconds, "alone", idle_seconds
    )
    other.context.close()


def main() -> None:
    print_table_header("Work", "Ours", "Beside", "Ratio")
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        directory = Path(temp_directory)
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGS)
        baseline_seconds = measure_baseline_redraw(browser, directory)
        # The block count changes the histogram and the scatter; the CPCV curves stay.
        with open_uploaded_matrix(browser, directory, 2520, 1000) as dashboard:
            reference_seconds = measure_redraw(dashboard, changed_chart_count=2)
        print_time_ratio(
            "Blocks slider to charts redrawn, 2,520 × 1,000", reference_seconds, "bare page", baseline_seconds
        )
        for row_count, candidate_count in ((25_200, 1000), (1_000_000, 20), (2520, 10_000)):
            with open_uploaded_matrix(browser, directory, row_count, candidate_count) as dashboard:
                print_time_ratio(
                    f"The same, {row_count:,} × {candidate_count:,}",
                    measure_redraw(dashboard, 2),
                    "the usual size",
                    reference_seconds,
                )
                if candidate_count == 10_000:
                    benchmark_download(dashboard, directory)
                    benchmark_concurrent_session(dashboard, browser)


if __name__ == "__main__":
    main()
