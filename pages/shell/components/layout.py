"""The layout that all pages share: navigation, sidebar, messages and progress.

Imports are lazy, so that a starting server tells the browser to load Plotly before it has imported the engine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import read_text
from pathlib import Path

import streamlit as st

from pages.shell.components.engine_warmup import request_stage, wait_for_engine
lazy from pages.shell.compat.downloads import initialize_downloads
lazy from pages.shell.compat.streamlit_internals import enable_upload_bundling, rerun_when
lazy from pages.shell.components.benchmark import render_benchmark_controls
lazy from pages.shell.components.controls import render_design_controls, render_group_heading, render_more_settings
lazy from pages.shell.components.progress_bar import ProgressBar
lazy from pages.shell.components.search import render_search_controls
lazy from pages.shell.components.upload import render_data_picker, render_pending_import
lazy from pages.shell.components.widgets import render_error, render_html
lazy from pages.shell.state.login import LOGIN_HINT
lazy from pages.shell.state.session import Session
lazy from pages.shell.state.session_manager import (
    build_query_params,
    create_change_detector,
    get_session,
    start_session,
    sync_session_with_url,
)
lazy from pbo_core.errors import InputError
lazy from pbo_core.utils.text import truncate_middle

PAGES = {
    "Verdict": ("app.py", "Can I trust the selected strategy?"),
    "Data": ("pages/data.py", "Was my file read correctly, and is it the whole search?"),
    "Design": ("pages/design.py", "How is history cut, and does it matter?"),
    "Selection": ("pages/selection.py", "Why does the in-sample winner degrade?"),
    "Paths": ("pages/paths.py", "What would it have earned?"),
    "Luck": ("pages/luck.py", "Could search alone do this?"),
    "Decide": ("pages/decide.py", "What do I trade, and what do I expect?"),
    "Review": ("pages/review.py", "What do I hand over?"),
    "Studies": ("pages/studies.py", "Does any study need attention?"),
}
"""The script path and the heading of each page, by name."""


@cache
def _build_style_element() -> str:
    component_styles = read_text("pbo_core.reporting", "templates", "components.css", encoding="utf-8")
    return f"<style>{component_styles}{Path(__file__).with_name('shell.css').read_text('utf-8')}</style>"


def _render_navigation(current_page: str, session: Session) -> None:
    for name, (path, _) in PAGES.items():
        container = st.container(key="current_page" if name == current_page else None, width="content")
        container.page_link(path, label=name, query_params=build_query_params(session))


def _render_sidebar(session: Session) -> None:
    st.html('<div class="pbo-brand">PBO workbench</div>')
    render_data_picker(session)
    with isolate_failure(session, session.study_id):
        render_design_controls(session.study)
    render_group_heading("Profit and search", "These settings affect the profit verdict and the forecast.")
    with isolate_failure(session, session.study_id):
        render_benchmark_controls(session)
    with isolate_failure(session, session.study_id):
        render_search_controls(session.study)
    with isolate_failure(session, session.study_id):
        render_more_settings(session.study)
    if not session.is_logged_in:
        render_html("caption", f"This browser is not logged in, so it sees only its own studies. {LOGIN_HINT}")


def _render_header(session: Session, page_name: str, save_failures: list[str]) -> None:
    for reason in save_failures:
        remedy = "Your work stays open, and is saved as soon as it can be. The Review page can download it."
        render_error("Not saved.", f"{reason} {remedy}")
    with isolate_failure(session, session.study_id):
        if message := session.message:
            render_html("notice", message.heading, [message.text], message.tone)
        render_pending_import(session)
        study, sample = session.study, session.sample
        description = sample.description if sample else f"{truncate_middle(study.name)}: {study.returns.summary}."
        render_html("heading", PAGES[page_name][1], [description, " ".join(study.notes)])


@contextmanager
def isolate_failure(session: Session, study_id: str) -> Iterator[None]:
    """Show an exception as a notice, so that the rest of the page is still rendered.

    Streamlit's rerun and stop exceptions derive from `BaseException`, so they propagate.
    """
    try:
        yield
    except InputError as error:
        render_error("This cannot be shown.", str(error))
    except Exception as error:
        render_error("This cannot be shown.", session.report_study_failure(study_id, error))


@contextmanager
def render_page(name: str) -> Iterator[Session]:
    """Render the shared layout of the page `name`, and yield the session for the page's body."""
    st.set_page_config(f"{name} · PBO workbench", layout="wide", initial_sidebar_state=330)
    st.html(_build_style_element())
    # Every container is created even when empty, so that later elements retain their positions and are not remounted.
    navigation = st.container(horizontal=True, key="navigation", gap="xsmall")
    with st.container(key="starting"):
        wait_for_engine("charts" if name == "Verdict" else "study")
    start_session()
    if st.session_state.get("page", name) != name:
        get_session().message = None
    st.session_state["page"] = name
    progress_bar = ProgressBar()
    with progress_bar.track_progress():
        session = sync_session_with_url()
        save_failures = session.library.save_studies()
    with navigation:
        _render_navigation(name, session)
    with st.container(key="hidden"):
        rerun_when(create_change_detector(session, watches_library=name == "Studies"))
        enable_upload_bundling()
        initialize_downloads(name)
    with progress_bar.track_progress(), st.sidebar, st.container(gap="xsmall"):
        _render_sidebar(session)
    with st.container(gap="xsmall"):
        _render_header(session, name, save_failures)
    workspace, study = session.workspace, session.study
    try:
        with (
            isolate_failure(session, study.id),
            progress_bar.track_progress(lambda: workspace.study is study and session.study_id == study.id),
        ):
            yield session
    finally:
        request_stage("study")
        session.library.save_studies()  # Displaying results adds entries to the audit log.
