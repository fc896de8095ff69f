"""The server's peak memory, from an upload to its downloads (Linux): python -m benchmarks.server_memory"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.timing import (
    generate_noise,
    print_table_header,
    print_table_row,
    read_memory_megabytes,
    reset_peak_memory,
    to_dated_frame,
    write_noise_csv,
)
from pages.shell.components.layout import PAGES
from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, DashboardPage, run_server


def measure_steps(
    browser: Browser, path: Path, matrix_megabytes: float, steps: dict[str, Callable[[DashboardPage], object]]
) -> None:
    with run_server(PBO_LIBRARY=str(path.with_name("library"))) as (base_url, server):
        dashboard = DashboardPage(browser, base_url).open_path().navigate_to("Design").navigate_to("Verdict")
        dashboard.context.set_default_timeout(600_000)
        idle_megabytes = read_memory_megabytes("VmRSS", server.pid)
        for label, run_step in steps.items():
            reset_peak_memory(server.pid)
            start = time.perf_counter()
            run_step(dashboard)
            peak_ratio = (read_memory_megabytes("VmHWM", server.pid) - idle_megabytes) / matrix_megabytes
            print_table_row(label, f"{time.perf_counter() - start:.0f} s", f"{peak_ratio:.1f} matrices")
        dashboard.context.close()


def main(row_count: int = 2520, candidate_count: int = 50_000) -> None:
    matrix_megabytes = row_count * candidate_count * 8 / 2**20
    print_table_header(
        f"A file of {row_count:,} × {candidate_count:,} ({matrix_megabytes:,.0f} MB)",
        "Time",
        "Peak less the idle server",
    )
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        directory = Path(temp_directory)
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGS)
        parquet_path, csv_path = directory / "matrix.parquet", directory / "matrix.csv"
        to_dated_frame(generate_noise(row_count, candidate_count)).to_parquet(parquet_path, use_dictionary=False)
        steps = {
            "Upload as Parquet, and Verdict": lambda dashboard: dashboard.upload_files(parquet_path),
            "Every other page": lambda dashboard: [
                dashboard.navigate_to(page) for page in (*list(PAGES)[1:], "Review")
            ],
            "Report": lambda dashboard: dashboard.download_file("Report (HTML)", directory),
            "Study file": lambda dashboard: dashboard.download_file("Study file", directory),
        }
        measure_steps(browser, parquet_path, matrix_megabytes, steps)
        write_noise_csv(csv_path, row_count, candidate_count, "%.6f")
        measure_steps(
            browser,
            csv_path,
            matrix_megabytes,
            {"Upload as CSV with six decimals, and Verdict": lambda dashboard: dashboard.upload_files(csv_path)},
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
