"""The controls and notices for how the trials were chosen."""

from typing import Literal, get_args

import streamlit as st

from pages.shell.components.controls import render_decay_slider, render_setting, render_trials_control
from pages.shell.components.widgets import render_html
from pages.shell.state.session_manager import get_session
from pbo_core.config.settings import SearchKind
from pbo_core.reporting.text import search
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.study.study import Study

_UNSET_SEARCH = "auto-detect"


def _render_search_select(study: Study, key: str, width: int | Literal["stretch"] = "stretch") -> None:
    render_setting(
        st.selectbox,
        "search",
        study.settings.search or _UNSET_SEARCH,
        lambda kind: get_session().change_settings(search=None if kind == _UNSET_SEARCH else kind),
        key=key,
        options=[_UNSET_SEARCH, *get_args(SearchKind)],
        format_func=format_setting_value,
        width=width,
    )


def render_search_controls(study: Study) -> None:
    """Render the sidebar's controls for `search` and `decay`, and what was inferred about the search."""
    left, right = st.columns(2)
    with left:
        _render_search_select(study, "search")
    with right:
        render_decay_slider(study)
    render_html("caption", f"The search: {search.describe_study_search(study)}")


def render_assumption_controls(study: Study) -> None:
    """Render the unstated facts on which a good answer rests, with a control to state each."""
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        with st.container():
            render_html("notice", "Please confirm.", [search.describe_assumptions(study)])
        if "fixed_search" in study.verdict.assumptions:
            _render_search_select(study, "assumed_search", width=140)
        if "no_missing_trials" in study.verdict.assumptions:
            with st.container(width=170):
                render_trials_control(study)


def render_leak_notice(text: str) -> None:
    if text:
        render_html("notice", "These figures are too optimistic.", [text])
