"""Rendering of HTML components, charts and view controls.

Streamlit parses most strings as Markdown, so users' text must pass through `render_html` or `escape_markdown`.
"""

import math
import string
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Literal, cast
from weakref import WeakKeyDictionary

import streamlit as st

from pages.shell.compat.streamlit_internals import bind_widget
from pbo_core.reporting.charts.primitives import Chart
from pbo_core.reporting.html import render_component
from pbo_core.utils.text import force_left_to_right

type ComponentName = Literal[
    "answers",
    "caption",
    "chart_title",
    "figures",
    "heading",
    "items",
    "notice",
    "proposal",
    "status_card",
    "table",
    "text",
]
_CALL_CACHE: WeakKeyDictionary[object, dict[object, tuple[object, object]]] = WeakKeyDictionary()

render_subheader = partial(st.subheader, anchor=False)


def render_html(component: ComponentName, *arguments: Any) -> None:
    st.html(render_component(component, *arguments))


def render_error(heading: str, text: str) -> None:
    render_html("notice", heading, [text], "bad")


def render_section[*Ts](label: str, render_body: Callable[[*Ts], None], *args: *Ts, is_open: bool = False) -> None:
    """Render a collapsible section. `render_body(*args)` runs only while it is open, so a closed one costs nothing."""
    section = st.expander(label, expanded=is_open, on_change="rerun")
    if section.open:
        with section:
            render_body(*args)


def call_cached[R, **P, T](function: Callable[Concatenate[R, P], T], result: R, *args: P.args, **kwargs: P.kwargs) -> T:
    """Return `function(result, ...)`, cached for the most recent arguments and for the lifetime of `result`."""
    entries = _CALL_CACHE.setdefault(result, {})
    if (entry := entries.get(function)) is None or entry[0] != (args, kwargs):
        entry = entries[function] = (args, kwargs), function(result, *args, **kwargs)
    return cast(T, entry[1])


def escape_markdown(text: str) -> str:
    """Escape `text` for a widget label that quotes a user's file."""
    return "".join(f"\\{char}" if char in string.punctuation else char for char in force_left_to_right(text))


def render_chart(chart: Chart, charts_per_row: int = 1, height: int | None = None, **options: Any) -> None:
    options.setdefault("key", chart.name)
    with st.container(gap=None):
        # Plotly cannot wrap a title. shell.css hides Plotly's, which remains for exported images.
        render_html("chart_title", chart.title, charts_per_row)
        st.plotly_chart(chart.to_figure(1_000, height), config=chart.config, alt=chart.title, **options)
        if chart.note:
            render_html("caption", chart.note)


def render_chart_row(*charts: Chart, height: int | None = None, charts_per_row: int = 2) -> None:
    for column, chart in zip(st.columns(len(charts), gap="medium"), charts, strict=True):
        with column:
            render_chart(chart, charts_per_row, height)


def render_pagination(item_count: int, page_size: int, key: str | None = None) -> slice:
    """Render a page selector if there are several pages, and return the selected page's slice of the items."""
    page_count = math.ceil(item_count / page_size)
    start = (st.pagination(page_count, key=key) - 1) * page_size if page_count > 1 else 0
    return slice(start, start + page_size)


def get_view_state() -> dict[str, Any]:
    """Return this tab's display choices, which affect no result."""
    return cast(dict[str, Any], st.session_state.setdefault("view_state", {}))


def _set_view_value(key: str, value: Any) -> None:
    get_view_state()[key] = value


def render_view_control(widget: Callable[..., Any], label: str, key: str, default: Any, **options: Any) -> Any:
    """Render `widget` for the view state's `key`, and return its value."""
    value = get_view_state().setdefault(key, default)
    bind_widget(widget, label, key, value, partial(_set_view_value, key), is_guarded=False, **options)
    return value


def render_view_choice(widget: Callable[..., Any], label: str, key: str, choices: list[Any], **options: Any) -> Any:
    """Render a view control over data-dependent `choices`, and return its value, by default the first choice."""
    if get_view_state().get(key) not in choices:
        _set_view_value(key, choices[0])
    return render_view_control(widget, label, key, choices[0], options=choices, **options)


def render_split_input(key: str, n_splits: int) -> int:
    """Render an input for a 1-based split number, and return the 0-based index."""
    split_number: int = min(get_view_state().get(key) or 1, n_splits)
    _set_view_value(key, split_number)
    # A number input retains a value that its new bounds exclude, so its key includes `n_splits`.
    with st.container(key=key, width=190):
        bind_widget(
            st.number_input,
            f"Split (1 to {n_splits:,})",
            f"{key}_of_{n_splits}",
            split_number,
            partial(_set_view_value, key),
            is_guarded=False,
            min_value=1,
            max_value=n_splits,
        )
    return split_number - 1
