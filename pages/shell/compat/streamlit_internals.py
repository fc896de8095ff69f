"""Workarounds for Streamlit's cookies, widget state, uploads and reruns."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import streamlit as st
from streamlit import delta_generator
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import StopException, get_script_run_ctx

from pages.shell.compat.atomic_callbacks import is_polling, make_callbacks_atomic
from pages.shell.compat.upload_buffer import install_upload_buffer
from pages.shell.compat.upload_tracking import UploadTracker
lazy from pages.shell.state.view_guard import ViewGuard
lazy from pbo_core.io import Upload

install_upload_buffer()
# Before its first element, Streamlit inspects every imported module to find out whether it is running in a REPL.
delta_generator._use_warning_has_been_displayed = True
make_callbacks_atomic()
_MAX_COOKIE_AGE_SECONDS = 400 * 24 * 3600
_POLL_INTERVAL_SECONDS = 3


def get_view_guard() -> ViewGuard:
    """Return the guard of this tab's session, through which every callback that acts on a study must pass."""
    guard: ViewGuard = st.session_state["session"].view
    return guard


def run_javascript(script: str) -> None:
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def _build_cookie_condition(name: str, value: str | None) -> str:
    """Return a JavaScript expression that is true if the cookie `name` is well formed and differs from `value`."""
    return f"document.cookie.split('; ').some(pair => /^{name}=[\\w-]{{43}}$/.test(pair) && pair != '{name}={value}')"


def set_cookie(name: str, value: str, reload_if_different: bool) -> None:
    """Set a cookie from JavaScript, as Streamlit only reads them. Optionally reload if another tab set it first."""
    assignment = f"document.cookie = '{name}={value}; path=/; max-age={_MAX_COOKIE_AGE_SECONDS}; SameSite=Strict'"
    is_different = _build_cookie_condition(name, value)
    run_javascript(f"if ({is_different}) location.reload(); else {assignment}" if reload_if_different else assignment)


def reload_when_cookie_changes(name: str, value: str | None) -> None:
    """Reload the tab once another tab has set the cookie `name` to something other than `value`."""
    is_different = _build_cookie_condition(name, value)
    poll_body = f"if ({is_different}) location.reload(); else window.pboCookieTimer = setTimeout(poll, 200)"
    run_javascript(f"clearTimeout(window.pboCookieTimer); (function poll() {{ {poll_body} }})()")


def is_history_navigation() -> bool:
    """Return whether the browser's back or forward button requested this script run."""
    return bool((context := get_script_run_ctx()) and context.is_history_navigation)


@st.fragment(run_every=_POLL_INTERVAL_SECONDS)
def rerun_when(is_outdated: Callable[[], bool]) -> None:
    """Poll `is_outdated` while the tab is idle, and rerun the page once it returns True.

    The timer also makes a tab rerun when it reconnects to a restarted server, which does not know its widgets.
    """
    if is_polling() and is_outdated():
        st.rerun()


def bind_widget(
    widget: Callable[..., Any],
    label: str,
    key: str,
    value: Any,
    on_change: Callable[[Any], None],
    clearable: bool = False,
    is_guarded: bool = True,
    **options: Any,
) -> None:
    """Render `widget` with `value`, and pass each new value to `on_change`.

    The caller stores the value, so it survives page changes and reloads. Set `is_guarded` to False only if `on_change`
    neither reads nor changes the active study.
    """
    # Each rerun request carries all values that the browser displayed, which may be those of the previous study.
    key = f"{key}--{get_view_guard().session.study_id}"
    if clearable or st.session_state.get(key, value) != value:
        st.session_state[key] = value
    # Another page rebuilds the widget from its default, and would report any default but `value` as a change.
    # Only a widget without a default can be cleared, so a clearable one is assigned on every run instead.
    if widget.__name__ == "selectbox":
        options["index"] = options["options"].index(value)
    elif widget.__name__ in ("multiselect", "pills", "segmented_control"):
        options["default"] = value
    else:
        options["value"] = None if clearable else value

    apply_value = get_view_guard().bind_action(on_change) if is_guarded else on_change

    def handle_change() -> None:
        # Typing and then following a link reports every widget as changed, which would make each default explicit.
        if (new_value := st.session_state[key]) != value:
            apply_value(new_value)

    widget(label, key=key, on_change=handle_change, **options)


def enable_upload_bundling() -> None:
    run_javascript(Path(__file__).with_name("bundling.js").read_text("utf-8"))


def queue_action(description: str, action: Callable[[], None]) -> None:
    """Queue a slow `action` from a widget callback, which cannot display progress, for `run_queued_actions`."""
    st.session_state.setdefault("queued_actions", []).append((description, action))


def run_queued_actions() -> None:
    queue, guard = st.session_state.get("queued_actions"), get_view_guard()
    while queue:
        with st.spinner(queue[0][0]), guard.lock:
            if queue:  # A superseded run may have emptied it meanwhile.
                guard.run_slow_action(queue.pop(0)[1])


def get_upload_tracker() -> UploadTracker:
    context = get_script_run_ctx()
    assert context
    tracker = UploadTracker(cast(MemoryUploadedFileManager, context.uploaded_file_mgr), context.session_id)
    return cast(UploadTracker, st.session_state.setdefault("upload_tracker", tracker))


def render_uploader(label: str, key: str, on_upload: Callable[[Sequence[Upload]], None], **options: Any) -> None:
    """Render a file uploader that passes its files to `on_upload` and then clears itself, by changing its key."""
    guard, tracker = get_view_guard(), get_upload_tracker()
    handle_uploads, queue = guard.bind_action(on_upload), st.session_state.setdefault("queued_actions", [])
    # A file in transit stays in its uploader through a rerun, so each study has its own.
    widget_key = f"{key}_{guard.session.study_id}_{tracker.generations.get(key, 0)}"

    def queue_files() -> None:
        if uploads := tracker.claim_files(key, st.session_state.get(widget_key) or ()):
            queue.append(("Reading", partial(handle_uploads, uploads)))

    st.file_uploader(label, accept_multiple_files=True, key=widget_key, on_change=queue_files, **options)


def is_run_superseded() -> bool:
    """Return whether a newer run or a reload has replaced this script run. Streamlit signals that only by raising."""
    try:
        st.session_state.get("page")
    except StopException:
        return True
    return False
