"""Upload to verdict, and each page's first visit, in Chromium: python -m benchmarks.large_upload"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa
from playwright.sync_api import sync_playwright
from pyarrow import csv

from benchmarks.timing import generate_noise, print_table_header, print_time_ratio, to_dated_frame
from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, DashboardPage, run_server

ROW_COUNT = 2_520
PAGE_NAMES = ("Data", "Design", "Selection", "Paths", "Luck", "Decide", "Review", "Studies")


def write_grid_csv(directory: Path, candidate_count: int) -> Path:
    """Write noise at full precision, named as a grid of two parameters, and return the path."""
    # With the same parameter names, the dashboard would ask whether the file is a new round of the previous one.
    names = [f"fast_{candidate_count}={i},slow={j}" for i, j in product(range(50), range(candidate_count // 50))]
    frame = to_dated_frame(generate_noise(ROW_COUNT, candidate_count)).set_axis(names, axis=1)
    table = pa.Table.from_pandas(frame, preserve_index=False).add_column(0, "date", pa.array(frame.index.date))
    path = directory / f"sweep_{candidate_count}.csv"
    csv.write_csv(table, path)
    return path


def measure_action_seconds(dashboard: DashboardPage, action: Callable[[], object]) -> float:
    """Return the seconds from the start of `action` until the page's script has ended and its output is displayed."""
    start_ms = dashboard.page.evaluate("performance.now()")
    action()
    return float(dashboard.page.evaluate("window.lastBusyTime") - start_ms) / 1000


def measure_upload_and_visits(dashboard: DashboardPage, path: Path) -> dict[str, float]:
    """Return the seconds from the upload of `path` to the complete Verdict page, and then of each other page."""
    seconds = {"Verdict": measure_action_seconds(dashboard, partial(dashboard.upload_files, path))}
    assert path.name in dashboard.main.locator(".pbo-heading").inner_text()
    for name in PAGE_NAMES:
        seconds[name] = measure_action_seconds(dashboard, partial(dashboard.navigate_to, name))
    dashboard.navigate_to("Verdict")
    return seconds


def main() -> None:
    print_table_header("2,520 × 10,000 in the dashboard", "Ours", "Beside", "Ratio")
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        directory = Path(temp_directory)
        paths = [write_grid_csv(directory, candidate_count) for candidate_count in (100, 1_000, 10_000)]
        start = time.perf_counter()
        pd.read_csv(paths[-1])
        read_csv_seconds = time.perf_counter() - start
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGS)
        with run_server(PBO_LIBRARY=str(directory / "library")) as (base_url, _):
            dashboard = DashboardPage(browser, base_url).open_path()
            # The smallest file loads every module and kernel, in the server and in the browser.
            _, baseline_seconds, large_seconds = (measure_upload_and_visits(dashboard, path) for path in paths)
    print_time_ratio("Upload of a CSV to the verdict", large_seconds["Verdict"], "`read_csv`", read_csv_seconds)
    for name in PAGE_NAMES:
        print_time_ratio(f"First visit to {name}", large_seconds[name], "the usual size", baseline_seconds[name])


if __name__ == "__main__":
    main()
