"""A launcher for a real dashboard server, and a page object that drives it through Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

import pbo_core as pbo
from pbo_core.reporting.text.formatting import format_percent

PROJECT_ROOT = Path(__file__).resolve().parents[2]
CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CHROMIUM_ARGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TIMEOUT_MS = 90_000
FAILURE_NOTICE = re.compile("This cannot be shown|The server log has the traceback")
"""The text that replaces an exception on a page."""
IS_CURRENT = ":not([data-retained=true], [data-retained=true] *)"
"""A selector that excludes the previous copy of an element, which Streamlit retains until a script run ends."""
TRACK_REQUESTS_SCRIPT = """{
    const send = WebSocket.prototype.send, clearDeadline = () => { window.replyDeadline = 0; };
    WebSocket.prototype.send = function (message) {
        window.replyDeadline = performance.now() + 5000;
        this.addEventListener('message', clearDeadline);
        send.call(this, message);
    };
}"""
"""Sets `replyDeadline` while the server has not answered the last message. It never answers an outdated poll."""
expect.set_options(timeout=45_000)


def write_frame(frame, path):
    """Write `frame` as Parquet or CSV, by the suffix of `path`, and return `path`."""
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path)
    return path


def format_expected_pbo(source, **settings):
    return format_percent(pbo.cscv(source, **settings).pbo)


@contextmanager
def run_server(command=(sys.executable, "-m", "pbo_core", "--port"), cwd=PROJECT_ROOT, port=0, **environment):
    """Run `command` plus a port, and yield the base URL and the process. Fail if the server logs an exception."""
    if not port:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
    # With rich installed, Streamlit would log a traceback without the words "Uncaught app".
    env = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true", "STREAMLIT_LOGGER_ENABLE_RICH": "false"} | environment
    base_url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen([*command, str(port)], cwd=cwd, env=env, stdout=log, stderr=log) as process:
            try:
                _wait_until_healthy(base_url, process)
                yield base_url, process
            finally:
                process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
                try:
                    process.wait(30)
                finally:
                    process.kill()
        log.seek(0)
        output = log.read()
        assert not re.search("Unexpected error in study|Uncaught app|Exception in ASGI", output), output


def _wait_until_healthy(base_url, process):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        assert process.poll() is None, f"The server exited with status {process.returncode} during startup."
        try:
            opener.open(f"{base_url}/_stcore/health", timeout=5).close()
            return
        except OSError:
            time.sleep(0.1)
    raise TimeoutError(f"The server at {base_url} did not answer 600 health checks.")


class DashboardPage:
    """One browser tab. Each action waits until the page is idle, and returns the page object for chaining."""

    def __init__(self, browser, base_url, width=1366, height=768, scheme="light", context=None):
        """Open a tab in a new browser context, or in `context` to share another tab's cookies."""
        self.base_url = base_url
        self.context = context or browser.new_context(viewport={"width": width, "height": height}, color_scheme=scheme)
        self.context.set_default_timeout(TIMEOUT_MS)
        self.page = self.context.new_page()
        self.page.add_init_script(TRACK_REQUESTS_SCRIPT)
        self.request_urls, self.errors = [], []
        self.page.on("request", lambda request: self.request_urls.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.main = self.page.get_by_test_id("stMain")

    def open_path(self, path=""):
        self.page.goto(f"{self.base_url}/{path}")
        self.page.locator(".pbo-heading").wait_for()
        return self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until no script has run or been requested for 400 ms, and fail if the page displays an exception."""
        self.page.evaluate("window.lastBusyTime = performance.now()")
        self.page.wait_for_function(
            """() => {
                const app = document.querySelector('[data-testid=stApp]');
                if (app?.dataset.testScriptState !== 'notRunning' || document.querySelector('[data-stale=true]')
                    || document.querySelector('[data-testid=stSkeleton]') || performance.now() < window.replyDeadline)
                    window.lastBusyTime = performance.now();
                return performance.now() - window.lastBusyTime > 400;
            }""",
            polling=50,  # The default requests an animation frame 60 times a second.
        )
        failures = self.page.get_by_test_id("stException").or_(self.page.get_by_text(FAILURE_NOTICE))
        assert not failures.count(), self.main.inner_text()
        return self

    def navigate_to(self, page_name):
        self.page.locator(".st-key-navigation").get_by_text(page_name, exact=True).click()
        expect(self.page.locator(".st-key-current_page")).to_have_text(page_name)
        return self.wait_until_idle()

    def upload_files(self, *paths, key="upload", drag_and_drop=False):
        uploader = self.page.locator(f"[class*=st-key-{key}_]")
        key_class = next(name for name in uploader.get_attribute("class").split() if name.startswith("st-key-"))
        if drag_and_drop:
            box = uploader.get_by_test_id("stFileUploaderDropzone").bounding_box()
            drag_data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
            cdp_session = self.context.new_cdp_session(self.page)
            for event_type in ("dragEnter", "dragOver", "drop"):
                event = {"type": event_type, "x": box["x"] + 9, "y": box["y"] + 9, "data": drag_data}
                cdp_session.send("Input.dispatchDragEvent", event)
        else:
            uploader.locator("input[type=file]").set_input_files([str(path) for path in paths])
        expect(self.page.locator(f".{key_class}")).to_have_count(0, timeout=TIMEOUT_MS)
        return self.wait_until_idle()

    def get_by_key(self, key):
        """Return the element with `key`, to which `bind_widget` appends the study's id."""
        return self.page.locator(f":is(.st-key-{key}, [class*=st-key-{key}--]){IS_CURRENT}")

    def select_option(self, key, option):
        combobox = self.get_by_key(key).get_by_role("combobox")
        combobox.scroll_into_view_if_needed()
        self.wait_until_idle()  # A scroll event that arrives after the click would close the list.
        combobox.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.keyboard.press("Escape")
        return self.wait_until_idle()

    def move_slider(self, key, steps):
        slider = self.get_by_key(key).get_by_role("slider")
        for _ in range(abs(steps)):
            slider.press("ArrowRight" if steps > 0 else "ArrowLeft")
            self.wait_until_idle()  # Under CPU load, a key press during a rerun can be dropped.
        return self

    def fill_input(self, key, text):
        field = self.get_by_key(key).locator("input, textarea")
        field.fill(str(text))
        field.blur()
        return self.wait_until_idle()

    def click_button(self, name):
        self.page.get_by_role("button", name=name).click()
        return self.wait_until_idle()

    def click_point(self, chart_key, point_index):
        """Click a scatter point. Plotly ignores a click unless it is displaying that point's hover label."""
        chart = self.get_by_key(chart_key)
        chart.scroll_into_view_if_needed()
        self.wait_until_idle()  # A scroll or resize event that arrives after the hover would remove the label.
        chart.locator(".point").nth(point_index).hover(force=True)
        expect(chart.locator(".hovertext")).to_be_visible()
        self.page.mouse.down()
        self.page.mouse.up()
        return self.wait_until_idle()

    def open_section(self, label):
        self.page.locator("summary", has_text=label).click()
        return self.wait_until_idle()

    def open_all_sections(self):
        closed_sections = self.main.locator("details:not([open]) > summary:visible")
        while closed_sections.count():
            closed_sections.first.click()
            self.wait_until_idle()
        return self

    def get_page_height(self) -> float:
        """Return the distance in pixels from the top of the page to the bottom of its last element."""
        return self.page.get_by_test_id("stMainBlockContainer").evaluate(
            "page => page.firstElementChild.getBoundingClientRect().bottom - page.getBoundingClientRect().top"
        )

    def download_file(self, button_name, output_directory):
        """Click a download button, and return the path of the saved file."""
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=button_name).click()
        path = output_directory / download.value.suggested_filename
        download.value.save_as(path)
        self.wait_until_idle()
        return path

    def get_metric(self, name):
        tile = self.page.locator(f".pbo-figure{IS_CURRENT}", has=self.page.get_by_text(name, exact=True))
        return tile.locator(".pbo-value")

    def get_traces(self, chart_key):
        """Return the type, x and y of each trace that Plotly rendered, with arrays as lists."""
        return (
            self.get_by_key(chart_key)
            .locator(".js-plotly-plot")
            .evaluate(
                "plot => plot._fullData.map(({type, x, y}) => ({type, x: Array.from(x ?? []), y: Array.from(y ?? [])}))"
            )
        )
