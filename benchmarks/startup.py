"""The time from a command to its first answer: python -m benchmarks.startup"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import Browser, sync_playwright

import pbo_core as pbo
from benchmarks.timing import (
    generate_noise,
    print_table_header,
    print_time_ratio,
    to_dated_frame,
)
from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, PROJECT_ROOT, DashboardPage, run_server

PBO_COMMAND = (sys.executable, "-m", "pbo_core")
EMPTY_APP = "import streamlit as st\nst.html('<p class=ready>Ready</p>')\n"
PLOTLY_APP = "import streamlit as st\nst.columns(1)[0].plotly_chart({'data': [{'y': [1, 2]}]})\n"
"""The least that any dashboard with a Plotly chart must do."""
CHART_SELECTOR = "[data-testid=stColumn] .js-plotly-plot .trace"
"""A chart of the study. The hidden one that preloads Plotly is in no column."""
START_COUNT = 5
FROZEN_STUDY_COUNT = 5
COMMAND_REPEAT_COUNT = 15
LATER_DAY_SCRIPT = """
import datetime, runpy
from pbo_core.utils import clock
today = clock.get_utc_today() + datetime.timedelta({day_count})
clock.get_utc_today = lambda: today
runpy.run_module("pbo_core", run_name="__main__")
"""


def measure_start(browser: Browser, command: Sequence[str], selector: str, cwd: Path, **environment: str) -> float:
    """Return the seconds from running `command` until a tab with an empty HTTP cache displays `selector`."""
    dashboard = DashboardPage(browser, "")
    start = time.perf_counter()
    with run_server(command, cwd, **environment) as (base_url, _):
        dashboard.page.goto(base_url, wait_until="commit")
        dashboard.page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=50)
        seconds = time.perf_counter() - start
        dashboard.wait_until_idle().context.close()
    return seconds


def benchmark_dashboard(browser: Browser, directory: Path) -> None:
    def measure_script(source: str, selector: str) -> float:
        (directory / "page.py").write_text(source)
        flags = ["--server.address=127.0.0.1", "--browser.gatherUsageStats=false", "--server.port"]
        command = [sys.executable, "-m", "streamlit", "run", "page.py", *flags]
        return measure_start(browser, command, selector, directory)

    measure_pbo = partial(measure_start, browser, (*PBO_COMMAND, "--port"), CHART_SELECTOR, PROJECT_ROOT)
    measure_script(EMPTY_APP, "p.ready")  # Chromium's first page is slower than the rest.
    durations = []
    for repeat in range(START_COUNT):
        environment = {name: str(directory / f"{name}{repeat}") for name in ("NUMBA_CACHE_DIR", "PBO_LIBRARY")}
        script_durations = measure_script(EMPTY_APP, "p.ready"), measure_script(PLOTLY_APP, CHART_SELECTOR)
        durations.append((*script_durations, measure_pbo(**environment), measure_pbo(**environment)))
    empty_seconds, *medians = map(statistics.median, zip(*durations, strict=True))
    labels = "A page with only a Plotly chart of two points", "First start, to the first chart", "Later starts"
    for label, seconds in zip(labels, medians, strict=True):
        print_time_ratio(label, seconds, "empty page", empty_seconds)


def benchmark_commands() -> None:
    frame = to_dated_frame(generate_noise(1100 + COMMAND_REPEAT_COUNT, 20))
    for number in range(FROZEN_STUDY_COUNT):
        study = pbo.run(frame[:1000], name=f"Book {number}", noise_draws=19)
        study.freeze()
        study.check(frame[study.pick.name].iloc[1000:1100], keep=True)
        pbo.save_study(study)

    def measure_command(*command: str) -> float:
        start = time.perf_counter()
        process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, check=False)
        assert process.returncode in (0, 1), process.stderr  # A stop exits with 1.
        assert not process.stderr, process.stderr
        return time.perf_counter() - start

    def measure_status_after_save(repeat: int) -> float:
        study.check(frame[study.pick.name].iloc[1000 : 1101 + repeat], keep=True)
        pbo.save_study(study)
        return measure_command(*PBO_COMMAND, "status")

    workloads: dict[str, Callable[[int], float]] = {
        "click": lambda _: measure_command(sys.executable, "-c", "import click"),
        "`pbo --help`": lambda _: measure_command(*PBO_COMMAND, "--help"),
        f"`pbo status`, {FROZEN_STUDY_COUNT} frozen studies": lambda _: measure_command(*PBO_COMMAND, "status"),
        "The same, after Python saved a new result": measure_status_after_save,
        "The same, on a new day": lambda repeat: measure_command(
            sys.executable, "-c", LATER_DAY_SCRIPT.format(day_count=repeat + 1), "status"
        ),
    }
    durations = [[workload(repeat) for workload in workloads.values()] for repeat in range(COMMAND_REPEAT_COUNT)]
    medians = dict(zip(workloads, map(statistics.median, zip(*durations, strict=True)), strict=True))
    click_seconds = medians.pop("click")
    for label, seconds in medians.items():
        print_time_ratio(label, seconds, "importing click", click_seconds)


def main() -> None:
    print_table_header("Work", "Ours", "Beside", "Ratio")
    with tempfile.TemporaryDirectory() as temp_directory:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGS)
            benchmark_dashboard(browser, Path(temp_directory))
        with patch.dict(os.environ, PBO_LIBRARY=str(Path(temp_directory, "library"))):
            benchmark_commands()


if __name__ == "__main__":
    main()
