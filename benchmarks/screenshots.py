"""Regenerate the pictures in docs/images: python -m benchmarks.screenshots"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import pbo_core as pbo
from tests.browser.driver import CHROMIUM_ARGS, CHROMIUM_PATH, PROJECT_ROOT, DashboardPage, run_server

OUTPUT_DIRECTORY = PROJECT_ROOT / "docs/images"
TUTORIAL_DATA_PATH = PROJECT_ROOT / "sample_data/planted_edge.csv"
TUTORIAL_CHARTS = {"luck": pbo.plot.noise_range, "forecast": pbo.plot.forecast, "outlook": pbo.plot.outlook}


def save_screenshot(png_bytes: bytes, name: str) -> None:
    """Write `png_bytes` to `name`.png with a 256-colour palette, which makes the file several times smaller."""
    image = Image.open(io.BytesIO(png_bytes)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(OUTPUT_DIRECTORY / f"{name}.png", optimize=True)


def capture_through_first_charts(dashboard: DashboardPage, left: float) -> bytes:
    """Return a PNG of the page from `left` pixels to its right edge, down to the end of its first row of charts."""
    dashboard.page.mouse.move(0, 0)
    dashboard.wait_until_idle()
    chart_box = dashboard.main.locator(".js-plotly-plot").first.bounding_box()
    width, height = dashboard.page.viewport_size["width"] - left, chart_box["y"] + chart_box["height"]
    return dashboard.page.screenshot(clip={"x": left, "y": 0, "width": width, "height": height})


def capture_dashboard(browser: Browser, library_directory: Path) -> None:
    with run_server(PBO_LIBRARY=str(library_directory), BROWSER="true") as (base_url, _):
        dashboard = DashboardPage(browser, base_url, height=1000).open_path()
        save_screenshot(capture_through_first_charts(dashboard, left=0), "verdict")
        dashboard.upload_files(TUTORIAL_DATA_PATH)
        save_screenshot(capture_through_first_charts(dashboard, dashboard.main.bounding_box()["x"]), "tutorial-verdict")
        dashboard.context.close()


def capture_charts(browser: Browser, study: pbo.Study) -> None:
    page = browser.new_page(viewport={"width": 720, "height": 600})
    for name, plot_chart in TUTORIAL_CHARTS.items():
        page.set_content(plot_chart(study).to_html(config={"staticPlot": True}))
        box = page.locator(".js-plotly-plot").bounding_box()
        clip = {"x": 0, "y": 0, "width": 2 * box["x"] + box["width"], "height": 2 * box["y"] + box["height"]}
        save_screenshot(page.screenshot(clip=clip), f"tutorial-{name}")


def capture_report(browser: Browser, study: pbo.Study, report_path: Path) -> None:
    pbo.write_report(study, report_path)
    page = browser.new_page(viewport={"width": 860, "height": 1000})
    page.goto(report_path.as_uri())
    gates_box = page.locator("table").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": gates_box["y"] + gates_box["height"] + 4}
    save_screenshot(page.screenshot(clip=clip), "tutorial-report")


def main() -> None:
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    gates = {"pbo": {"max": 0.3}, "forecast_sharpe": {"min": 0.5}}
    study = pbo.run(TUTORIAL_DATA_PATH, search="fixed", n_trials=50, require=gates)
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGS)
        capture_charts(browser, study)
        capture_report(browser, study, Path(temp_directory, "report.html"))
        capture_dashboard(browser, Path(temp_directory, "library"))


if __name__ == "__main__":
    main()
