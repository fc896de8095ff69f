"""A driver that runs the dashboard's pages in `AppTest`, without a server or a browser."""

import html
import re
from pathlib import Path
from unittest.mock import patch

import streamlit as st
from streamlit.testing.v1 import AppTest

from pages.shell.compat import downloads
from pages.shell.components.layout import PAGES
from pages.shell.state.session import Session
from pbo_core.io import Upload
from pbo_core.storage.repository import StudyRepository

APP_PATH = Path(__file__).resolve().parents[2] / "app.py"


def get_base_key(widget) -> str:
    return (getattr(widget, "key", None) or "").partition("--")[0]


def render_open_expander(label, expanded=False, render_expander=st.expander, **options):
    """Render an expander that starts open, because `AppTest` cannot click one."""
    return render_expander(label, True, **options)


class AppDriver:
    opens_sections = True
    """Whether every collapsible section is open, so that its body runs."""

    def __init__(self, session: Session | None = None, page="Verdict", expects_failure=False, **query_params):
        """Open `page` with `session`. With a `token` query parameter, the page creates its own session."""
        self.expects_failure = expects_failure
        self.app = AppTest.from_file(str(APP_PATH), default_timeout=120)
        if "token" not in query_params:
            self.app.session_state["session"] = session or Session(StudyRepository(None))
        self.app.switch_page(PAGES[page][0]).query_params.update(query_params)
        self.run_page()

    @property
    def session(self) -> Session:
        return self.app.session_state["session"]

    def get_query_params(self) -> dict[str, str]:
        return {name: value if isinstance(value, str) else value[-1] for name, value in self.app.query_params.items()}

    @property
    def markup(self) -> str:
        bodies = (element.proto.body for element in self.app.get("html"))
        return " ".join(body for body in bodies if not body.startswith(("<style", "<script")))

    @property
    def text(self) -> str:
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", self.markup)).split())

    def run_page(self) -> AppDriver:
        """Run the script, and fail on any exception, including one that the page displays as a notice."""
        with patch.object(st, "expander", render_open_expander if self.opens_sections else st.expander):
            self.app.run()
        assert not self.app.exception, self.app.exception[0].message
        assert self.expects_failure or "This cannot be shown" not in self.markup, self.text
        return self

    def open_page(self, name) -> AppDriver:
        self.app.switch_page(PAGES[name][0])
        return self.run_page()

    def get_widget(self, key):
        """Return the widget with `key`, to which `bind_widget` appends the study's id."""
        (widget,) = (node for node in self.app if hasattr(node, "set_value") and get_base_key(node) == key)
        return widget

    def set_value(self, key, value) -> AppDriver:
        self.get_widget(key).set_value(value)
        return self.run_page()

    def click_button(self, label=None, key=None) -> AppDriver:
        (button,) = (button for button in self.app.button if (button.key == key if key else label in button.label))
        button.click()
        return self.run_page()

    def upload_files(self, *files: Upload, key="upload") -> AppDriver:
        (uploader,) = (uploader for uploader in self.app.file_uploader if uploader.key.startswith(f"{key}_"))
        uploader.set_value([(file.name, file.data, "application/octet-stream") for file in files])
        return self.run_page()

    def download_file(self, label) -> bytes:
        url = self.click_button(label).app.session_state["download_urls"][-1]
        return downloads._PENDING_DOWNLOADS.pop(url.rpartition("/")[2]).data
