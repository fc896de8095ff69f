"""Buttons whose action applies only to the study and settings that were displayed with them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from pages.shell.compat.streamlit_internals import get_view_guard
from pages.shell.components.widgets import render_html


def render_button(
    label: str, on_click: Callable[..., object], args: tuple[Any, ...] = (), key: str | None = None, **options: Any
) -> None:
    """Render a button that calls `on_click(*args)`, unless the active study changes before the click arrives."""
    st.button(label, key, on_click=get_view_guard().bind_action(partial(on_click, *args)), **options)


def render_confirmation(
    label: str, text: str, confirm_label: str, on_confirm: Callable[[], object], key: str, **options: Any
) -> None:
    """Render a popover with `text` and a button, keyed "confirm_" + `key`, for an action that cannot be undone.

    The popover's key includes the view's version, so it closes if the study is changed elsewhere while it is open.
    """
    with st.popover(label, key=f"{key}_{get_view_guard().version}", **options), st.container(width=380):
        render_html("text", text)
        render_button(confirm_label, on_confirm, key=f"confirm_{key}", type="primary")
